"""The accelerator's model: a job's counters, without its Verilog.

The golden executor runs the program, and tells what each instruction reads, multiplies and writes.
That goes cycle by cycle through queues like the hardware's, into the core's exact model. A few
handshakes are simplified, so the cycles are estimates. The other counts are exact.
"""

from collections.abc import Callable, Sequence

from dstc_model.config import Config
from dstc_model.config.design import MEMORY_LATENCY
from dstc_model.isa.executor import Memory, effects
from dstc_model.isa.registers import Launch
from dstc_model.timing.totals import Totals

from .dispatcher import Scoreboard


def estimate(
    config: Config,
    memory: Memory,
    launch: Launch,
    latency: int = MEMORY_LATENCY,
    progress: Callable[[float], object] = lambda share: None,
    marks: Sequence[int] = (),
) -> Totals:
    """Run a job, changing `memory`, and give all the counters. Raises as the executor does."""
    scoreboard, totals = Scoreboard(config, launch, latency), Totals(config, launch, marks)
    readings: list[dict[str, int]] = []
    reported, marked = 0, set(marks)
    for position, effect in enumerate(effects(config, memory, launch), 1):
        totals.add(effect)
        scoreboard.issue(effect)
        if position in marked:
            readings.append(scoreboard.counters)
        if effect.tile:
            progress((position - reported) / launch.length)
            reported = position
    scoreboard.finish()
    totals.add_cycles([*readings, scoreboard.counters])
    return totals
