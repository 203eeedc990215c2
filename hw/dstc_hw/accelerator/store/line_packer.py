"""From the storer's runs of bits to whole lines of memory."""

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.streams import LINE_BITS
from dstc_hw.logic import below, named, transfer


class LinePacker(wiring.Component):
    """Joins runs of bits into lines, and pads the line in which a section ends with zeros.

    The next run begins at bit `place` of the line. Each of its bits must come at its own place in
    the line, modulo `width`, so that nothing is shifted here. `length` is a multiple of `unit`, and
    at most `spill` bits of a run lie beyond the line's end.
    """

    i: stream.Interface
    place: Signal
    o: stream.Interface
    empty: Signal

    def __init__(self, width: int, unit: int, spill: int) -> None:
        self._unit, self._spill = unit, spill
        run = data.StructLayout({"bits": width, "length": range(width + 1), "end": 1})
        super().__init__(
            {
                "i": In(stream.Signature(run)),
                "place": Out(range(LINE_BITS)),
                "o": Out(stream.Signature(LINE_BITS)),
                "empty": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        run, unit_bits = self.i.p, exact_log2(self._unit)
        units = Signal(exact_log2(2 * LINE_BITS) - unit_bits)
        ending = Signal()
        full, partial = units[-1], units[:-1]
        m.d.comb += [
            self.place.eq(partial.shift_left(unit_bits)),
            self.o.valid.eq(full | ending & partial.any()),
            self.i.ready.eq(~ending & (~full | self.o.ready)),
            self.empty.eq(units == 0),
        ]
        end = named(m, partial + run.length[unit_bits:], "run_end")
        with m.If(transfer(self.i)):
            m.d.sync += [units.eq(end), ending.eq(run.end)]
        with m.Elif(transfer(self.o)):
            m.d.sync += units.eq(Mux(full, partial, 0))
        with m.Elif(self.empty):
            m.d.sync += ending.eq(0)
        self._hold(m, partial, Mux(transfer(self.i), end, 0), full)
        return m

    def _hold(self, m: Module, first: Value, end: Value, full: Value) -> None:
        """The units from `first` to before `end` take the run. A line that leaves is cleared."""
        unit, run, count = self._unit, self.i.p.bits, LINE_BITS // self._unit
        before = named(m, below(first, count), "before")
        taking = named(m, below(named(m, end, "taken_end"), count) & ~before, "taking")
        spilled = Signal(self._spill, reset_less=True)
        leaves = named(m, transfer(self.o), "leaves")
        with m.If(transfer(self.i)):
            m.d.sync += spilled.eq(run)
        for n in range(count):
            held, new = Signal(unit, name="held"), run.word_select(n % (len(run) // unit), unit)
            m.d.comb += self.o.p.word_select(n, unit).eq(held)
            takes = taking[n]
            if n * unit < self._spill:
                new = Mux(takes, new, spilled.word_select(n, unit))
                takes |= leaves & full & before[n]
            with m.If(leaves & ~takes):
                m.d.sync += held.eq(0)
            with m.Elif(takes):
                m.d.sync += held.eq(new)
