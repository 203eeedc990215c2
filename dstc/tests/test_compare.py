import json

import numpy as np
import pytest
from scipy import sparse

import dstc
from dstc.studies.result import Cost, Design, Setting
from dstc_model.config import Config

QUICK = {"backend": "model", "area": False}
FLAGS = ("--backend", "model", "--no-area")


@pytest.fixture
def matrices():
    random = np.random.default_rng(0)
    return [(random.random((32, 32)) < 0.4).astype(np.float32) for _ in range(2)]


def test_each_engine_gives_what_it_gives_alone(matrices):
    study = dstc.compare(*matrices, prune="2:4", **QUICK)
    engines = [design.engine for design in study.designs]
    assert engines == ["decoupled", "condensed", "dense", "inner", "inner24"]
    for design in study.designs:
        alone = dstc.gemm(*matrices, prune="2:4", engine=design.engine, backend="model")
        assert (design.cycles, design.utilization) == (alone.cycles, alone.utilization)
        assert design.speedup == pytest.approx(alone.speedup)


def test_the_speedup_of_several_workloads_is_their_geometric_mean():
    study = dstc.compare("32x32x8", "32x32x200", density="0.2,0.3", engine="decoupled", **QUICK)
    short, long = (point.run.speedup for point in study.points)
    assert long > 1.5 * short
    assert study.designs[0].speedup == pytest.approx((short * long) ** 0.5)


def test_the_figure_of_merit(matrices):
    assert Cost(total_um2=3.5e6, delay_ns=7.0).per_mm2(64 * 9.2) == pytest.approx(24.03, abs=0.01)
    (run,) = dstc.compare(*matrices, engine="dense", array="4x4", **QUICK).designs[0].runs
    design = Design(Config.of(array="4x4"), Setting(), Cost(1, 1.5e6, 4.0, 0.5e6, 2e6), [run])
    assert design.gmacs_per_mm2 == pytest.approx(16 * run.speedup / 4 / 2)


def test_baselines_keep_their_smallest_tile():
    study = dstc.compare("8x8x8", preset="fpga", window=4, **QUICK)
    designs = [(each.config.array, each.config.tile, each.config.window) for each in study.designs]
    assert designs == [("2x4", 16, 4), ("2x4", 16, None), *[("2x4", 8, None)] * 3]


def test_without_a_library_there_are_gate_equivalents_and_a_note(cli):
    tiny = {"engine": "dense", "array": "2x2", "dtype": "int8"}
    flags = [part for key, value in tiny.items() for part in (f"--{key}", value)]
    result = json.loads(cli("compare", "8x8x8", "--backend", "model", "--json", *flags).out)
    (design,) = result["designs"]
    assert design["gate_equivalents"] == dstc.area(**tiny)["gate_equivalents"]
    assert design["gmacs_per_mm2"] is None
    assert "the clock and GMAC/s/mm2 need --liberty" in result["notes"]


def test_matrix_files_pair_up_even_as_npz(cli, tmp_path, matrices):
    paths = tmp_path / "a.npz", tmp_path / "b.npy"
    sparse.save_npz(paths[0], sparse.csr_array(matrices[0]))
    np.save(paths[1], matrices[1])
    outcome = cli("compare", *paths, *FLAGS)
    assert f"{dstc.gemm(*matrices, backend='model').speedup:.2f}x" in outcome.out
    assert "a.npz x b.npy" in outcome.out
    assert "inner24 ran dense" in outcome.out
    assert "no RTL" in outcome.out
    assert cli("compare", paths[0], *FLAGS).refused("a.npz", "give B after it")
    assert cli("compare", *paths, "--density", "1,1", *FLAGS).refused("--density")


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["missing.npz"], "no such file"),
        (["0x8x8"], "empty"),
        (["999999x999999x999999"], "limit"),
        (["8x8x8", "--density", "2,1"], "shares"),
        (["8x8x8", "--input", "x.npy"], "only a model"),
        (["8x8x8", "--engine", "dense", "--window", "4"], "window"),
        (["8x8x8", "--array", "3x3"], "3x3"),
        (["8x8x8", "--clock-gating"], "--no-area"),
        (["8x8x8", "--report", "nowhere/out.html"], "does not exist"),
        (["8x8x8", "--report", "out.npz"], ".html"),
    ],
)
def test_refusals(cli, arguments, word):
    assert cli("compare", *arguments, *FLAGS).refused(word)
