"""`dstc gemm` and `dstc conv`, as users type them."""

import json

import numpy as np
import pytest
from scipy import io, sparse

import dstc

SMALL = "--array", "2x2", "--tile", "8"
MODEL = "--backend", "model"


@pytest.fixture(autouse=True)
def matrices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    a, b, c = (
        random.integers(-4, 5, s) * (random.random(s) < 0.3) for s in [(9, 7), (7, 11), (9, 11)]
    )
    for name, matrix in zip("abc", (a, b, c), strict=True):
        np.save(name, matrix)
        sparse.save_npz(name, sparse.csr_array(matrix))
        io.mmwrite(f"{name}.mtx", sparse.coo_array(matrix))
    return a, b, c


@pytest.mark.parametrize("kind", ["npy", "npz", "mtx"])
def test_gemm_on_the_rtl(cli, matrices, kind):
    a, b, c = matrices
    files = f"a.{kind}", f"b.{kind}", "--c", f"c.{kind}"
    outcome = cli("gemm", *files, "-o", "d.npy", "--json", *SMALL)
    figures = json.loads(outcome.out)
    assert outcome.status == 0 and np.array_equal(np.load("d.npy"), c + a @ b)
    assert (figures["verified"], figures["engine"], figures["backend"]) == (
        True,
        "decoupled",
        "rtl",
    )
    assert figures["dense_cycles"] == 9 * 7 * 11 / 4
    assert figures["useful_macs"] == ((a != 0).astype(int) @ (b != 0)).sum()
    assert figures["speedup"] == figures["dense_cycles"] / figures["cycles"]
    assert figures["utilization"] == figures["useful_macs"] / figures["cycles"] / 4
    tiles = [(a[i : i + 8].any(0) & b[:, j : j + 8].any(1)) for i in (0, 8) for j in (0, 8)]
    assert figures["dropped_steps"] == (~np.array(tiles)).sum()


def test_the_model_never_claims_a_match(cli):
    assert "not checked" in cli("gemm", "a.npy", "b.npy", *MODEL).out
    assert json.loads(cli("gemm", "a.npy", "b.npy", *MODEL, "--json").out)["verified"] is False


def test_conv(cli):
    np.save("x", np.arange(12).reshape(1, 1, 3, 4))
    np.save("w", np.array([[[[1, 0], [0, 10]]]]))
    outcome = cli(
        "conv", "x.npy", "w.npy", "--stride", "1,2", "--padding", "0,1", "-o", "y.npy", *SMALL
    )
    assert "bit for bit" in outcome.out
    assert np.load("y.npy").tolist() == [[[[40, 61, 3], [80, 105, 7]]]]


def test_all_zero_operands_still_run():
    for zeros in np.zeros((3, 3)), sparse.csr_array((3, 3)):
        run = dstc.gemm(zeros, zeros, array="2x2", tile=8)
        assert run.verified and run.cycles > 0 == run.useful_macs == abs(run.output).sum()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("gemm", "a.npy", "c.npy"), ("a.npy", "9x7", "9x11")),
        (("gemm", "a.npy", "b.npy", "--c", "a.npy"), ("9x7", "9x11")),
        (("gemm", "a.npy", "missing.npy"), ("missing.npy",)),
        (("gemm", "a.npy", "b.npy", "-o", "no/d.npy"), ("no/d.npy",)),
        (("gemm", "a.npy", "b.npy", "--array", "3x3"), ("3x3",)),
        (("gemm", "a.npy", "b.npy", "--wave", "w.txt"), ("w.txt", ".vcd")),
        (("gemm", "a.npy", "b.npy", "--wave", "w.vcd", *MODEL), ("rtl",)),
        (("gemm", "a.npy"), ("--help",)),
        (("conv", "a.npy", "b.npy"), ("NCHW",)),
        (("conv", "a.mtx", "b.npy"), ("sparse",)),
        (("conv", "a.npy", "b.npy", "--stride", "1,2,3"), ("stride",)),
    ],
)
def test_bad_input_gets_one_line(cli, arguments, words):
    assert cli(*arguments).refused(*words)


def test_values_that_do_not_fit(cli):
    np.save("big", [[1, 1e6], [1e7, 1]])
    np.save("tiny", [[1, 1e-9], [0.5, 1]])
    assert cli("gemm", "big.npy", "tiny.npy").refused("big.npy", 2)
    assert cli("gemm", "tiny.npy", "tiny.npy", "--dtype", "int8").refused("tiny.npy")
    outcome = cli("gemm", "tiny.npy", "tiny.npy", *MODEL)
    assert outcome.status == 0 and "warning: tiny.npy" in outcome.err


@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
@pytest.mark.parametrize(("row", "column"), [(1, ...), (..., 2), (1, 2)])
def test_vectors_are_taken_as_by_matmul(form, row, column):
    a, b = np.arange(12).reshape(3, 4)[row], np.arange(20).reshape(4, 5).T[column].T
    for c in None, np.ones_like(a @ b):
        run = dstc.gemm(form(a), form(b), c, output="d.npy", backend="model")
        assert run.output.shape == np.shape(a @ b)
        np.testing.assert_array_equal(
            np.load("d.npy"), np.float32(a @ b + (c is not None)), strict=True
        )


def test_a_vector_result_is_a_column_in_a_format_for_matrices(cli, matrices):
    np.save("v", np.arange(7))
    assert cli("gemm", "a.mtx", "v.npy", "-o", "d.mtx", *MODEL).status == 0
    assert np.array_equal(io.mmread("d.mtx"), matrices[0] @ np.arange(7)[:, None])
    assert cli("gemm", "b.npy", "v.npy").refused("7x11", "7x1")


@pytest.mark.parametrize("scale", [1e9, 1j])
@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
def test_a_pattern_runs_what_fp16_cannot_hold(cli, matrices, form, scale):
    io.mmwrite("far.mtx", form(matrices[0] * scale))
    for command in "gemm", "tune", "compare", "sweep":
        options = {"gemm": MODEL, "tune": ()}.get(command, (*MODEL, "--no-area"))
        options += ("--jobs", 1) * (command == "sweep")
        assert cli(command, "far.mtx", "b.mtx", *options).refused("far.mtx", "--pattern")
        assert "made up" in cli(command, "far.mtx", "b.mtx", "--pattern", *options).out
    true = dstc.gemm(form(matrices[0]), "b.mtx", backend="model")
    made_up = dstc.gemm("far.mtx", "b.mtx", pattern=True, backend="model")
    assert (made_up.cycles, made_up.useful_macs) == (true.cycles, true.useful_macs)


def test_a_pattern_keeps_tiny_values_and_drops_stored_zeros():
    a = sparse.coo_array(([1e-30, 0, 5, -5], ([0, 0, 1, 1], [0, 1, 0, 0])))
    assert dstc.gemm(a, np.ones((2, 1)), pattern=True, backend="model").useful_macs == 1
