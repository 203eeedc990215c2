"""Runs the accelerator's mutants on the compiled driver, against the golden executor."""

from collections.abc import Iterator, Sequence

import numpy as np

from dstc_model.config import Config
from dstc_model.errors import VerificationError
from dstc_model.isa.executor import Memory
from dstc_model.isa.registers import CAUSES, Launch
from dstc_verif.accelerator import directed, jobs
from dstc_verif.accelerator.checks import compare, expect, run_job
from dstc_verif.accelerator.compiled import CompiledAccelerator, build_from

from .faults import TOP, VERILATOR_FLAGS

KNOWN_CYCLES = dict(zip(CAUSES, (2824, 615, 151, 1439, 654, 380), strict=True))
"""Of `check_timing`'s jobs on `ACCELERATOR`, by cause. The model only estimates them."""


def check_timing(design: CompiledAccelerator) -> None:
    """Catches what costs time and changes no result, such as a lost overlap."""
    random = np.random.default_rng(0)
    runs = [
        run_job(design, jobs.random_case(random, design.config).job, **jobs.random_bus(random))[1]
        for _ in range(8)
    ]
    cycles = {cause: sum(run.counters[f"{cause}_cycles"] for run in runs) for cause in CAUSES}
    if cycles != KNOWN_CYCLES:
        raise VerificationError(f"the RTL ({design.config}) took {cycles}, not {KNOWN_CYCLES}")


def killed(config: Config, verilog: str, mutants: Sequence[int], count: int) -> list[int]:
    """The mutants that fail a directed program, or one of `count` random ones of each kind."""
    library = build_from(verilog, TOP, config, [*VERILATOR_FLAGS, "-CFLAGS", "-DMUTANTS"])
    random = np.random.default_rng(count)
    trials = [
        (image, launch, jobs.random_bus(random), expect(config, image, launch))
        for image, launch in _programs(random, config, count)
    ]

    def check(mutant: int) -> None:
        with CompiledAccelerator(config, library=library) as design:
            design.select_mutant(mutant)
            check_timing(design)
            for image, launch, bus, expected in trials:
                memory = image.copy()
                compare(config, expected, memory, design.run(memory, launch, **bus))

    def fails(mutant: int) -> bool:
        try:
            check(mutant)
        except VerificationError:
            return True
        return False

    check(0)
    return list(filter(fails, mutants))


def _programs(
    random: np.random.Generator, config: Config, count: int
) -> Iterator[tuple[Memory, Launch]]:
    yield from (case[:2] for case in directed.faulty(config).values())
    yield from directed.with_a_reserved_bit()
    yield directed.deepest(config)
    for _ in range(count):
        yield jobs.corrupted(random, config)
        conv = jobs.random_conv(random, config)
        for job in jobs.random_case(random, config).job, jobs.Case.of(conv, config).job:
            yield job.image, job.launch
    yield directed.finishing(config)
    yield directed.rounding(config)
