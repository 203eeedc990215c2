"""A sparse engine issues every product exactly once, in k order, and never too soon for its sum.

The prover picks a sum, and one of its products. That product's operand is marked CHOSEN; those of
the sum's earlier and later products are marked BEFORE and AFTER, and every other operand STRAY.
The mergers must then get, for that sum, any number of BEFORE, one CHOSEN, and only AFTER.
"""

from pkgutil import resolve_name
from typing import Any

from amaranth import Cat, Mux, Signal, Value

from dstc_hw.core.merger import Merger
from dstc_hw.core.streams import step_layout
from dstc_hw.engines.condensed.buffer import AccumulationBuffer
from dstc_hw.engines.condensed.collector import OperandCollector
from dstc_hw.logic import named, transfer, union
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY

from .marks import mark, stand_ins
from .monitor import Monitor
from .places import (
    Addition,
    additions,
    any_sum,
    assume_packs_fit,
    banks_apart,
    in_each_step,
    into_queues,
    out_of_queues,
    spacing,
)

STRAY, BEFORE, AFTER, CHOSEN = range(4)


def products_are_issued_once(
    monitor: Monitor, config: Config, *, side: str, only: tuple[int, int] | None = None
) -> None:
    """Follows the operands of one `side`, "a" or "b": both at once are far harder to prove.

    So is every sum at once, on `decoupled`; `only` narrows the proof to one row and column.
    """
    m = monitor.m
    row, col = only or any_sum(monitor, config)
    offered: Any = Signal(step_layout(config))
    with stand_ins(monitor):
        engine = monitor.add(resolve_name(config.engine.circuit)(config), step_payload=offered)

    step = monitor.free(step_layout(config))
    assume_packs_fit(monitor, config, step)
    colours = [Signal(2, name="colour") for _ in range(config.pack)]
    sent = monitor.since(transfer(engine.step) & Cat(each == CHOSEN for each in colours).any())
    m.d.comb += offered.eq(step)
    for name in "ab":
        for value in offered[name]["values"]:
            m.d.comb += mark(value).eq(STRAY if name == side else -1)
    sides = in_each_step(config, step.a, row), in_each_step(config, step.b, col)
    chosen: Any = sent
    for colour, (a_bit, a_slot), (b_bit, b_slot) in zip(colours, *sides, strict=True):
        slot = named(m, a_slot if side == "a" else b_slot, "slot")
        with m.If(a_bit & b_bit):
            m.d.comb += colour.eq(Mux(chosen, AFTER, Mux(monitor.free(), CHOSEN, BEFORE)))
            for n, value in enumerate(offered[side]["values"]):
                with m.If(slot == n):
                    m.d.comb += mark(value).eq(colour)
        chosen = chosen | (colour == CHOSEN)

    ways = (into_queues if config.banks else additions)(monitor, config, row, col)
    added, spaced = spacing(monitor, ways)
    got, issued, in_order = _order(monitor, ways)
    monitor.require("products come once and in order", in_order, when=added)
    monitor.require("no product is lost", issued == sent, when=~engine.busy)

    # What the proofs of the later blocks assume.
    if config.banks:
        (collector,) = monitor.parts(OperandCollector)
        later: list[Any] = [collector, *monitor.parts(AccumulationBuffer)]
        monitor.require("a block is sound", _sound(collector.block, ways))
    else:
        later = monitor.parts(Merger)
        monitor.require("a sum rests while it is in the adder", spaced)
    monitor.require("an engine waits for its mergers", engine.busy, Cat(n.busy for n in later))

    monitor.cover("three products in turn", (got == AFTER) & monitor.since(got == BEFORE))
    monitor.cover("a sum reused at once", added & monitor.past(added, ADD_LATENCY))
    monitor.cover("a step held back", sent & ~issued & engine.step.valid & ~engine.step.ready)
    if config.pack > 1:
        together = monitor.since(transfer(engine.step) & (Cat(colours[-2:]) == CHOSEN | AFTER << 2))
        monitor.cover("two products of one pack", together & (got == AFTER))
    monitor.cover("rest after the product", issued & ~engine.busy)


def collector_keeps_the_order(monitor: Monitor, config: Config) -> None:
    """`condensed`'s products are followed above until its queues, and here through them."""
    collector, (row, col) = monitor.add(OperandCollector(config)), any_sum(monitor, config)
    ins = into_queues(monitor, config, row, col)
    _, sent, in_order = _order(monitor, ins)
    monitor.assume("blocks are sound", _sound(collector.block, ins))
    monitor.assume("products enter in order", in_order, when=spacing(monitor, ins)[0])

    outs = out_of_queues(monitor, collector.accesses, collector.collected, row, col)
    (added, spaced), (got, issued, in_order) = spacing(monitor, outs), _order(monitor, outs)
    rested = ~union(monitor.past(collector.busy, age) for age in range(ADD_LATENCY))
    monitor.require("products come once and in order", in_order, when=added)
    monitor.require("no product is lost", issued == sent, when=rested)
    monitor.require("a sum rests while it is in the adder", spaced)
    monitor.require("a bank gets one access", banks_apart(monitor, config, collector.accesses))
    monitor.cover("a sum reused at once", (got == AFTER) & monitor.past(added, ADD_LATENCY))
    monitor.cover("a full queue", collector.block.valid & ~collector.block.ready)


def _order(monitor: Monitor, ways: list[Addition]) -> tuple[Value, Value, Value]:
    """The mark that arrives, whether CHOSEN has come before, and whether the mark may follow."""
    got = named(monitor.m, union(Mux(way.happens, mark(way.product), 0) for way in ways), "got")
    issued = monitor.since(got == CHOSEN)
    return got, issued, Mux(issued, got == AFTER, (got == BEFORE) | (got == CHOSEN))


def _sound(block: Any, ways: list[Addition]) -> Any:
    """Its rows fill the array from the first on, and it has the sum only once."""
    used = block.p.rows.used
    return (~block.valid | (used & used + 1 == 0)) & (sum(way.happens for way in ways) <= 1)
