"""Instructions from memory, a few lines ahead of their issue."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.logic import select_block, transfer
from dstc_hw.pipeline import queued
from dstc_model.config import Config
from dstc_model.isa.instructions import INSTRUCTION_BYTES
from dstc_model.isa.memory import LINE_BYTES
from dstc_model.isa.widths import fetched_lines, line_segments

from .streams import LAUNCH, LINE_SHIFT, SPAN, read_port
from .words import divided_up

PER_LINE = LINE_BYTES // INSTRUCTION_BYTES

FETCHED = data.StructLayout({"word": 8 * INSTRUCTION_BYTES, "error": 1})


class Fetcher(wiring.Component):
    """Starts when it leaves reset. It goes on past the program's end only within the last line."""

    launch: Any
    memory: Any
    instruction: stream.Interface

    def __init__(self, config: Config) -> None:
        self._segments, self._lines = line_segments(config), fetched_lines(config)
        memory, instructions = read_port(config), stream.Signature(FETCHED)
        super().__init__(
            {"launch": In(LAUNCH), "memory": Out(memory), "instruction": Out(instructions)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        span, out, at_once = self.memory.span, self.instruction, self._lines // 2
        segment = queued(m, "segments", self.memory.segment, self._lines * self._segments)
        place = Signal(range(PER_LINE))
        address = Signal(SPAN["address"].shape)
        left = Signal(len(self.launch.length))
        room = Signal(range(self._lines + 1), init=self._lines)
        started = Signal(name="started")
        lines = Mux(left < at_once, left[: exact_log2(at_once)], at_once)
        m.d.comb += [span.p.address.eq(address), span.p.lines.eq(lines)]
        m.d.comb += span.valid.eq((left != 0) & (room >= at_once))
        m.d.sync += room.eq(room + (transfer(out) & place.all()) - Mux(transfer(span), lines, 0))
        with m.If(~started):
            m.d.sync += [started.eq(1), address.eq(self.launch.program[LINE_SHIFT:])]
            m.d.sync += left.eq(divided_up(self.launch.length, PER_LINE))
        with m.Elif(transfer(span)):
            m.d.sync += [address.eq(address + lines), left.eq(left - lines)]

        m.d.comb += [
            out.valid.eq(segment.valid),
            out.p.word.eq(select_block(segment.p.data, len(out.p.word), place)),
            out.p.error.eq(segment.p.error),
            segment.ready.eq(out.ready & place[: exact_log2(PER_LINE // self._segments)].all()),
        ]
        m.d.sync += place.eq(place + transfer(out))
        return m
