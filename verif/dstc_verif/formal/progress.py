"""A core that is not kept waiting takes each step, and ends each tile, in a bounded time."""

from amaranth import Signal

from dstc_hw.core.core import Core
from dstc_hw.logic import transfer
from dstc_model.config import Config

from .marks import stand_ins
from .monitor import Monitor
from .places import assume_packs_fit


def a_tile_ends(monitor: Monitor, config: Config, *, within: int) -> None:
    """The clock runs while a step is on offer, and from a tile's last step to its last beat.

    It stops in the cycles in which the core waits for a beat of C, or to be rid of one of D. A
    packet of C may be of any length, so only its last beat counts.
    """
    m = monitor.m
    with stand_ins(monitor):
        core = monitor.add(Core(config))
    step, c, d = core.step, core.c, core.d
    assume_packs_fit(monitor, config, step.p)
    ended = transfer(d) & d.p.last
    ending = monitor.since(transfer(step) & step.p.last, stop=ended)
    kept_waiting = d.valid & ~d.ready | c.ready & ~(c.valid & c.p.last)
    waited = Signal(range(within + 1))
    with m.If(transfer(step) | ended | ~step.valid & ~ending):
        m.d.sync += waited.eq(0)
    with m.Elif(~kept_waiting):
        m.d.sync += waited.eq(waited + 1)
    monitor.require("the core moves on", waited < within)
    monitor.cover("a step taken after a wait", transfer(step) & (waited > 1))
    monitor.cover("a tile with products ends", ended & monitor.since(core.active) & (waited > 1))
