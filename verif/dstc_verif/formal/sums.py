"""No addition reads a stale sum: a watched sum always equals a shadow that is updated at once.

An addition that read a stale sum would wipe out the effect of the product before it.
"""

from typing import Any

from amaranth import Array, Const, Mux, Signal, Value

from dstc_hw.core.core import Core
from dstc_hw.core.merger import Merger
from dstc_hw.core.router import bank_depth
from dstc_hw.engines.condensed.buffer import AccumulationBuffer
from dstc_hw.logic import named, transfer
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY
from dstc_model.config.engines import Lanes

from .marks import combine, mark, stand_ins
from .monitor import Monitor
from .places import (
    Addition,
    additions,
    any_sum,
    assume_packs_fit,
    banks_apart,
    beat_of,
    in_each_step,
    spacing,
)


def merger_reads_fresh_sums(monitor: Monitor, config: Config) -> None:
    """The merger of a sparse engine, used as `products.py` proves that its engine uses it."""
    m = monitor.m
    merger: Any
    with stand_ins(monitor):
        if config.engine.lanes is Lanes.PACKED:
            merger = monitor.add(AccumulationBuffer(config))
            monitor.assume(
                "one access to a bank at a time", banks_apart(monitor, config, merger.accesses)
            )
            row, col = any_sum(monitor, config)
            index, word = beat_of(config, row, col)
            ways = additions(monitor, config, row, col)
        else:
            merger = monitor.add(Merger(config.dtype, bank_depth(config)))
            index, word = monitor.constant(range(bank_depth(config))), 0
            ways = [Addition(merger.valid & (merger.index == index), merger.product)]
    sums = merger.sums
    added, spaced = spacing(monitor, ways)
    monitor.assume("a sum rests while in the adder", spaced)
    at_rest = ~merger.busy & ~monitor.past(merger.busy)
    monitor.assume("sums are written only at rest", at_rest, when=sums.write)

    shadow = Signal()
    written = sums.write & (sums.write_index == index)
    with m.If(written):
        m.d.sync += shadow.eq(sums.write_sums[word][0])
    for way in ways:
        with m.If(way.happens):
            m.d.sync += shadow.eq(combine(shadow, mark(way.product)))
    asked = monitor.since(written) & ~merger.busy & ~written & (sums.read_index == index)
    answered = monitor.past(asked)
    monitor.require("the sum is up to date", sums.read_sums[word][0] == shadow, when=answered)

    reused = monitor.since(added & monitor.past(added, ADD_LATENCY), stop=written)
    monitor.cover("a read after a sum was reused at once", answered & reused)
    monitor.cover("a read as soon as allowed", answered & monitor.past(added, ADD_LATENCY + 1))


def core_adds_up(monitor: Monitor, config: Config) -> None:
    """A whole core, by its own ports alone: D is C and then each product, in k order."""
    m = monitor.m
    with stand_ins(monitor):
        core = monitor.add(Core(config))
    step, c, d = core.step, core.c, core.d
    row, col = any_sum(monitor, config)
    index, word = beat_of(config, row, col)
    assume_packs_fit(monitor, config, step.p)
    here, done = d.valid & (d.p.index == index), transfer(d) & d.p.last

    shadow = Signal()
    loaded = transfer(c) & (c.p.index == index)
    with m.If(loaded):
        m.d.sync += shadow.eq(c.p.sums[word][0])
    total: Value = shadow
    added: Value = Const(0)
    sides = in_each_step(config, step.p.a, row), in_each_step(config, step.p.b, col)
    for (a_bit, a_slot), (b_bit, b_slot) in zip(*sides, strict=True):
        product = _mark_at(step.p.a, a_slot) & _mark_at(step.p.b, b_slot)
        total = named(m, Mux(a_bit & b_bit, combine(total, product), total), "total")
        added |= transfer(step) & a_bit & b_bit
    with m.If(added):
        m.d.sync += shadow.eq(total)
    with m.If(here & d.ready):
        m.d.sync += shadow.eq(0)
    monitor.require("D holds the sum", d.p.sums[word][0] == shadow, when=here)
    monitor.require("only zeros are left out of D", ~shadow, when=monitor.past(done))

    twice = monitor.since(added & monitor.since(added), stop=done)
    monitor.cover("a sum of two products", here & twice & shadow)
    monitor.cover("a sum from C", here & monitor.since(loaded, stop=done) & shadow)


def _mark_at(piece: Any, slot: Value) -> Value:
    return Array(mark(value) for value in piece["values"])[slot]
