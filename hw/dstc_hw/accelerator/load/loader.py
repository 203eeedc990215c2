"""LOAD, LOADIF and LOADC: from memory into the scratchpads, and into the core's next C."""

from enum import IntEnum
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.scratchpad import fill_signature
from dstc_hw.accelerator.streams import (
    HEADER,
    LINE_ADDRESS_BITS,
    LINE_BITS,
    LOAD,
    READ_PORT,
)
from dstc_hw.accelerator.words import divided_up, popcount
from dstc_hw.logic import select, select_block, transfer
from dstc_hw.pipeline import queued, staged
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.config.queues import (
    ARRIVAL_STAGES,
    FILTER_QUEUE,
    HEADERS_AHEAD,
    OPEN_READS,
    REQUEST_STAGES,
    RUNS_AHEAD,
    SLABS_AHEAD,
)
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import SLAB_BLOCKS, block_bits, capacity, store_lines
from dstc_model.isa.registers import Fault

from .load_filter import FAULT, SLAB, LoadFilter


class Section(IntEnum):
    """What a read is for."""

    HEADER = 0
    BITMAPS = 1
    VALUES = 2
    SUMS = 3


TARGET = data.StructLayout({"c": 1, "pad": 2, "line": 16, "address": LINE_ADDRESS_BITS})
"""Where a load's values are in memory, and where they go."""
PURPOSE = data.StructLayout(
    {
        "section": range(len(Section)),
        "lines": range(SLAB_BLOCKS + 1),
        "pad": 2,
        "line": 16,
        "last": 1,
        "fault": FAULT,
    }
)
"""A read's tag. A load's `last` read may have no lines, and brings what went wrong before it."""
READ = data.StructLayout({"address": LINE_ADDRESS_BITS, "purpose": PURPOSE})


def _stream(layout: Any, name: str) -> stream.Interface:
    return stream.Signature(layout).create(path=(name,))


