"""Every kind of program for the compiled accelerator, each with what it must come to."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

from numpy.random import Generator

from dstc_model.config import Config
from dstc_model.isa.executor import Memory
from dstc_model.isa.memory import LINE_BYTES
from dstc_model.isa.registers import Launch

from . import coverage_programs as programs
from . import directed, jobs
from .checks import Expected, compare, expect
from .compiled import CompiledAccelerator, Report
from .faulty_programs import faulty
from .networks import pooled_convolution
from .random_programs import every_load, mixed_program, waiting_settings

LINES = (1 << 32) // LINE_BYTES - (1 << 16)
"""Those at which a job's memory may start."""


class Trial(NamedTuple):
    image: Memory
    launch: Launch
    bus: dict[str, Any]
    expected: Expected

    def run(self, design: CompiledAccelerator) -> Report:
        memory = self.image.copy()
        report = design.run(memory, self.launch, **self.bus)
        compare(design.config, self.expected, memory, report)
        return report


def trials(random: Generator, config: Config, count: int) -> Iterator[Trial]:
    """Those most likely to catch a fault come first."""
    return chain(random_trials(random, config, count), directed_trials(random, config))


def random_trials(random: Generator, config: Config, count: int) -> Iterator[Trial]:
    """Up to `count` of each kind."""
    for _ in range(count):
        for program in programs.scattered, every_load, mixed_program, pooled_convolution:
            yield _anywhere(random, config, *program(random, config))
        yield _trial(random, config, *jobs.corrupted(random, config))
        conv = jobs.random_conv(random, config)
        for job in jobs.random_case(random, config).job, jobs.Case.of(conv, config).job:
            yield _anywhere(random, config, job.image, job.launch)
    slower = programs.in_many_runs, waiting_settings, programs.close_sums, programs.uneven_steps
    for program in slower * (count // 2):
        yield _anywhere(random, config, *program(random, config))


def directed_trials(random: Generator, config: Config) -> Iterator[Trial]:
    yield from (_trial(random, config, *case[:2]) for case in faulty(config).values())
    for program in directed.deepest, directed.finishing, directed.rounding, programs.every_slot:
        yield _anywhere(random, config, *program(config))
    flipped, at_the_end = (
        programs.with_a_bit_flipped(config),
        programs.at_the_scratchpads_end(config),
    )
    for case in chain(directed.with_a_reserved_bit(), flipped, at_the_end):
        yield _trial(random, config, *case)
    places = programs.at_every_place(random, config)
    for case in chain(places, programs.late_faults(config), programs.every_opcode()):
        yield _trial(random, config, *case)._replace(bus={"latency": 1})


def _trial(random: Generator, config: Config, image: Memory, launch: Launch) -> Trial:
    return Trial(image, launch, jobs.random_bus(random), expect(config, image, launch))


def _anywhere(random: Generator, config: Config, image: Memory, launch: Launch) -> Trial:
    """The job is moved to any address, and its memory to any place on the bus."""
    *_, bus, expected = _trial(random, config, image, launch)
    origin, base = sorted(LINE_BYTES * int(line) for line in random.integers(LINES, size=2))
    expected = expected._replace(memory=programs.moved(expected.memory, launch, origin)[0])
    bus |= {"origin": origin, "base": base}
    return Trial(*programs.moved(image, launch, origin), bus, expected)
