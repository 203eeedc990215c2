"""Whole products in each operand type, on the Verilog, against NumPy and ml_dtypes alone."""

import os
import runpy
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import dstc
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES
from dstc_model.config.operand_types import BF16, DTYPES, FP8E4M3, FP8E5M2, UINT8
from dstc_model.errors import InputError
from dstc_model.isa.registers import Fault
from dstc_model.schedule.plan import Arrangement, Plan
from dstc_verif.accelerator import directed, jobs
from dstc_verif.accelerator.checks import run_checked, run_job
from dstc_verif.accelerator.compiled import CompiledAccelerator
from dstc_verif.signoff import OTHER_ACCELERATOR
from dstc_verif.sim.jobs import factors

C_EXAMPLE = Path(__file__).parents[2] / "examples" / "c" / "run.py"
FULL = os.environ.get("DSTC_FULL") == "1"
SMALL = {"array": "2x2", "tile": 4}
# The other tests run fp16 and int8 everywhere. With uint8, any engine might mix up the sides.
CORES = [(BF16, "decoupled"), (BF16, "inner"), (FP8E4M3, "condensed"), (FP8E5M2, "dense")]
CORES += [(UINT8, "decoupled"), (UINT8, "inner24")]
ACCELERATORS = [Config.of(top="accelerator", dtype=BF16, **SMALL), OTHER_ACCELERATOR]
if FULL:
    CORES = list(product(DTYPES, ENGINES))
    ACCELERATORS = [
        Config.of(top="accelerator", dtype=dtype, engine=engine, **SMALL)
        for dtype, engine in CORES
        if engine.sparse
    ]


@np.errstate(all="ignore")
def oracle(a, b, c):
    wide = np.float64 if c.dtype.kind == "f" else np.int64
    d = c
    for column, row in zip(a.T.astype(wide), b.astype(wide), strict=True):
        total = (d.astype(wide) + np.outer(column, row)).astype(c.dtype)
        if c.dtype.kind == "f":
            total[np.isnan(total)] = np.nan
        d = np.where(np.outer(column != 0, row != 0), total, d)
    return d


def patterns(random, shape, kind, mask):
    bits = random.integers(256**kind.itemsize, size=shape) & mask * (random.random(shape) < 0.7)
    return bits.astype(f"u{kind.itemsize}").view(kind)


def check_random_bits(config):
    """With the top bit of each exponent clear, nothing overflows, and bf16 often underflows."""
    dtype, random = config.dtype, np.random.default_rng(0)
    for k, mask, c_mask in (2, -1, -1), (24, -1, 0), (3, ~(1 << dtype.bits - 2), 0x80FFFFFF):
        a, b = (
            patterns(random, (21, k), dtype.operand, mask),
            patterns(random, (k, 19), dtype.weight, mask),
        )
        c = patterns(random, (21, 19), dtype.sum, c_mask)
        run = dstc.gemm(a, b, c, **config.options())
        assert run.verified and run.output.tobytes() == oracle(a, b, c).tobytes()


@pytest.mark.parametrize(("dtype", "engine"), CORES)
def test_random_bits_on_the_core(dtype, engine):
    check_random_bits(Config.of(dtype=dtype, engine=engine, **SMALL))


@pytest.mark.parametrize("config", ACCELERATORS, ids=str)
def test_each_type_on_the_accelerator(config):
    check_random_bits(config)
    random = np.random.default_rng(1)
    swapped = factors(random, (9, 6, 30), config.dtype, 0.6, corners=0.01)
    cases = [jobs.Case.of(swapped, config, Arrangement(swap=True))]
    cases += [jobs.Case.of_chain(*jobs.random_chain(random, config), config) for _ in range(3)]
    with CompiledAccelerator(config) as accelerator:
        for case in cases:
            case.check(run_job(accelerator, case.job)[0].memory)
        assert run_checked(accelerator, *directed.rounding(config))[0].fault is Fault.NONE
    said, sums = runpy.run_path(str(C_EXAMPLE))["run"](config), config.tile**2
    assert said.startswith(f"{sums} of {sums} sums right, fault 0")


def test_the_uint8_core_never_swaps_its_sides():
    job = factors(np.random.default_rng(2), (1, 64, 50), UINT8)
    with pytest.raises(InputError, match="A side as uint8 and its B side as int8"):
        Plan(job, Config.of(dtype=UINT8), Arrangement(swap=True))
    for dtype, tried in ("int8", True), ("uint8", False):
        tuning = dstc.tune(job.a // 2, job.b, dtype=dtype, **SMALL)
        assert any(each.mapping.swap for each in tuning.ranking) == tried


@pytest.mark.parametrize("dtype", DTYPES)
def test_made_up_values_suit_every_type(dtype, tmp_path):
    (pattern := tmp_path / "a.smtx").write_text("3, 3, 6\n0 2 4 6\n0 1 1 2 0 2\n")
    (table := tmp_path / "net.csv").write_text("Layer, M, N, K\nonly, 9, 8, 7\n")
    options = {"dtype": dtype, "backend": "model"}
    assert dstc.gemm(pattern, pattern, **options).useful_macs == 12
    assert dstc.gemm(-np.ones((9, 7)), np.ones((7, 8)), pattern=True, **options).useful_macs == 504
    assert dstc.run(table, density=(1, 1), prune="1:7", **options).useful_macs == 72
