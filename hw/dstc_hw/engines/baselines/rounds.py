"""Operands for the inner-product engines, which take several steps at a time in a round.

A round has DOT_LENGTH terms for every sum. On `inner` each term is one step. On `inner24` each
pair of terms is the two non-zeros that a column of B has in four steps, with the picks that choose
their values of A; without the promise of 2:4, a pair is two steps.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.core.streams import piece_layout, step_layout
from dstc_hw.logic import delayed, named, select, select_block, transfer
from dstc_model.config import Config


def packing(config: Config) -> tuple[int, int]:
    """How many terms are made from how many steps."""
    return (2, 4) if config.engine.two_four else (1, 1)


def unit_shape(config: Config) -> tuple[int, int]:
    """Rows and columns of dot-product units: a quarter as many as there are multipliers."""
    return config.rows // 2, config.cols // 2


def blocks_per_round(config: Config) -> int:
    rows, cols = unit_shape(config)
    return config.tile**2 // (rows * cols)


def term_layout(config: Config) -> data.StructLayout:
    """Decoded pieces: column j of `b` is multiplied with `a[picks[j]]`."""
    steps = packing(config)[1]
    piece = piece_layout(config)
    picks = data.ArrayLayout(range(steps), config.tile)
    return data.StructLayout({"a": data.ArrayLayout(piece, steps), "b": piece, "picks": picks})


class Packer(wiring.Component):
    """Gathers decoded steps into terms, and holds them from `full` until `release`.

    `closing` marks the step that fills it, and `last` terms that end the tile.
    """

    step: stream.Interface
    closing: Signal
    terms: Any
    full: Signal
    last: Signal
    release: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "step": In(stream.Signature(step_layout(config))),
                "closing": Out(1),
                "terms": Out(term_layout(config)).array(packing(config)[0]),
                "full": Out(1),
                "last": Out(1),
                "release": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, step = self._config, self.step
        terms, steps = packing(config)
        count = Signal(range(steps))
        span = Mux(step.p.two_four, steps, terms) if terms < steps else steps
        m.d.comb += [
            step.ready.eq(~self.full),
            self.closing.eq(step.p.last | (count == span - 1)),
        ]
        take = named(m, transfer(step), "take")
        with m.If(take):
            m.d.sync += [
                count.eq(Mux(self.closing, 0, count + 1)),
                self.full.eq(self.closing),
                self.last.eq(step.p.last),
            ]
        with m.If(self.release):
            m.d.sync += [self.full.eq(0), self.last.eq(0)]

        a = [Signal(piece_layout(config), name="a", reset_less=True) for _ in range(steps)]
        for n, piece in enumerate(a):
            with m.If(take & (count == n)):
                m.d.sync += piece.eq(step.p.a)

        # Each non-zero of B goes to the first term that is still free in its column.
        homeless = step.p.b.bitmap
        for term in self.terms:
            taken = Signal(config.tile)
            values = Signal(term.b["values"].shape(), reset_less=True)
            picks = Signal(term.picks.shape(), reset_less=True)
            with m.If(self.release):
                m.d.sync += taken.eq(0)
            with m.Elif(take):
                m.d.sync += taken.eq(taken | homeless)
            for j in range(config.tile):
                with m.If(take & ~taken[j] if steps > 1 else take):
                    m.d.sync += [values[j].eq(step.p.b["values"][j]), picks[j].eq(count)]
            homeless = homeless & taken
            m.d.comb += [
                term.a.eq(Cat(a)),
                term.b.bitmap.eq(taken),
                term.b["values"].eq(values),
                term.picks.eq(picks),
            ]
        return m


class TermFeeder(wiring.Component):
    """Takes `term` at `start`, and deals it to the units block by block, from two cycles later."""

    start: Signal
    term: Any
    a: Any
    b: Any
    present: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        rows, cols = unit_shape(config)
        super().__init__(
            {
                "start": In(1),
                "term": In(term_layout(config)),
                "a": Out(config.dtype.bits).array(rows, cols),
                "b": Out(config.dtype.bits).array(cols),
                "present": Out(1).array(rows, cols),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        rows, cols = unit_shape(config)
        term: Any = Signal(term_layout(config), reset_less=True)
        block = Signal(range(blocks_per_round(config)))
        m.d.sync += block.eq(block + 1)
        with m.If(self.start):
            m.d.sync += [term.eq(self.term), block.eq(0)]
        cut = exact_log2(config.tile // cols)
        across, down = block[:cut], block[cut:]

        def in_block(items: Any, size: int, at: Any, name: str) -> list[Any]:
            chosen = named(m, select_block(items, size, at), name)
            return [chosen.word_select(n, len(chosen) // size) for n in range(size)]

        a = [in_block(piece["values"], rows, down, "a") for piece in term.a]
        has_a = [in_block(piece.bitmap, rows, down, "has_a") for piece in term.a]
        b = in_block(term.b["values"], cols, across, "b")
        has_b = in_block(term.b.bitmap, cols, across, "has_b")
        picks = in_block(term.picks, cols, across, "picks")
        for j in range(cols):
            m.d.comb += self.b[j].eq(delayed(m, b[j], 1)[1])
            for i in range(rows):
                # With one step to pick from, a row's registers are equal and synthesis merges them.
                value = select((each[i] for each in a), picks[j])
                present = select((each[i] for each in has_a), picks[j]) & has_b[j]
                m.d.comb += [
                    self.a[i][j].eq(delayed(m, value, 1)[1]),
                    self.present[i][j].eq(delayed(m, present, 1)[1]),
                ]
        return m
