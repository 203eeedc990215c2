"""Several steps in a cycle: the same bits, in the cycles that the model gives."""

from itertools import pairwise
from math import prod

import numpy as np
import pytest

import dstc
from dstc_model.config.engines import group_of
from dstc_model.encoding.packing import packs
from dstc_model.workloads import Gemm
from dstc_verif.accelerator.checks import run_job
from dstc_verif.accelerator.compiled import CompiledAccelerator
from dstc_verif.accelerator.jobs import Case
from dstc_verif.signoff.soak import soak_accelerator
from dstc_verif.sim import jobs
from dstc_verif.sim.designs import small
from dstc_verif.sim.exchanges import exchanges

pytestmark = pytest.mark.filterwarnings("error")  # the RTL and its cycle model must agree
ACCELERATOR = small(top="accelerator", dtype="int8", array="2x4", window=4, scratchpad=8, pack=4)


def fits(batch, steps, config):
    for side, groups in (batch.a, config.rows), (batch.b, config.cols):
        rows = np.nonzero(side.bitmap[steps, None] >> np.arange(config.tile, dtype=np.uint64) & 1)[
            1
        ]
        if np.bincount(group_of(rows, groups), minlength=1).max() > config.tile // groups:
            return False
    return len(steps) <= config.pack


@pytest.mark.parametrize("options", [{"pack": 2}, {"pack": 4, "array": "2x8", "tile": 64}], ids=str)
def test_a_pack_takes_every_step_that_fits(options):
    config, random, sizes = small(**options), np.random.default_rng(0), set()
    for _ in range(12):
        for batch, _, _ in exchanges(jobs.random_gemm(random, config), config):
            firsts = packs(batch, config)
            assert set(batch.starts) <= set(firsts)
            for first, end in pairwise(firsts):
                assert fits(batch, range(first, end), config)
                assert end in batch.starts or not fits(batch, range(first, end + 1), config)
                sizes.add(end - first)
    assert sizes == set(range(1, config.pack + 1))


def random_run(random, config):
    """A product or a grouped convolution, with infinities and NaNs among its values."""

    def operand(*shape):
        return jobs.operand(random, shape, config.dtype, random.choice([0.05, 0.2, 0.5, 1]), 0.03)

    if random.random() < 0.5:
        m, n, k = random.integers(1, 40, 3)
        return dstc.gemm, (operand(m, k), operand(k, n)), {}
    groups, channels, filters, kernel, stride = random.integers(1, [5, 12, 10, 4, 3]).tolist()
    x = operand(1, groups * channels, *random.integers(kernel, 10, 2))
    w = operand(groups * filters, channels, kernel, kernel)
    return dstc.conv, (x, w), {"groups": groups, "stride": stride, "padding": kernel // 2}


@pytest.mark.parametrize("pack", [2, 4])
def test_packing_keeps_the_bits_and_the_counts(pack):
    config, random, gains, outputs = small(pack=pack), np.random.default_rng(pack), [], []
    for _ in range(12):
        run, operands, shape = random_run(random, config)
        packed = run(*operands, **shape, **config.options())
        plain = run(*operands, **shape, **small().options(), backend="model")
        assert packed.verified and packed.output.tobytes() == plain.output.tobytes()
        assert packed.useful_macs == plain.useful_macs
        assert packed.dropped_steps == plain.dropped_steps
        # The dealer has one more stage, which each tile pays for once.
        tiles = prod(-(-side // config.tile) for side in plain.mnk[:2]) * plain.groups
        assert packed.cycles <= plain.cycles + tiles
        gains.append(plain.cycles / packed.cycles)
        outputs.append(packed.output.ravel())
    assert max(gains) > 1.1
    assert np.isnan(np.concatenate(outputs)).any() and np.isinf(np.concatenate(outputs)).any()


def test_the_walker_packs_any_job():
    assert soak_accelerator(ACCELERATOR, 50_000)[1] > 20


def test_the_walker_gives_more_than_a_step_a_cycle():
    """One product a step, each for another lane, and 16 tiles from the same few slabs."""
    a = np.tile(np.eye(8, dtype=np.int8), (4, 16))
    b = np.tile(np.eye(8, dtype=np.int8)[[0, 1, 2, 3, 5, 4, 7, 6]], (16, 4))
    case = Case.of(Gemm(a, b), ACCELERATOR)
    with CompiledAccelerator(ACCELERATOR) as design:
        outcome, report = run_job(design, case.job)
    case.check(outcome.memory)
    assert report.counters["cycles"] < report.counters["steps"] == 16 * 128


def test_the_model_takes_more_than_a_step_a_cycle():
    a, b = np.random.default_rng(0).random((2, 128, 1024)) < 0.1
    assert dstc.gemm(a, b.T, backend="model").speedup < 17
    assert dstc.gemm(a, b.T, backend="model", pack=4).speedup >= 40
