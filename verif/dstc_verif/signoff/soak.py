"""Random jobs under random stalls on the compiled simulator, for a hundred million cycles."""

import numpy as np

from dstc_model import cycles, golden
from dstc_model.config import Config, DType, Engine
from dstc_model.errors import VerificationError
from dstc_model.workloads import Gemm
from dstc_verif import jobs
from dstc_verif.backends import check
from dstc_verif.compiled import CompiledCore

from . import Table, small

MILLIONS = {
    Config.of(): 4,
    small(): 36,
    small(dtype=DType.INT8): 10,
    small(Engine.CONDENSED): 20,
    **{small(engine): 10 for engine in Engine if not engine.sparse},
}
STALL_PERCENTS = 0, 5, 20, 50, 80


def sign_off() -> Table:
    totals = {str(config): soak(config, share * 10**6) for config, share in MILLIONS.items()}
    totals["**all, with no mismatch and no hang**"] = np.sum(list(totals.values()), axis=0).tolist()
    columns = "cycles", "jobs", "sums compared", "cycles with D held back"
    return [
        {"design": name} | {column: f"{n:,}" for column, n in zip(columns, counts, strict=True)}
        for name, counts in totals.items()
    ]


def soak(config: Config, least_cycles: int, seed: int = 1) -> list[int]:
    """One core runs job after job, with no reset. Returns cycles, jobs, sums and stalls."""
    random = np.random.default_rng(seed)
    elapsed = count = sums = 0
    with CompiledCore(config) as core:
        while elapsed < least_cycles:
            job = jobs.random_gemm(random, config, random.choice([4, 24, 96]), 128 // config.tile)
            taken, compared = run_checked(core, config, job, random.choice(STALL_PERCENTS), count)
            elapsed, count, sums = elapsed + taken, count + 1, sums + compared
        return [elapsed, count, sums, core.stalls]


def run_checked(
    core: CompiledCore, config: Config, job: Gemm, stall_percent: int, number: int
) -> tuple[int, int]:
    """Check every bit and, with no stalls, the time. Returns the cycles and the sums compared."""
    elapsed = sums = 0
    for batch in jobs.batches(job, config, drop_empty=bool(number % 4)):
        results, timing = core.run(batch, stall_percent, seed=number + 1)
        check(results, golden.results(batch, config), config)
        if not stall_percent and timing != (modelled := cycles.timing(batch, results, config)):
            raise VerificationError(f"the RTL ({config}) took {timing}, and its model {modelled}")
        elapsed, sums = elapsed + timing.cycles, sums + results.sums.size
    return elapsed, sums
