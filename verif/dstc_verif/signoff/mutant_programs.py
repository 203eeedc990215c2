"""Runs the accelerator's mutants on the compiled driver, against the golden executor."""

import itertools
from collections.abc import Callable, Collection

import numpy as np

from dstc_model.config import Config
from dstc_model.errors import VerificationError
from dstc_model.isa.registers import CAUSES
from dstc_verif.accelerator import coverage_programs, jobs
from dstc_verif.accelerator.checks import run_checked, run_job
from dstc_verif.accelerator.compiled import CYCLES_AT_ONCE, CompiledAccelerator, build_from
from dstc_verif.accelerator.random_programs import every_load, mixed_program, waiting_settings
from dstc_verif.accelerator.trials import random_trials, trials

from . import OTHER_ACCELERATOR, ROOMY_ACCELERATOR, those_that
from .faults import TOP, VERILATOR_FLAGS

RANDOM_JOBS, UNEVEN_JOBS, PACKED_UNEVEN_JOBS = 8, 4, 100
KNOWN_CYCLES = {
    ROOMY_ACCELERATOR: (65691, 7292, 1206, 14454, 2687, 1048),
    OTHER_ACCELERATOR: (1180383, 21068, 3429, 80491, 8147, 3222),
}
"""Of `check_timing`'s jobs, by cause. The model only estimates them."""


def check_timing(design: CompiledAccelerator) -> None:
    """Catches what costs time and changes no result, such as a lost overlap."""
    random = np.random.default_rng(0)
    runs = [
        run_job(design, jobs.random_case(random, design.config).job, **jobs.random_bus(random))[1]
        for _ in range(RANDOM_JOBS)
    ]
    runs += [
        run_checked(design, *coverage_programs.uneven_steps(random, design.config), latency=1)[1]
        for _ in range(PACKED_UNEVEN_JOBS if design.config.pack > 1 else UNEVEN_JOBS)
    ]
    runs += [
        run_checked(design, *program(random, design.config), latency=latency)[1]
        for program in (mixed_program, every_load, waiting_settings)
        for latency in (1, 1, 10, 40)
    ]
    cycles = tuple(sum(run.counters[f"{cause}_cycles"] for run in runs) for cause in CAUSES)
    if cycles != (known := KNOWN_CYCLES[design.config]):
        raise VerificationError(f"the RTL ({design.config}) took {cycles}, not {known}")


def _watchdog(usual: int) -> Callable[[float], None]:
    """The driver's own allows for any program, and so waits millions of cycles for each hang."""
    waits = itertools.count(CYCLES_AT_ONCE, CYCLES_AT_ONCE)

    def progress(share: float) -> None:
        if next(waits) > 4 * usual + CYCLES_AT_ONCE:
            raise VerificationError(f"a job of {usual} cycles has not ended")

    return progress


def killed(
    config: Config, verilog: str, mutants: Collection[int], count: int, directed: bool
) -> list[int]:
    """The mutants that fail one of `count` random programs of each kind, or a `directed` one."""
    library = build_from(verilog, TOP, config, [*VERILATOR_FLAGS, "-CFLAGS", "-DMUTANTS"])
    programs = list(
        (trials if directed else random_trials)(np.random.default_rng(count), config, count)
    )

    with CompiledAccelerator(config, library=library) as sound:
        cycles = [trial.run(sound).counters["cycles"] for trial in programs]
        check_timing(sound)

    def check(mutant: int) -> None:
        with CompiledAccelerator(config, library=library) as design:
            design.select_mutant(mutant)
            for trial, usual in zip(programs, cycles, strict=True):
                trial._replace(bus=trial.bus | {"progress": _watchdog(usual)}).run(design)
            if directed:
                check_timing(design)

    def fails(mutant: int) -> bool:
        try:
            check(mutant)
        except VerificationError:
            return True
        return False

    return those_that(fails, mutants)
