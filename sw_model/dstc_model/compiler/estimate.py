"""A quick estimate of a job's cycles, for ranking schedules. Only the RTL gives the count."""

from collections.abc import Iterator
from typing import NamedTuple

from dstc_model.isa.executor import Effect, effects
from dstc_model.isa.instructions import INSTRUCTION_BYTES, Load, LoadC, LoadIf, Store, Wait
from dstc_model.isa.memory import LINE_BYTES, lines_for
from dstc_model.timing import cycles

from .image import Job

MEMORY_LATENCY = 40
"""Cycles from a request to its answer, in the memory behind every published figure."""
TURN_AROUND = 7
"""Cycles that the accelerator adds to each request."""


class Estimate(NamedTuple):
    cycles: int
    """Approximate."""
    bytes_read: int
    """Exact, as is `bytes_written`."""
    bytes_written: int


def estimate(job: Job) -> Estimate:
    """Follow the program with a clock for each unit. A tile's time is the core's model's."""
    config = job.config
    per_line, round_trip = 8 * LINE_BYTES / config.bus, MEMORY_LATENCY + TURN_AROUND
    issue = loader = core = storer = float(round_trip)
    loads: list[float] = []
    products: list[float] = []
    read, written = lines_for(8 * INSTRUCTION_BYTES * job.launch.length), 0
    for (instruction, lines, steps, *_), duration in _with_core_cycles(job):
        issue += 1
        if isinstance(instruction, Load | LoadIf | LoadC):
            trips = 1 if isinstance(instruction, LoadC) else 3  # which overlap with other loads'
            loader = max(loader, issue + trips * round_trip) + max(lines * per_line, round_trip / 2)
            loads.append(loader)
            core = max(core, loader) if isinstance(instruction, LoadC) else core
            read += lines
        elif steps is not None:
            core = max(core, issue) + duration
            products.append(core)
        elif isinstance(instruction, Store):
            core = max(core + duration, storer + config.beats)
            storer = core + max(lines * per_line, config.tile**2 / config.cols) + TURN_AROUND
            written += lines
        elif isinstance(instruction, Wait):
            for ends, allowed in (loads, instruction.loads), (products, instruction.products):
                issue = max(issue, ends[-allowed - 1] if allowed < len(ends) else 0)
            issue = max(issue, storer + round_trip if instruction.stores else 0)
    return Estimate(round(storer + round_trip), read * LINE_BYTES, written * LINE_BYTES)


def _with_core_cycles(job: Job) -> Iterator[tuple[Effect, float]]:
    """A tile's cycles are shared among its products by their steps, and its STORE has the drain."""
    tile: list[Effect] = []
    for effect in effects(job.config, job.image.copy(), job.launch):
        if effect.tile is None:
            tile.append(effect)
            continue
        batch, results = effect.tile
        drain = len(results.beat)
        per_step = (cycles.timing(batch, job.config).cycles - drain) / batch.steps
        for each in tile:
            yield each, 0 if each.steps is None else max(len(each.steps[0]) * per_step, 1)
        yield effect, drain + per_step
        tile = []
