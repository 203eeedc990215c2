"""From runs of elements to whole segments, for memory or for a scratchpad."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data
from amaranth.utils import exact_log2

from dstc_hw.logic import below, named, transfer
from dstc_hw.pipeline import StreamBlock
from dstc_model.config import Config
from dstc_model.isa.widths import line_segments, segment_bits


class SegmentPacker(StreamBlock):
    """Takes a run a cycle, but two cycles for one that crosses into the next segment.

    A run's `address` and `length` count units. Each of its bits must come at its own place in the
    segment, modulo `width`, so that nothing is shifted here. A segment leaves when it is full, or
    after a run with `flush`. It has its last run's `tag`, and zeros in the units that are not
    `filled`. If that run also `pads`, segments of zeros follow up to the end of the line.
    `more` counts the segments that will follow a run's first one, or a segment itself.
    """

    def __init__(
        self, config: Config, width: int, unit: int, address_bits: int, tag: Any, more: int = 0
    ) -> None:
        self._unit, self._units = unit, segment_bits(config) // unit
        self._in_line = exact_log2(line_segments(config))
        run = {
            "bits": width,
            "address": address_bits,
            "length": range(width // unit + 1),
            "flush": 1,
            "pads": 1,
        }
        segment = {
            "data": segment_bits(config),
            "address": address_bits - exact_log2(self._units),
            "filled": self._units,
        }
        both = {"tag": tag, "more": more}
        super().__init__(*(data.StructLayout(each | both) for each in (run, segment)))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        run, segment, units = self.i.p, self.o.p, self._units
        place, number = run.address[: exact_log2(units)], run.address[exact_log2(units) :]
        address, tag, more = (Signal.like(segment[n], name=n) for n in ("address", "tag", "more"))
        m.d.comb += [segment.address.eq(address), segment.tag.eq(tag), segment.more.eq(more)]
        crossed = Signal()  # the run's first part has been taken
        pads = Signal()
        padding = named(m, pads & ~address[: self._in_line].all(), "padding")
        stop = named(m, place + run.length, "stop")
        crosses = named(m, ~crossed & (stop > units), "crosses")
        room = named(m, ~self.o.valid | self.o.ready & ~padding, "room")
        takes = named(m, self.i.valid & room, "takes")
        begun = stop.any() | run.pads & number[: self._in_line].any()
        m.d.comb += self.i.ready.eq(room & ~crosses)
        with m.If(takes):
            m.d.sync += [
                crossed.eq(crosses),
                self.o.valid.eq(~crossed & (stop >= units) | run.flush & begun),
                address.eq(number + crossed),
                tag.eq(run.tag),
                more.eq(run.more - crossed),
                pads.eq(run.flush & run.pads & ~crosses),
            ]
        with m.Elif(transfer(self.o)):
            m.d.sync += self.o.valid.eq(padding)
            m.d.sync += address[: self._in_line].eq(address + 1)

        first_part = below(stop, units) & ~below(place, units)
        part = Mux(crossed, below(stop[: len(place)], units), first_part)
        self._hold(m, named(m, Mux(takes, part, 0), "taking"))
        return m

    def _hold(self, m: Module, taking: Signal) -> None:
        """Add these units of the run to the segment."""
        bits, segment = self.i.p.bits, self.o.p
        leaves = named(m, transfer(self.o), "leaves")
        filled = Signal(self._units)
        m.d.sync += filled.eq(Mux(leaves, 0, filled) | taking)
        m.d.comb += segment.filled.eq(filled)
        for n in range(self._units):
            held = Signal(self._unit)
            m.d.comb += segment.data.word_select(n, self._unit).eq(held)
            with m.If(leaves & ~taking[n]):
                m.d.sync += held.eq(0)
            with m.Elif(taking[n]):
                m.d.sync += held.eq(bits[n * self._unit % len(bits) :])
