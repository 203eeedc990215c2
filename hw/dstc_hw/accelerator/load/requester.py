"""The loader's reads: what is asked of memory, and when."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.accelerator.streams import ADDRESS_BITS, BIAS, LINE_SHIFT, LOAD, SPAN, Section
from dstc_hw.accelerator.words import divided_up
from dstc_hw.logic import fill_in, named, transfer
from dstc_hw.pipeline import new_stream, queued
from dstc_model.config import Config
from dstc_model.config.queues import HEADERS_AHEAD, RUNS_AHEAD, SLABS_AHEAD
from dstc_model.isa.memory import LINE_BITS, LINE_BYTES, SLAB_BLOCKS, block_bits

from .load_filter import run_layout

PURPOSE = data.StructLayout({**LOAD.members, "address": LINE_SHIFT, "pitch": LINE_SHIFT, "last": 1})
"""What the next lines from memory are for. A load's `last` purpose may have no lines."""
BLOCK_COUNT = range(SLAB_BLOCKS + 1)
_READ = data.StructLayout({"span": SPAN, "purpose": PURPOSE, "continues": 1})
"""A read that `continues` is a further row of a plain matrix, under the first row's purpose."""


class Requester(wiring.Component):
    """Loads pass three places in order, which ask for a header, for bitmaps and for values.

    Only a LOAD or a LOADIF stops at the first two. Its header comes back as a count of `blocks`.
    Memory answers in order, so one answer that had to wait would hold up all. Nothing is therefore
    read before there is room for what comes of it.
    """

    load: stream.Interface
    blocks: stream.Interface
    run: stream.Interface
    spared: Signal
    claim: stream.Interface
    span: stream.Interface
    purpose: stream.Interface

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "load": In(stream.Signature(LOAD)),
                "blocks": In(stream.Signature(BLOCK_COUNT)),
                "run": In(stream.Signature(run_layout(config))),
                "spared": In(1),
                "claim": Out(stream.Signature(BIAS)),
                "span": Out(stream.Signature(SPAN)),
                "purpose": Out(stream.Signature(PURPOSE)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        header_read, bitmap_read, value_read = (
            new_stream(_READ, f"{name}_read") for name in ("header", "bitmap", "value")
        )
        target = new_stream(LOAD, "target")
        targets = queued(m, "targets", target, SLABS_AHEAD)
        runs = queued(m, "runs", wiring.flipped(self.run), RUNS_AHEAD)
        room = Signal(range(RUNS_AHEAD + 1), init=RUNS_AHEAD)  # among those, less what is promised
        # Bitmaps must reach the load filter in order, so none may pass those of a one-trip load.
        unasked = Signal(range(SLABS_AHEAD + 1))
        entered, left = (
            transfer(each) & each.p.section.matches(Section.WHOLE, Section.PLAIN)
            for each in (target, targets)
        )
        m.d.sync += unasked.eq(unasked + entered - left)

        loads = self._ask_for_header(m, header_read)
        promised = self._ask_for_bitmaps(m, loads, Mux(unasked, 0, room), bitmap_read, target)
        m.d.sync += room.eq(room - promised + self.spared + transfer(runs))
        self._ask_for_values(m, targets, runs, value_read)
        self._read(m, value_read, header_read, bitmap_read)
        return m

    def _ask_for_header(self, m: Module, read: stream.Interface) -> stream.Interface:
        """Return the loads whose header, if they ask for one, is on its way."""
        load, asked = self.load, new_stream(LOAD, "asked")
        asks = load.p.section == Section.HEADER
        m.d.comb += [
            read.p.span.address.eq(load.p.address[LINE_SHIFT:]),
            read.p.span.lines.eq(1),
            read.p.purpose.section.eq(Section.HEADER),
            read.p.purpose.length.eq(1),
            read.valid.eq(load.valid & asks & asked.ready),
            load.ready.eq(asked.ready & (~asks | read.ready)),
            asked.valid.eq(transfer(load)),
            asked.p.eq(load.p),
        ]
        return queued(m, "loads", asked, HEADERS_AHEAD)

    def _ask_for_bitmaps(self, m: Module, loads: Any, room: Any, read: Any, target: Any) -> Signal:
        """Return how many runs a slab may come to, as it is passed on."""
        headers, load = queued(m, "headers", wiring.flipped(self.blocks), HEADERS_AHEAD), loads.p
        blocks = Signal(BLOCK_COUNT)
        measured = Signal()
        promised = Signal(range(SLAB_BLOCKS + 2))
        lines = named(m, divided_up(blocks, LINE_BITS // block_bits(self._config)), "bitmap_lines")
        fill_in(m, read.p.purpose, load, section=Section.BITMAPS, length=lines, last=0)
        m.d.comb += [
            read.p.span.address.eq(load.address[LINE_SHIFT:] + 1),
            read.p.span.lines.eq(lines),
            target.p.eq(load),
            loads.ready.eq(transfer(target)),
        ]
        with m.If(loads.valid & (load.section != Section.HEADER)):
            m.d.comb += target.valid.eq(1)
        with m.Elif(measured):
            m.d.comb += target.p.address.eq(load.address + (1 + lines) * LINE_BYTES)
            m.d.comb += read.valid.eq(target.ready & (room > blocks))
            with m.If(transfer(read)):
                m.d.comb += [target.valid.eq(1), headers.ready.eq(1)]
                m.d.comb += promised.eq(blocks + 1)
                m.d.sync += measured.eq(0)
        with m.Elif(headers.valid):
            m.d.sync += [blocks.eq(headers.p), measured.eq(1)]
        return promised

    def _ask_for_values(self, m: Module, targets: Any, runs: Any, read: Any) -> None:
        """A read for each run of a LOAD, for each row of a plain matrix, and for any other load."""
        load, span, purpose = targets.p, read.p.span, read.p.purpose
        fill_in(m, purpose, load, last=1)
        fill_in(m, self.claim.p, load)
        m.d.comb += [span.address.eq(load.address[LINE_SHIFT:]), span.lines.eq(load.length)]
        m.d.comb += [read.valid.eq(targets.valid), targets.ready.eq(transfer(read))]
        with m.If(targets.valid), m.Switch(load.section):
            with m.Case(Section.HEADER):
                run = runs.p
                m.d.comb += [
                    span.address.eq(load.address[LINE_SHIFT:] + run.first),
                    span.lines.eq(run.lines),
                    purpose.section.eq(Section.VALUES),
                    purpose.length.eq(run.lines),
                    purpose.line.eq(load.line + run.first),
                    purpose.last.eq(run.last),
                    read.valid.eq(runs.valid),
                    runs.ready.eq(read.ready),
                    targets.ready.eq(transfer(read) & run.last),
                ]
            with m.Case(Section.PLAIN):
                self._ask_for_rows(m, targets, read)
            with m.Case(Section.SUMS):
                claimed = Signal()
                m.d.comb += [self.claim.valid.eq(~claimed), read.valid.eq(claimed)]
                m.d.sync += claimed.eq(Mux(claimed, ~read.ready, self.claim.ready))

    def _ask_for_rows(self, m: Module, targets: Any, read: Any) -> None:
        load = targets.p
        row = Signal.like(load.rows)
        next_address = Signal(ADDRESS_BITS, reset_less=True)
        address = named(m, Mux(row, next_address, load.address), "row_address")
        end, last = (
            address[:LINE_SHIFT] + load.length * (self._config.dtype.bits // 8),
            row + 1 == load.rows,
        )
        m.d.comb += [
            read.p.span.address.eq(address[LINE_SHIFT:]),
            read.p.span.lines.eq(divided_up(end, LINE_BYTES)),
            read.p.continues.eq(row.any()),
            targets.ready.eq(read.ready & last),
        ]
        with m.If(read.ready):
            m.d.sync += [row.eq(Mux(last, 0, row + 1)), next_address.eq(address + load.pitch)]

    def _read(self, m: Module, *reads: stream.Interface) -> None:
        """Serve the first of these that asks. So nothing comes between the rows of a matrix."""
        request = new_stream(_READ, "request")
        for number, read in enumerate(reads):
            with (m.Elif if number else m.If)(read.valid):
                m.d.comb += [request.valid.eq(1), request.p.eq(read.p)]
                m.d.comb += read.ready.eq(request.ready)
        chosen = queued(m, "request", request)
        needs_memory, has_place = chosen.p.span.lines.any(), self.purpose.ready | chosen.p.continues
        m.d.comb += [
            self.span.p.eq(chosen.p.span),
            self.span.valid.eq(chosen.valid & needs_memory & has_place),
            chosen.ready.eq(has_place & (self.span.ready | ~needs_memory)),
            self.purpose.valid.eq(transfer(chosen) & ~chosen.p.continues),
            self.purpose.p.eq(chosen.p.purpose),
        ]
