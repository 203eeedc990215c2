"""LOAD and LOADC: from memory into the scratchpads, and into the core's next C."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.logic import delayed, select, select_block, transfer
from dstc_hw.pipeline import Stage
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import SLAB_BLOCKS, block_bits, block_steps, capacity, store_lines
from dstc_model.isa.registers import Fault

from .scratchpad import fill_signature
from .streams import HEADER, LINE_BITS, LOAD, READ_LINE, READ_PORT
from .words import divided_up, popcount, total


class Loader(wiring.Component):
    """Runs one load at a time, and takes it from `load` only when it has finished.

    A slab needs two requests, as its header gives the length of the rest. The sums of a LOADC leave
    on `c` a few at a time; they are requested only once `c` is ready for all of them.
    """

    load: stream.Interface
    memory: Any
    fill: Any
    c: stream.Interface
    fault: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "load": In(stream.Signature(LOAD)),
                "memory": Out(READ_PORT),
                "fill": Out(fill_signature(config)),
                "c": Out(stream.Signature(config.cols * SUM_BITS)),
                "fault": Out(range(len(Fault))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, load, span, fill = self._config, self.load.p, self.memory.span, self.fill
        m.submodules.arrival = arrival = Stage(READ_LINE)
        wiring.connect(m, wiring.flipped(self.memory.line), arrival.i)
        line, pad = arrival.o, 1 << load.pad
        arrived = line.valid & ~line.p.error

        header: Any = Signal(HEADER)
        rows, lines = Signal(range(SLAB_BLOCKS + 1)), Signal(len(header.count) + 1)
        values_per_line, rows_per_line = (
            LINE_BITS // config.dtype.bits,
            LINE_BITS // block_bits(config),
        )
        done = Signal(len(load.line))  # rows, lines or groups of sums so far

        def take(width: int, count: Any, then: str) -> Value:
            """The next of `count` items that lie side by side in the arriving lines."""
            part = done[: exact_log2(LINE_BITS // width)]
            with m.If(line.valid & line.p.error):
                m.d.comb += self.fault.eq(Fault.READ)
            with m.If(arrived):
                m.d.comb += line.ready.eq(part.all())
                m.d.sync += done.eq(done + 1)
                with m.If(done + 1 == count):
                    m.d.comb += line.ready.eq(1)
                    m.d.sync += done.eq(0)
                    m.next = then
            return select_block(line.p.data, width, part)

        # A row is written a cycle after it is taken, when its pieces have been counted.
        counted, bitmaps, taking_row = Signal(17), Signal(block_bits(config)), Signal()
        pieces = (bitmaps.word_select(step, config.tile) for step in range(block_steps(config)))
        counts = [delayed(m, popcount(m, piece), 1)[1] for piece in pieces]
        m.d.sync += [fill.row.addr.eq(load.row + done), fill.row.data.bitmaps.eq(bitmaps)]
        m.d.sync += fill.row.en.eq(Mux(taking_row, pad, 0))
        m.d.comb += fill.row.data.value.eq(load.line * values_per_line + counted)
        with m.If(fill.row.en.any()):
            m.d.sync += counted.eq(counted + total(counts))

        m.d.comb += [
            fill.slot.addr.eq(load.slot),
            fill.slot.data.eq(Cat(header.blocks, load.row)),
            fill.line.addr.eq(load.line + done),
            fill.line.data.eq(line.p.data),
            span.p.address.eq(load.address),
        ]
        with m.FSM():
            with m.State("idle"):
                m.d.comb += span.valid.eq(self.load.valid & (~load.c | self.c.ready))
                m.d.comb += span.p.lines.eq(select([1, store_lines(config, encode=False)], load.c))
                with m.If(transfer(span) & load.c):
                    m.next = "sums"
                with m.Elif(transfer(span)):
                    m.next = "header"
            with m.State("sums"):
                sums = take(len(self.c.p), config.tile**2 // config.cols, then="finish")
                m.d.comb += [self.c.valid.eq(arrived), self.c.p.eq(sums)]
            with m.State("header"):
                m.d.sync += [header.eq(take(LINE_BITS, 1, then="measure")), counted.eq(0)]
            with m.State("measure"):
                m.d.sync += rows.eq(popcount(m, header.blocks))
                m.d.sync += lines.eq(divided_up(header.count, values_per_line))
                m.next = "check room"
            with m.State("check room"):
                rooms = zip(*(capacity(config, each) for each in Pad), strict=True)
                row_room, line_room = (select(room, load.pad) for room in rooms)
                with m.If((load.row + rows > row_room) | (load.line + lines > line_room)):
                    m.d.comb += self.fault.eq(Fault.SCRATCHPAD)
                with m.Else():
                    m.d.comb += fill.slot.en.eq(pad)
                    m.next = "request"
                    with m.If(rows == 0):
                        m.next = "check count"
            with m.State("request"):
                m.d.comb += [span.valid.eq(1), span.p.address.eq(load.address + 1)]
                m.d.comb += span.p.lines.eq(divided_up(rows, rows_per_line) + lines)
                with m.If(span.ready):
                    m.next = "bitmaps"
            with m.State("bitmaps"):
                m.d.comb += bitmaps.eq(take(len(bitmaps), rows, then="count"))
                m.d.comb += taking_row.eq(arrived)
            with m.State("count"):
                m.next = "check count"
            with m.State("check count"):
                with m.If(counted != header.count):
                    m.d.comb += self.fault.eq(Fault.BITMAP)
                with m.Elif(counted == 0):
                    m.next = "finish"
                with m.Else():
                    m.next = "values"
            with m.State("values"):
                take(LINE_BITS, lines, then="finish")
                m.d.comb += fill.line.en.eq(Mux(arrived, pad, 0))
            with m.State("finish"):
                m.d.comb += self.load.ready.eq(1)
                m.next = "idle"
        return m
