"""The window of `decoupled` never overflows and never drops a step, whatever its lanes do."""

from itertools import product

from amaranth import Cat, Signal

from dstc_hw.engines.decoupled.collector import Collector
from dstc_hw.logic import encode, transfer
from dstc_model.config import Config

from .monitor import Monitor
from .places import members_of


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

        held = []
        for reader, piece, group, groups in sides:
            members = members_of(config, group, groups)
            held.append([piece.tags[n] for n in members])
            tags, values = Cat(held[-1]), Cat(piece.entries[n].value[0] for n in members)
            kept_tags, kept_values = Signal.like(tags), Signal.like(values)
            with m.If(start):
                m.d.sync += [kept_tags.eq(tags), kept_values.eq(values)]
            monitor.require("tags stay", reader.tags[slot].as_value() == kept_tags, when=holding)
            same = reader.entry.value[0] == kept_values.bit_select(reader.number, 1)
            monitor.require("a value stays", same, when=holding & (reader.slot == slot))
        pairs = Cat(a.used & b.used & (a.step == b.step) for a, b in product(*held))
        work = transfer(step) & pairs.any()
        monitor.require("a step with work takes one slot", sum(lane.arriving) == work)
        monitor.require("no needed slot is filled", (lane.arriving & lane.needed) == 0)

    wrapped = monitor.since(lane.arriving[-1])
    monitor.cover("the ring wraps past a needed step", wrapped & holding & lane.arriving[0])
    monitor.cover("a full window", holding & wrapped & lane.needed.all() & ~step.ready)
