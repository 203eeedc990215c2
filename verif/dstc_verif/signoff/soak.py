"""Random jobs under random stalls on the compiled simulator, for a hundred million cycles."""

from collections.abc import Sequence

import numpy as np

from dstc_model.config import Config
from dstc_model.config.engines import CONDENSED, ENGINES
from dstc_model.config.operand_types import DTYPES, FP16
from dstc_model.errors import VerificationError
from dstc_model.workloads import Gemm
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.verilog import top_verilog
from dstc_verif.accelerator import checks
from dstc_verif.accelerator.compiled import CompiledAccelerator
from dstc_verif.accelerator.jobs import corrupted, random_bus, random_case
from dstc_verif.sim import jobs
from dstc_verif.sim.compiled import CompiledCore
from dstc_verif.sim.designs import small
from dstc_verif.sim.exchanges import exchanges

from . import ACCELERATOR, OTHER_ACCELERATOR, Table, named

MILLIONS = {
    Config.of(): 2,
    small(): 20,
    **{small(dtype=dtype): 5 for dtype in DTYPES if dtype is not FP16},
    small(pack=2): 5,
    small(pack=4): 5,
    small(CONDENSED): 10,
}
MILLIONS |= {config: 10 for config in map(small, ENGINES) if config not in MILLIONS}
CHIP_MILLIONS = {small(window=8): 4}
"""For each flavour with clock gates. A shorter window would not be made of latches."""
ACCELERATOR_MILLIONS = {ACCELERATOR: 3, OTHER_ACCELERATOR: 2}
STALL_PERCENTS = 0, 5, 20, 50, 80


def sign_off() -> Table:
    totals = {
        named(config, flavour): soak(config, share * 10**6, flavour=flavour)
        for flavour in (Flavour.PLAIN, Flavour.GATED, Flavour.LATCHED)
        for config, share in (CHIP_MILLIONS if flavour.gated else MILLIONS).items()
    }
    totals["**all cores, with no mismatch and no hang**"] = np.sum(
        list(totals.values()), axis=0
    ).tolist()
    columns = "cycles", "jobs", "sums compared", "cycles with D held back"
    rows = [_row(name, columns, counts) for name, counts in totals.items()]
    for config, share in ACCELERATOR_MILLIONS.items():
        counts = soak_accelerator(config, share * 10**6)
        rows.append(_row(config, ("cycles", "jobs", "bytes compared", "faults"), counts))
    return rows


def _row(design: object, columns: Sequence[str], counts: Sequence[int]) -> dict[str, str]:
    cells = {column: f"{count:,}" for column, count in zip(columns, counts, strict=True)}
    return {"design": str(design), **cells}


def soak(
    config: Config, least_cycles: int, seed: int = 1, flavour: Flavour = Flavour.PLAIN
) -> list[int]:
    """One core runs job after job, with no reset. Returns cycles, jobs, sums and stalls."""
    random = np.random.default_rng(seed)
    elapsed = count = sums = 0
    with CompiledCore(config, verilog=top_verilog(config, flavour=flavour)) as core:
        while elapsed < least_cycles:
            job = jobs.random_gemm(random, config, random.choice([4, 24, 96]), 128 // config.tile)
            taken, compared = run_checked(core, config, job, random.choice(STALL_PERCENTS), count)
            elapsed, count, sums = elapsed + taken, count + 1, sums + compared
        return [elapsed, count, sums, core.stalls]


def soak_accelerator(config: Config, least_cycles: int, seed: int = 1) -> list[int]:
    """Every other program is corrupted. Returns cycles, jobs, bytes written and faults."""
    random = np.random.default_rng(seed)
    elapsed = count = written = faults = 0
    with CompiledAccelerator(config) as design:
        while elapsed < least_cycles:
            image, launch = corrupted(random, config)
            _, bad = checks.run_checked(design, image, launch, **random_bus(random))
            case = random_case(random, config)
            outcome, good = checks.run_job(design, case.job, **random_bus(random))
            case.check(outcome.memory)
            elapsed, count = elapsed + bad.observed_cycles + good.observed_cycles, count + 2
            written, faults = written + good.counters["bytes_written"], faults + bool(bad.fault)
    return [elapsed, count, written, faults]


def run_checked(
    core: CompiledCore, config: Config, job: Gemm, stall_percent: int, number: int
) -> tuple[int, int]:
    """Check every bit and, with no stalls, the time. Returns the cycles and the sums compared."""
    elapsed = sums = 0
    for batch, expected, modelled in exchanges(job, config, drop_empty=bool(number % 4)):
        results, timing = core.run(batch, stall_percent, seed=number + 1)
        if not all(
            np.array_equal(getattr(results, f), getattr(expected, f)) for f in expected._fields
        ):
            raise VerificationError(f"the RTL ({config}) differs from the golden model")
        if not stall_percent and timing != modelled:
            raise VerificationError(f"the RTL ({config}) took {timing}, and its model {modelled}")
        elapsed, sums = elapsed + timing.cycles, sums + results.sums.size
    return elapsed, sums
