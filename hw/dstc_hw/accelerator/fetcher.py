"""Instructions from memory, a few lines ahead of their issue."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.logic import select_block, transfer
from dstc_hw.pipeline import queued
from dstc_model.config.queues import FETCH_LINES, FETCH_QUEUE
from dstc_model.isa.instructions import INSTRUCTION_BYTES
from dstc_model.isa.memory import LINE_BYTES

from .streams import LAUNCH, LINE_SHIFT, READ_PORT, SPAN
from .words import divided_up

PER_LINE = LINE_BYTES // INSTRUCTION_BYTES

FETCHED = data.StructLayout({"word": 8 * INSTRUCTION_BYTES, "error": 1})


class Fetcher(wiring.Component):
    """Starts when it leaves reset. It goes on past the program's end only within the last line."""

    launch: Any
    memory: Any
    instruction: stream.Interface

    def __init__(self) -> None:
        instructions = stream.Signature(FETCHED)
        super().__init__(
            {"launch": In(LAUNCH), "memory": Out(READ_PORT), "instruction": Out(instructions)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        span, out = self.memory.span, self.instruction
        line = queued(m, "lines", self.memory.line, FETCH_QUEUE)
        address = Signal(SPAN["address"].shape)
        left = Signal(len(self.launch.length))
        room = Signal(range(FETCH_QUEUE + 1), init=FETCH_QUEUE)
        started = Signal(name="started")
        lines = Mux(left < FETCH_LINES, left[: exact_log2(FETCH_LINES)], FETCH_LINES)
        m.d.comb += [span.p.address.eq(address), span.p.lines.eq(lines)]
        m.d.comb += span.valid.eq((left != 0) & (room >= FETCH_LINES))
        m.d.sync += room.eq(room + transfer(line) - Mux(transfer(span), lines, 0))
        with m.If(~started):
            m.d.sync += [started.eq(1), address.eq(self.launch.program[LINE_SHIFT:])]
            m.d.sync += left.eq(divided_up(self.launch.length, PER_LINE))
        with m.Elif(transfer(span)):
            m.d.sync += [address.eq(address + lines), left.eq(left - lines)]

        place = Signal(range(PER_LINE))
        m.d.comb += [
            out.valid.eq(line.valid),
            out.p.word.eq(select_block(line.p.data, len(out.p.word), place)),
            out.p.error.eq(line.p.error),
            line.ready.eq(out.ready & place.all()),
        ]
        m.d.sync += place.eq(place + transfer(out))
        return m
