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
from .random_programs import mixed_program, waiting_settings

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
    """The directed programs, and up to `count` random ones of a kind. Quick killers come first."""

    def plain(image: Memory, launch: Launch) -> Trial:
        return Trial(image, launch, jobs.random_bus(random), expect(config, image, launch))

    def anywhere(image: Memory, launch: Launch) -> Trial:
        *_, bus, expected = plain(image, launch)
        origin, base = sorted(LINE_BYTES * int(line) for line in random.integers(LINES, size=2))
        expected = expected._replace(memory=programs.moved(expected.memory, launch, origin)[0])
        bus |= {"origin": origin, "base": base}
        return Trial(*programs.moved(image, launch, origin), bus, expected)

    for _ in range(count):
        yield anywhere(*programs.scattered(random, config))
        yield anywhere(*mixed_program(random, config))
        yield anywhere(*pooled_convolution(random, config))
        yield plain(*jobs.corrupted(random, config))
        conv = jobs.random_conv(random, config)
        for job in jobs.random_case(random, config).job, jobs.Case.of(conv, config).job:
            yield anywhere(job.image, job.launch)
    for _ in range(count // 2):
        yield anywhere(*programs.in_many_runs(random, config))
        yield anywhere(*waiting_settings(random, config))
        yield anywhere(*programs.close_sums(random, config))
        yield anywhere(*programs.uneven_steps(random, config))
    yield from (plain(*case[:2]) for case in faulty(config).values())
    for program in directed.deepest, directed.finishing, directed.rounding, programs.every_slot:
        yield anywhere(*program(config))
    for cases in directed.with_a_reserved_bit(), programs.with_a_bit_flipped(config):
        yield from (plain(*case) for case in cases)
    for image, launch in chain(
        programs.at_every_place(random, config), programs.late_faults(config)
    ):
        yield plain(image, launch)._replace(bus={"latency": 1})
