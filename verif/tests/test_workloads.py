"""Whole workloads on the compiled driver. Every run also checks the golden and cycle models."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pytest

import dstc
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES
from dstc_model.config.operand_types import FP16, INT8
from dstc_model.errors import VerificationError
from dstc_model.workloads import Gemm
from dstc_synth.export.verilog import top_verilog
from dstc_synth.tools.cache import cached
from dstc_verif.sim import compiled, jobs
from dstc_verif.sim.compiled import CompiledCore
from dstc_verif.sim.exchanges import exchanges

LAYERS = sorted((Path(__file__).parents[2] / "examples" / "layers").glob("*.npz"))
SMALL = {"array": "2x2", "tile": 8}


def ones(*shape):
    return np.ones(shape, np.float16)


def test_the_eight_layers_on_the_default_core():
    runs = [dstc.run(layer) for layer in LAYERS]
    assert len(runs) == 8 and all(run.verified for run in runs)
    assert geometric_mean(run.speedup for run in runs) >= 9.0


def test_the_eight_layers_on_the_model_of_condensed():
    runs = [dstc.run(layer, engine="condensed", backend="model") for layer in LAYERS]
    assert geometric_mean(run.speedup for run in runs) >= 6.9


@pytest.mark.parametrize(("engine", "backend"), [("decoupled", "rtl"), ("condensed", "model")])
def test_dense_and_strided_products_run_at_full_rate(engine, backend):
    a, b = ones(32, 1024), ones(1024, 32)
    assert dstc.gemm(a, b, engine=engine, backend=backend).speedup >= 1 / 1.01
    a[1::2] = 0
    assert dstc.gemm(a, b, engine=engine, backend=backend).speedup >= 1.9


def test_the_papers_core_follows_the_block_rule():
    config = Config.of(preset="paper", dtype="int8")
    random = np.random.default_rng(0)
    issued = {}
    with CompiledCore(config) as core:
        for counts in product(range(33), repeat=2):
            a, b = (random.permutation(np.arange(32) < count).astype(np.int8) for count in counts)
            ((batch, expected, _),) = exchanges(Gemm(a[:, None], b[None]), config)
            results, timing = core.run(batch)
            assert np.array_equal(results.sums, expected.sums)
            issued[counts] = timing.active
    assert issued[20, 11] == 3
    assert issued == {(a, b): -(-a // 8) * -(-b // 16) for a, b in issued}


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_gives_the_same_bits_and_its_models_cycles(engine):
    random = np.random.default_rng(1)
    x = jobs.operand(random, (2, 6, 7, 9), FP16, 0.3)
    w = jobs.operand(random, (20, 3, 3, 2), FP16, 0.3)
    x[1] = 0
    for bias, pruning in (None, None), (np.arange(20), "2:4"):
        options = {"groups": 2, "padding": 1, "prune": pruning}
        rtl = dstc.conv(x, w, bias, engine=engine, **options, **SMALL)
        model = dstc.conv(x, w, bias, engine=engine, backend="model", **options, **SMALL)
        assert (
            rtl.output.tobytes()
            == dstc.conv(x, w, bias, backend="model", **options).output.tobytes()
        )
        assert rtl.to_json() == model.to_json() | {"backend": "rtl", "verified": True}
        assert bool(rtl.dropped_steps) == engine.sparse


def test_dense_skips_its_padding_and_no_zero():
    vector = dstc.gemm(ones(1, 512), ones(512, 512), engine="dense", backend="model")
    assert 32_768 < vector.cycles < 1.01 * 32_768
    random = np.random.default_rng(3)
    for m, n, k in (1, 21, 40), (21, 1, 40), (2, 2, 70), (5, 9, 33):
        for fold in True, False:
            options = {"engine": "dense", "array": "2x2", "dtype": "int8", "fold": fold}
            full = dstc.gemm(ones(m, k), ones(k, n), **options)
            a, b = random.random((m, k)) < 0.2, random.random((k, n)) < 0.2
            runs = [dstc.gemm(a, b, backend=each, **options) for each in ("rtl", "model")]
            assert [run.breakdown for run in runs] == [full.breakdown] * 2


def test_more_banks_save_cycles_and_keep_the_bits():
    job = jobs.factors(np.random.default_rng(4), (16, 16, 200), INT8, 0.3)
    options = {"engine": "condensed", "dtype": "int8", **SMALL}
    runs = [dstc.gemm(job.a, job.b, banks=banks, **options) for banks in (2, 8)]
    assert all(run.verified for run in runs) and runs[0].cycles > runs[1].cycles


def test_inner24_doubles_only_when_b_obeys_two_four():
    a, b = ones(16, 4096), np.random.default_rng(0).random((4096, 16))
    pruned = dstc.gemm(a, b.astype(np.float16), engine="inner24", prune="2:4", **SMALL)
    plain = dstc.gemm(a, b.astype(np.float16), engine="inner24", **SMALL)
    assert 1.96 <= pruned.speedup < 2 and not pruned.notes
    assert 0.98 <= plain.speedup < 1 and "ran dense" in plain.notes[0]


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [(" * ", " + ", "differs from the reference"), ("d_valid = ", "d_valid = 0 & ", "nothing")],
)
def test_a_wrong_or_stuck_design_is_caught(monkeypatch, right, wrong, complaint):
    monkeypatch.setattr(compiled, "top_verilog", lambda c: top_verilog(c).replace(right, wrong))
    with pytest.raises(VerificationError, match=complaint):
        dstc.gemm([[3]], [[5]], engine="dense", dtype="int8", array="2x2")


FST_HEADER = (329).to_bytes(9)  # a block of type 0, and its length


@pytest.mark.parametrize(("name", "mark"), [("w.vcd", b"step_a_bitmap"), ("w.fst", FST_HEADER)])
def test_a_waveform_is_written(tmp_path, name, mark):
    dstc.gemm([[3]], [[5]], engine="dense", dtype="int8", array="2x2", wave=tmp_path / name)
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert mark in (tmp_path / name).read_bytes()


def test_concurrent_and_interrupted_builds(tmp_path, monkeypatch):
    monkeypatch.setenv("DSTC_CACHE", str(tmp_path))
    builds = []

    def build(folder):
        builds.append(list(folder.iterdir()))
        (folder / "half").touch()
        if len(builds) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("test", ["same"], build)
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: cached("test", ["same"], build), range(8)))
    assert builds == [[], []] and len(folders) == 1
