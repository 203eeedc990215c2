"""The window of `decoupled` never overflows and never drops a step, whatever its lanes do."""

from itertools import product

from amaranth import Cat, Signal

from dstc_hw.engines.decoupled.collector import Collector
from dstc_hw.logic import encode, transfer
from dstc_model.config import Config
from dstc_model.config.engines import group_of

from .monitor import Monitor


def window_keeps_its_steps(monitor: Monitor, config: Config) -> None:
    """The prover picks a step. Each lane that it has work for must be told of it, and must find
    its operands in that slot for as long as the lane needs them.
    """
    m = monitor.m
    collector = monitor.add(Collector(config))
    step, chosen = collector.step, monitor.free()
    for i, j in product(range(config.rows), range(config.cols)):
        lane = collector.lanes[i][j]
        sides = (lane.a, step.p.a, i, config.rows), (lane.b, step.p.b, j, config.cols)
        slot, holding = Signal(range(config.slots)), Signal()
        with m.If(~lane.needed.bit_select(slot, 1)):
            m.d.sync += holding.eq(0)
        start = chosen & lane.arriving.any()
        with m.If(start):
            m.d.sync += [slot.eq(encode(lane.arriving)), holding.eq(1)]

        work = transfer(step)
        for reader, piece, group, groups in sides:
            members = [
                n for n in range(config.tile) if group_of(n, groups, config.engine.lanes) == group
            ]
            bitmap = Cat(piece.bitmap[n] for n in members)
            values = Cat(piece["values"][n][0] for n in members)
            work &= bitmap.any()
            kept_bitmap, kept_values = Signal.like(bitmap), Signal.like(values)
            with m.If(start):
                m.d.sync += [kept_bitmap.eq(bitmap), kept_values.eq(values)]
            monitor.require("a bitmap stays", reader.bitmaps[slot] == kept_bitmap, when=holding)
            same = reader.value[0] == kept_values.bit_select(reader.member, 1)
            monitor.require("a value stays", same, when=holding & (reader.slot == slot))
        monitor.require("a step with work takes one slot", sum(lane.arriving) == work)
        monitor.require("no needed slot is filled", (lane.arriving & lane.needed) == 0)

    wrapped = monitor.since(lane.arriving[-1])
    monitor.cover("the ring wraps past a needed step", wrapped & holding & lane.arriving[0])
    monitor.cover("a full window", holding & wrapped & lane.needed.all() & ~step.ready)