class Loader(wiring.Component):
    """Loads overlap, but each is `finished`, or faults, in its turn.

    A slab takes three round trips: its header gives the length of its bitmaps, and those say which
    values are needed. Memory answers in order, so one answer that had to wait would hold up all.
    Nothing is therefore read before there is room for what comes of it.
    """

    load: stream.Interface
    memory: Any
    fill: Any
    c: stream.Interface
    finished: Signal
    fault: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "load": In(stream.Signature(LOAD)),
                "memory": Out(READ_PORT),
                "fill": Out(fill_signature(config)),
                "c": Out(stream.Signature(config.cols * SUM_BITS)),
                "finished": Out(1),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.load_filter = load_filter = LoadFilter(self._config)
        wiring.connect(m, load_filter.row, wiring.flipped(self.fill.row))
        header_read, bitmap_read, value_read = (
            _stream(READ, f"{name}_read") for name in ("header", "bitmap", "value")
        )
        header = _stream(data.StructLayout({"header": HEADER, "error": 1}), "header")
        slab, target = _stream(SLAB, "slab"), _stream(TARGET, "target")
        wiring.connect(m, queued(m, "slabs", slab, FILTER_QUEUE), load_filter.slab)
        runs = queued(m, "runs", load_filter.run, RUNS_AHEAD)
        room = Signal(range(RUNS_AHEAD + 1), init=RUNS_AHEAD)  # among those, less what is promised

        loads = self._ask_for_header(m, header_read)
        headers = queued(m, "headers", header, HEADERS_AHEAD)
        promised = self._ask_for_bitmaps(m, loads, headers, room, bitmap_read, slab, target)
        self._ask_for_values(m, queued(m, "targets", target, SLABS_AHEAD), runs, value_read)
        m.d.sync += room.eq(room - promised + load_filter.spared + transfer(runs))
        purposes = self._read(m, header_read, value_read, bitmap_read)
        self._receive(m, purposes, header, load_filter.bitmaps)
        return m

    def _ask_for_header(self, m: Module, read: stream.Interface) -> stream.Interface:
        """Return the loads whose header is on its way. A LOADC has none."""
        load, asked = self.load, _stream(LOAD, "asked")
        m.d.comb += [
            read.p.address.eq(load.p.address),
            read.p.purpose.section.eq(Section.HEADER),
            read.p.purpose.lines.eq(1),
            read.valid.eq(load.valid & ~load.p.c & asked.ready),
            load.ready.eq(asked.ready & (load.p.c | read.ready)),
            asked.valid.eq(transfer(load)),
            asked.p.eq(load.p),
        ]
        return queued(m, "loads", asked, HEADERS_AHEAD)

    def _ask_for_bitmaps(
        self, m: Module, loads: Any, headers: Any, room: Signal, read: Any, slab: Any, target: Any
    ) -> Signal:
        """Check a slab, and name it. Return how many runs it may come to, as it is passed on."""
        config, load, header = self._config, loads.p, headers.p.header
        rows = Signal(range(SLAB_BLOCKS + 1))
        lines = Signal(len(header.count) + 1)
        fault = Signal(FAULT)
        promised = Signal(room.shape())
        bitmap_lines = divided_up(rows, LINE_BITS // block_bits(config))
        m.d.comb += [
            self.fill.slot.addr.eq(load.slot),
            self.fill.slot.data.eq(Cat(header.blocks, load.row)),
            read.p.address.eq(load.address + 1),
            read.p.purpose.section.eq(Section.BITMAPS),
            read.p.purpose.lines.eq(bitmap_lines),
            *(slab.p[name].eq(load[name]) for name in ("pad", "row", "line", "filtered")),
            slab.p.sets_filter.eq(~load.c & (load.pad != Pad.B)),
            slab.p.blocks.eq(Mux(rows.any(), header.blocks, 0)),
            slab.p.count.eq(Mux(load.c, 0, header.count)),
            slab.p.fault.eq(fault),
            *(target.p[name].eq(load[name]) for name in ("c", "pad", "line")),
            target.p.address.eq(load.address + Mux(load.c, 0, 1 + bitmap_lines)),
        ]
        with m.FSM():
            with m.State("measure"):
                m.d.sync += [rows.eq(0), fault.eq(Fault.NONE)]
                with m.If(loads.valid & load.c):
                    m.next = "pass on"
                with m.Elif(loads.valid & headers.valid):
                    m.d.sync += rows.eq(popcount(m, header.blocks))
                    m.d.sync += lines.eq(divided_up(header.count, LINE_BITS // config.dtype.bits))
                    m.next = "check"
            with m.State("check"):
                sizes = zip(*(capacity(config, each) for each in Pad), strict=True)
                all_rows, all_lines = (select(size, load.pad) for size in sizes)
                with m.If(headers.p.error):
                    m.d.sync += [rows.eq(0), fault.eq(Fault.READ)]
                with m.Elif((load.row + rows > all_rows) | (load.line + lines > all_lines)):
                    m.d.sync += [rows.eq(0), fault.eq(Fault.SCRATCHPAD)]
                with m.Else():
                    m.d.comb += self.fill.slot.en.eq(1 << load.pad)
                m.next = "pass on"
            with m.State("pass on"), m.If(slab.ready & target.ready & (room > rows)):
                m.d.comb += read.valid.eq(rows.any())
                with m.If(read.ready | ~rows.any()):
                    m.d.comb += [slab.valid.eq(1), target.valid.eq(1), promised.eq(rows + 1)]
                    m.d.comb += [loads.ready.eq(1), headers.ready.eq(~load.c)]
                    m.next = "measure"
        return promised

    def _ask_for_values(self, m: Module, targets: Any, runs: Any, read: Any) -> None:
        """A read for each run. A LOADC has one, which waits until `c` is ready for all its sums."""
        target, run, purpose = targets.p, runs.p, read.p.purpose
        sums_asked = Signal()
        m.d.comb += [
            read.p.address.eq(target.address + run.first),
            purpose.section.eq(Mux(target.c, Section.SUMS, Section.VALUES)),
            purpose.lines.eq(Mux(target.c, store_lines(self._config, encode=False), run.lines)),
            purpose.pad.eq(target.pad),
            purpose.line.eq(target.line + run.first),
            purpose.last.eq(run.last),
            purpose.fault.eq(run.fault),
            read.valid.eq(runs.valid & (~target.c | self.c.ready & ~sums_asked)),
            runs.ready.eq(transfer(read)),
            targets.ready.eq(transfer(read) & run.last),
        ]
        with m.If(transfer(read) & target.c):
            m.d.sync += sums_asked.eq(1)
        with m.Elif(~self.c.ready):
            m.d.sync += sums_asked.eq(0)

    def _read(self, m: Module, *reads: stream.Interface) -> stream.Interface:
        """Serve the first of these that asks. Return the purposes of the reads that are open."""
        span, opened = self.memory.span, _stream(PURPOSE, "opened")
        request = _stream(READ, "request")
        for number, read in enumerate(reads):
            with (m.Elif if number else m.If)(read.valid):
                m.d.comb += [request.valid.eq(1), request.p.eq(read.p)]
                m.d.comb += read.ready.eq(request.ready)
        chosen = staged(m, "request", request, REQUEST_STAGES)
        needs_memory = chosen.p.purpose.lines.any()
        m.d.comb += [
            span.p.address.eq(chosen.p.address),
            span.p.lines.eq(chosen.p.purpose.lines),
            span.valid.eq(chosen.valid & needs_memory & opened.ready),
            chosen.ready.eq(opened.ready & (span.ready | ~needs_memory)),
            opened.valid.eq(transfer(chosen)),
            opened.p.eq(chosen.p.purpose),
        ]
        return queued(m, "purposes", opened, OPEN_READS)

    def _receive(self, m: Module, purposes: Any, header: Any, bitmaps: stream.Interface) -> None:
        """Hand each line to the one who asked for it, and end each load."""
        line = staged(m, "arrival", wiring.flipped(self.memory.line), ARRIVAL_STAGES)
        purpose, fill = purposes.p, self.fill.line
        done = Signal.like(purpose.lines)
        unread = Signal()
        part = Signal(exact_log2(LINE_BITS // len(self.c.p)))
        m.d.comb += [
            header.p.header.eq(line.p.data),
            header.p.error.eq(line.p.error),
            bitmaps.p.eq(line.p),
            fill.addr.eq(purpose.line + done),
            fill.data.eq(line.p.data),
            self.c.p.eq(select_block(line.p.data, len(self.c.p), part)),
        ]
        with m.If(line.valid & purpose.lines.any()), m.Switch(purpose.section):
            with m.Case(Section.HEADER):
                m.d.comb += [header.valid.eq(1), line.ready.eq(1)]
            with m.Case(Section.BITMAPS):
                m.d.comb += [bitmaps.valid.eq(1), line.ready.eq(bitmaps.ready)]
            with m.Case(Section.VALUES):
                m.d.comb += [fill.en.eq(1 << purpose.pad), line.ready.eq(1)]
                m.d.sync += unread.eq(unread | line.p.error)
            with m.Case(Section.SUMS):
                m.d.comb += [self.c.valid.eq(1), line.ready.eq(part.all())]
                m.d.sync += [part.eq(part + 1), unread.eq(unread | line.p.error)]

        ended = Signal()
        fault = Signal(FAULT)
        m.d.sync += [done.eq(done + transfer(line)), ended.eq(0)]
        with m.If(purposes.valid & (done + transfer(line) == purpose.lines)):
            m.d.comb += purposes.ready.eq(1)
            m.d.sync += [done.eq(0), ended.eq(purpose.last), fault.eq(purpose.fault)]
        with m.If(ended):
            m.d.comb += self.fault.eq(Mux(unread & ~fault.any(), Fault.READ, fault))
            m.d.comb += self.finished.eq(~unread & ~fault.any())
