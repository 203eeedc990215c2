"""From runs of elements to whole lines, for memory or for a scratchpad."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data
from amaranth.utils import exact_log2

from dstc_hw.logic import below, named, transfer
from dstc_hw.pipeline import StreamBlock
from dstc_model.isa.memory import LINE_BITS


class LinePacker(StreamBlock):
    """Takes a run a cycle, but two cycles for one that crosses into the next line.

    A run's `address` and `length` count units. Each of its bits must come at its own place in the
    line, modulo `width`, so that nothing is shifted here. A line leaves when it is full, or after a
    run with `flush`. It has its last run's `tag`, and zeros in the units that are not `filled`.
    `more` counts the lines that will follow a run's first line, or a line itself.
    """

    def __init__(self, width: int, unit: int, address_bits: int, tag: Any, more: int = 0) -> None:
        self._unit, units = unit, LINE_BITS // unit
        run = {
            "bits": width,
            "address": address_bits,
            "length": range(width // unit + 1),
            "flush": 1,
        }
        line = {"data": LINE_BITS, "address": address_bits - exact_log2(units), "filled": units}
        both = {"tag": tag, "more": more}
        super().__init__(*(data.StructLayout(each | both) for each in (run, line)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        run, line, units = self.i.p, self.o.p, LINE_BITS // self._unit
        place, number = run.address[: exact_log2(units)], run.address[exact_log2(units) :]
        crossed = Signal()  # the run's first part has been taken
        stop = named(m, place + run.length, "stop")
        crosses = named(m, ~crossed & (stop > units), "crosses")
        room = named(m, ~self.o.valid | self.o.ready, "room")
        takes = named(m, self.i.valid & room, "takes")
        m.d.comb += self.i.ready.eq(room & ~crosses)
        address, tag, more = (Signal.like(line[n], name=n) for n in ("address", "tag", "more"))
        m.d.comb += [line.address.eq(address), line.tag.eq(tag), line.more.eq(more)]
        with m.If(takes):
            m.d.sync += [
                crossed.eq(crosses),
                self.o.valid.eq(~crossed & (stop >= units) | run.flush & stop.any()),
                address.eq(number + crossed),
                tag.eq(run.tag),
                more.eq(run.more - crossed),
            ]
        with m.Elif(self.o.ready):
            m.d.sync += self.o.valid.eq(0)

        first_part = below(stop, units) & ~below(place, units)
        part = Mux(crossed, below(stop[: len(place)], units), first_part)
        taking = named(m, Mux(takes, part, 0), "taking")
        leaves = named(m, transfer(self.o), "leaves")
        filled = Signal(units)
        m.d.sync += filled.eq(Mux(leaves, 0, filled) | taking)
        m.d.comb += line.filled.eq(filled)
        for n in range(units):
            held = Signal(self._unit)
            m.d.comb += line.data.word_select(n, self._unit).eq(held)
            with m.If(leaves & ~taking[n]):
                m.d.sync += held.eq(0)
            with m.Elif(taking[n]):
                m.d.sync += held.eq(run.bits[n * self._unit % len(run.bits) :])
        return m
