"""One lane of `decoupled`: it finds its own products in the window and adds them to its bank."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.arithmetic import multiplied
from dstc_hw.core.merger import Merger
from dstc_hw.core.router import bank_depth
from dstc_hw.core.streams import sums_signature
from dstc_hw.logic import delayed, encode, named, split_lowest, union
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY

from .collector import window_signature


class Picker(wiring.Component):
    """Issues a lane's products, one a cycle: steps in order, then rows, then columns.

    A step with nothing for the lane costs it no cycle. A product waits while its sum is still in
    the adder. `valid`, `index`, `a` and `b` describe the product issued in the cycle before.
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
        config, window = self._config, self.window

        # The step in hand, and what is left of its small outer product.
        working = Signal()
        slot = Signal(range(config.slots), reset_less=True)
        rows_left = Signal(config.tile // config.rows, reset_less=True)
        cols = Signal(config.tile // config.cols, reset_less=True)
        cols_left = Signal.like(cols)
        row, later_rows = split_lowest(m, rows_left)
        col, later_cols = split_lowest(m, cols_left)
        m.d.comb += [
            window.a.slot.eq(slot),
            window.b.slot.eq(slot),
            window.a.member.eq(encode(row)),
            window.b.member.eq(encode(col)),
        ]

        index = named(m, Cat(window.b.member, window.a.member), "sum_index")
        issue = Signal()
        issued = delayed(m, issue, ADD_LATENCY - 1, reset=True)
        indices = delayed(m, index, ADD_LATENCY - 1)
        hazard = union(issued[age] & (indices[age] == index) for age in range(1, ADD_LATENCY))
        m.d.comb += [
            issue.eq(working & ~hazard),
            self.valid.eq(issued[1]),
            self.index.eq(indices[1]),
            self.a.eq(delayed(m, window.a.value, 1)[1]),
            self.b.eq(delayed(m, window.b.value, 1)[1]),
        ]

        # The steps still to come. The ring's order starts with the slots marked `older`.
        waiting = Signal(config.slots)
        m.d.comb += window.needed.eq(waiting | working << slot)
        old = named(m, waiting & window.older, "old")
        next_step, _ = split_lowest(m, named(m, Mux(old.any(), old, waiting), "candidates"))

        def next_bitmap(side: Any) -> Signal:
            chosen = (Mux(next_step[n], bitmap, 0) for n, bitmap in enumerate(side.bitmaps))
            return named(m, union(chosen), "next_bitmap")

        next_rows, next_cols = next_bitmap(window.a), next_bitmap(window.b)
        m.d.sync += waiting.eq(waiting | window.arriving)
        with m.If(issue & later_cols.any()):
            m.d.sync += cols_left.eq(later_cols)
        with m.Elif(issue & later_rows.any()):
            m.d.sync += [rows_left.eq(later_rows), cols_left.eq(cols)]
        with m.Elif(issue | ~working):
            m.d.sync += [
                working.eq(waiting.any()),
                waiting.eq(waiting & ~next_step | window.arriving),
                slot.eq(encode(next_step)),
                rows_left.eq(next_rows),
                cols.eq(next_cols),
                cols_left.eq(next_cols),
            ]
        return m


class Lane(wiring.Component):
    window: Any
    sums: Any
    busy: Signal
    active: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "window": In(window_signature(config)),
                "sums": In(sums_signature(bank_depth(config))),
                "busy": Out(1),
                "active": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.picker = picker = Picker(self._config)
        product = multiplied(m, self._config.dtype, picker.a, picker.b)
        m.submodules.merger = merger = Merger(self._config.dtype, bank_depth(self._config))
        wiring.connect(m, wiring.flipped(self.window), picker.window)
        wiring.connect(m, wiring.flipped(self.sums), merger.sums)
        m.d.comb += [
            merger.valid.eq(picker.valid),
            merger.index.eq(picker.index),
            merger.product.eq(product),
            self.busy.eq(self.window.needed.any() | merger.busy),
            self.active.eq(picker.valid),
        ]
        return m
