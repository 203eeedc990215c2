"""How a lane of `decoupled` finds its own products in the window."""

from typing import Any, NamedTuple

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.core.router import bank_depth
from dstc_hw.logic import delayed, encode, named, split_lowest, union
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY

from .collector import window_signature


class _Hand(NamedTuple):
    working: Signal
    """There is a slot in hand."""
    taking: Signal
    """The next one, if any, is taken at this edge."""
    a_tags: Any
    b_tags: Any
    """Those of the next one."""


class Picker(wiring.Component):
    """Issues a lane's products, one a cycle: steps in order, then rows, then columns.

    A slot with nothing for the lane costs it no cycle. A product waits while its sum is still in
    the adder. `index`, `a` and `b` come from registers, and go to the multiplier with `valid`.
    """

    window: Any
    valid: Signal
    index: Signal
    a: Signal
    b: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "window": In(window_signature(config)),
                "valid": Out(1),
                "index": Out(range(bank_depth(config))),
                "a": Out(config.dtype.bits),
                "b": Out(config.dtype.bits),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        (self._pair_by_tags if self._config.pack > 1 else self._pair_all)(m)
        return m

    def _pair_all(self, m: Module) -> None:
        """A slot is one step, so each of its rows meets each of its columns."""
        config, window = self._config, self.window
        rows_left = Signal(config.tile // config.rows, reset_less=True)
        cols = Signal(config.tile // config.cols, reset_less=True)
        cols_left = Signal.like(cols)
        row, later_rows = split_lowest(m, rows_left)
        col, later_cols = split_lowest(m, cols_left)
        m.d.comb += [window.a.number.eq(encode(row)), window.b.number.eq(encode(col))]

        issue = Signal()
        index = named(m, Cat(window.b.number, window.a.number), "sum_index")
        hazard, issued, indices = _hazard(m, issue, index)
        hand = self._take_slots(m, issue & ~later_cols.any() & ~later_rows.any())
        m.d.comb += [
            issue.eq(hand.working & ~hazard),
            self.valid.eq(issued[1]),
            self.index.eq(indices[1]),
            self.a.eq(delayed(m, window.a.entry.value, 1)[1]),
            self.b.eq(delayed(m, window.b.entry.value, 1)[1]),
        ]
        with m.If(hand.taking):
            m.d.sync += [rows_left.eq(hand.a_tags), cols.eq(hand.b_tags), cols_left.eq(hand.b_tags)]
        with m.Elif(issue & later_cols.any()):
            m.d.sync += cols_left.eq(later_cols)
        with m.Elif(issue):
            m.d.sync += [rows_left.eq(later_rows), cols_left.eq(cols)]

    def _pair_by_tags(self, m: Module) -> None:
        """An entry of A meets those of B that are of its step.

        Their sum is known only once they are read, so they wait for it in the output's registers.
        """
        window = self.window
        picking = Signal()
        pairs = Signal(bank_depth(self._config), reset_less=True)
        pair, later_pairs = split_lowest(m, pairs)
        m.d.comb += Cat(window.b.number, window.a.number).eq(encode(pair))
        hand = self._take_slots(m, picking & ~later_pairs.any())
        with m.If(hand.taking):
            matches = (
                a.used & b.used & (a.step == b.step) for a in hand.a_tags for b in hand.b_tags
            )
            m.d.sync += pairs.eq(Cat(matches))
        with m.Elif(picking):
            m.d.sync += pairs.eq(later_pairs)

        held = Signal()
        stalled = Signal()
        a = Signal.like(window.a.entry, reset_less=True)
        b = Signal.like(window.b.entry, reset_less=True)
        with m.If(picking):
            m.d.sync += [a.eq(window.a.entry), b.eq(window.b.entry)]
        m.d.sync += held.eq(picking | stalled)
        m.d.comb += [
            stalled.eq(held & _hazard(m, self.valid, self.index)[0]),
            picking.eq(hand.working & ~stalled),
            self.valid.eq(held & ~stalled),
            self.index.eq(Cat(b.member, a.member)),
            self.a.eq(a.value),
            self.b.eq(b.value),
        ]

    def _take_slots(self, m: Module, finished: Value) -> _Hand:
        """Go through the slots that have work for this lane, from those marked `older` on."""
        window, slots = self.window, self._config.slots
        working = Signal()
        waiting = Signal(slots)
        slot = Signal(range(slots), reset_less=True)
        m.d.comb += [
            window.a.slot.eq(slot),
            window.b.slot.eq(slot),
            # Not `working << slot`, which a simulator takes for unknown until `slot` is known.
            window.needed.eq(waiting | Mux(working, 1 << slot, 0)),
        ]

        old = named(m, waiting & window.older, "old")
        next_slot, _ = split_lowest(m, named(m, Mux(old.any(), old, waiting), "candidates"))
        taking = named(m, finished | ~working, "taking")
        m.d.sync += waiting.eq(waiting & ~Mux(taking, next_slot, 0) | window.arriving)
        with m.If(taking):
            m.d.sync += [working.eq(waiting.any()), slot.eq(encode(next_slot))]

        def next_tags(side: Any) -> data.View:
            chosen = (Mux(next_slot[n], tags, 0) for n, tags in enumerate(side.tags))
            return data.View(side.tags[0].shape(), named(m, union(chosen), "next_tags"))

        return _Hand(working, taking, next_tags(window.a), next_tags(window.b))


def _hazard(m: Module, issue: Value, index: Value) -> tuple[Value, list[Any], list[Any]]:
    """Whether sum `index` was issued too lately to be issued now, and the history of both."""
    issued = delayed(m, issue, ADD_LATENCY - 1, reset=True)
    indices = delayed(m, index, ADD_LATENCY - 1)
    hazard = union(issued[age] & (indices[age] == index) for age in range(1, ADD_LATENCY))
    return hazard, issued, indices
