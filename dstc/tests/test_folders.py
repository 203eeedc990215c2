"""Layer files of every operand type, alone and as a folder."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import dstc
from dstc.files.layers import read_layer, write_layer
from dstc_model.config.operand_types import BF16, DTYPES, FP16
from dstc_model.workloads import Gemm

MODEL = "--backend", "model"
A, B = np.float32([[1, 0, 2], [0, 3, 0]]), np.float32([[1, -2], [0, 4], [-6, 0]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net").mkdir()


def layer(dtype):
    return Gemm(A.astype(dtype.operand), B.astype(dtype.weight))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_layer_file_keeps_every_bit_and_runs_on_its_own_core(dtype):
    bits = np.arange(2**dtype.bits, dtype=f"u{dtype.bits // 8}")
    every = Gemm(bits.view(dtype.operand)[None], bits.view(dtype.weight)[:, None])
    write_layer("every.npz", every)
    for operand in read_layer("every.npz", dtype).operands:
        assert operand.tobytes() == bits.tobytes()
    write_layer("layer.npz", layer(dtype))
    assert np.load("layer.npz")["version"] == (1 if dtype is FP16 else 2)
    for asked, used in (None, dtype), ("bf16", BF16):
        run = dstc.run("layer.npz", dtype=asked, backend="model")
        assert run.config.dtype is used and np.array_equal(run.output, A @ B)


def test_the_tuner_and_the_studies_take_a_files_own_type(cli):
    write_layer("net/layer.npz", layer(BF16))
    assert dstc.tune("net/layer.npz").config.dtype is BF16
    for study, given in (dstc.compare, "net"), (dstc.sweep, "net/layer.npz"), (dstc.sweep, "net"):
        [point] = study(given, engine="decoupled", backend="model", area=False).points
        assert (point.config.dtype, point.run.useful_macs) == (BF16, 4)


def test_a_layer_file_of_bfloat16_may_be_made_with_numpy(cli):
    a = A.astype(ml_dtypes.bfloat16)
    np.savez("layer.npz", a=a * a.dtype.type(2**100), b=B, dtype="bf16")
    assert np.array_equal(dstc.run("layer.npz", backend="model").output, A @ B * 2**100)
    assert cli("run", "layer.npz", "--dtype", "fp16").refused("layer.npz (a)", "overflow")
    for fields, words in [
        ({}, "add the key dtype"),
        ({"dtype": "fp8e4m3"}, "2 byte(s)"),
        ({"dtype": "bf17"}, "bf17"),
        ({"dtype": [1, 2]}, "dtype"),
    ]:
        np.savez("layer.npz", a=a, b=B, **fields)
        assert cli("run", "layer.npz").refused("layer.npz", words)


def test_a_folder_is_one_network_in_the_order_of_its_numbers(cli):
    write_layer("net/1000_last.npz", layer(FP16), name="blocks.1.fc")
    np.savez("conv.npz", x=np.ones((1, 2, 4, 4)), w=np.ones((3, 2, 3, 3)))
    Path("conv.npz").rename("net/999_conv.NPZ")
    for other in "notes.txt", "._999_conv.npz":
        Path("net", other).write_text("no layer")
    outcome = cli("run", "net/", "--json", "--csv", "net/out.csv", "--array", "2x2", "--tile", "8")
    network = json.loads(outcome.out)
    assert [each["name"] for each in network["layers"]] == ["999_conv", "blocks.1.fc"]
    assert (network["name"], network["verified"]) == ("net", True)
    assert network["useful_macs"] == 4 * 3 * 18 + 4
    alone = (
        dstc.run(file, array="2x2", tile=8, backend="model") for file in Path("net").glob("[19]*")
    )
    assert network["cycles"] == sum(run.cycles for run in alone)


def test_pruning_a_folder_passes_over_products_of_activations():
    write_layer("net/fc.npz", layer(FP16))
    write_layer("net/scores.npz", layer(FP16), has_weights=False)
    network = dstc.run("net", prune="1:4", backend="model")
    assert [each.useful_macs for each in network.layers] == [2, 4]
    assert "scores: not pruned, as it has no constant weights" in network.notes


def test_a_bad_folder_is_refused_before_the_first_layer_runs(cli, monkeypatch):
    assert cli("run", "net").refused("net", "no layer files")
    write_layer("net/1.npz", layer(FP16))
    write_layer("net/2.npz", layer(BF16))
    assert cli("run", "net", "--dtype", "bf16", *MODEL).status == 0
    monkeypatch.delattr("dstc.running.runner.Runner.run_all")
    assert cli("run", "net").refused("1.npz", "2.npz", "--dtype")
    assert cli("run", "net", "-o", "y.npy").refused("takes no --output")
    np.savez("net/2.npz", a=A, b=A)
    assert cli("run", "net").refused("2.npz", "2x3")
    Path("out.csv").symlink_to("net/1.npz")
    assert cli("run", "net", "--csv", "out.csv").refused("1.npz, an input")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_made_up_values_suit_every_type(dtype):
    Path("w.smtx").write_text("3, 3, 9\n0 3 6 9\n0 1 2 0 1 2 0 1 2\n")
    for given, pattern in ("w.smtx", False), (np.full((3, 3), 1e300), True):
        run = dstc.gemm(given, given, pattern=pattern, dtype=dtype, backend="model")
        assert run.useful_macs == 27
