"""The loader's answers: each segment from memory goes where its purpose says."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.scratchpad import fill_signature
from dstc_hw.accelerator.streams import FAULT, HEADER, Section, read_port
from dstc_hw.accelerator.tile_buffers import sums_port
from dstc_hw.accelerator.words import popcount
from dstc_hw.logic import encode, fill_in, named, select_block, transfer
from dstc_hw.pipeline import Pipeline, new_stream, queued
from dstc_model.config import Config
from dstc_model.config.queues import HEADER_STAGES, HEADERS_AHEAD, SLABS_AHEAD
from dstc_model.isa.instructions import MAX_LOAD_LINES
from dstc_model.isa.memory import SLAB_BLOCKS, block_bits, block_steps
from dstc_model.isa.registers import Fault
from dstc_model.isa.widths import line_segments, segment_operands

from .converter import PlainConverter
from .load_filter import count_shape, loaded_block_layout
from .padding import PaddingFilter
from .requester import BLOCK_COUNT, PURPOSE

ENDING = data.StructLayout({"judged": 1, "fault": FAULT})
"""A load's lines have all come. If `judged`, the load filter's verdict goes before `fault`."""


class Receiver(wiring.Component):
    """Takes a segment of values, or a block of bitmaps, a cycle, and a cycle more for each purpose.

    A LOAD's header is kept until its bitmaps come, and the requester is told how many `blocks`.
    """

    purpose: stream.Interface
    segment: stream.Interface
    blocks: stream.Interface
    block: stream.Interface
    values: Any
    sums: Any
    ending: stream.Interface

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "purpose": In(stream.Signature(PURPOSE)),
                "segment": read_port(config).members["segment"],
                "blocks": Out(stream.Signature(BLOCK_COUNT)),
                "block": Out(stream.Signature(loaded_block_layout(config))),
                "values": fill_signature(config).members["segment"],
                "sums": sums_port(config).members["fill"],
                "ending": Out(stream.Signature(ENDING)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, config, purpose = Module(), self._config, self.purpose.p
        m.submodules.converter = converter = PlainConverter(config)
        m.submodules.padding = padding = PaddingFilter(config)
        wiring.connect(m, wiring.flipped(self.segment), padding.i)
        segment, rest_is_padding = padding.o.segment, padding.o.rest_is_padding
        taken = Signal.like(purpose.length)  # lines
        written = Signal(range(MAX_LOAD_LINES * line_segments(config) + 1))  # segments
        unread = Signal()  # memory has failed this purpose
        unreported = Signal()  # it has failed padding or a run of values, which have no ending
        cut_short = Signal()
        exhausted = named(m, taken == purpose.length, "exhausted")
        with m.If(transfer(segment)):
            m.d.sync += taken.eq(taken + (rest_is_padding | segment.p.number.all()))
            m.d.sync += unread.eq(unread | segment.p.error)
        with m.If(padding.failed | unread & (purpose.section == Section.VALUES)):
            m.d.sync += unreported.eq(1)

        header = self._header(m, segment.p)
        known = queued(m, "known", header, HEADERS_AHEAD + SLABS_AHEAD)  # so it always has room
        m.d.comb += [
            self.blocks.p.eq(popcount(m, header.p.blocks)),
            header.valid.eq(transfer(self.blocks)),
        ]
        fill_in(m, self.sums.segment.p, segment.p, rows=purpose.rows, form=purpose.form)
        m.d.comb += [converter.load.p.eq(purpose), converter.rows.segment.p.eq(segment.p)]
        m.d.comb += self.values.addr.eq(purpose.line * line_segments(config) + written)
        m.d.comb += self.values.data.eq(segment.p.data)
        slab = new_stream(header.p.shape(), "slab")
        m.d.comb += slab.p.eq(Mux(purpose.section == Section.WHOLE, header.p, known.p))
        count, used_up = self._find_blocks(m, segment, slab, exhausted, unread)
        lacks_values = written * segment_operands(config) < count

        def pass_on(sink: stream.Interface, ends_line: Any) -> None:
            m.d.comb += [sink.valid.eq(segment.valid), segment.ready.eq(sink.ready)]
            m.d.comb += rest_is_padding.eq(ends_line)

        def write_values(wanted: Any) -> None:
            m.d.comb += segment.ready.eq(1)
            with m.If(segment.valid & wanted):
                m.d.comb += self.values.en.eq(1 << purpose.pad)
                m.d.sync += written.eq(written + 1)

        def end(fault: Any = Fault.NONE) -> None:
            """A load ends only after its padding, which memory might yet fail."""
            with m.If(~(purpose.last & padding.busy)):
                m.d.comb += [self.purpose.ready.eq(1), self.ending.valid.eq(purpose.last)]
                m.d.comb += self.ending.p.fault.eq(Mux(unread | unreported, Fault.READ, fault))
                m.d.sync += [taken.eq(0), written.eq(0), unread.eq(0), cut_short.eq(0)]
                m.next = "begin"

        m.d.comb += self.ending.p.judged.eq(purpose.section != Section.SUMS)
        with m.FSM():
            # The converter writes late, so only another plain load may follow it closely.
            free = ~converter.busy | (purpose.section == Section.PLAIN)
            with m.State("begin"), m.If(self.purpose.valid & self.ending.ready & free):
                with m.If(purpose.section == Section.BITMAPS):
                    m.d.comb += [slab.valid.eq(1), known.ready.eq(1)]
                    m.next = "blocks"
                with m.Elif(purpose.section == Section.PLAIN):
                    m.d.comb += converter.load.valid.eq(1)
                    pass_on(converter.rows.segment, converter.rows.rest_is_padding)
                    with m.If(converter.load.ready):
                        m.next = "converted"
                with m.Elif(exhausted):
                    end()
                with m.Elif(purpose.section == Section.HEADER):
                    pass_on(self.blocks, 1)
                with m.Elif(purpose.section == Section.SUMS):
                    pass_on(self.sums.segment, self.sums.rest_is_padding)
                with m.Elif(purpose.section == Section.VALUES):
                    write_values(1)
                with m.Elif(segment.valid):
                    m.d.comb += [slab.valid.eq(1), segment.ready.eq(1), rest_is_padding.eq(1)]
                    m.next = "blocks"
            with m.State("blocks"), m.If(transfer(self.block)):
                m.d.comb += segment.ready.eq(used_up & ~exhausted)
                m.d.comb += rest_is_padding.eq(self.block.p.last)
                m.d.sync += cut_short.eq(self.block.p.found & exhausted)
                with m.If(self.block.p.last & (purpose.section == Section.WHOLE)):
                    m.next = "values"
                with m.Elif(self.block.p.last):
                    end()
            with m.State("values"):
                with m.If(exhausted):
                    end(Mux(cut_short | lacks_values, Fault.BITMAP, Fault.NONE))
                    m.d.comb += self.ending.p.judged.eq(~unread)
                with m.Else():
                    write_values(lacks_values)
            with m.State("converted"):
                end()

        m.d.comb += converter.block.ready.eq(self.block.ready)
        with m.If(converter.busy):
            m.d.comb += [
                self.block.valid.eq(converter.block.valid),
                self.block.p.eq(converter.block.p),
            ]
            for name in "en", "addr", "data":
                m.d.comb += getattr(self.values, name).eq(getattr(converter.values, name))
        return m

    def _header(self, m: Module, segment: Any) -> stream.Interface:
        """A segment, read as a header. A count that no scratchpad holds becomes another such."""
        shape, given = count_shape(self._config), data.View(HEADER, segment.data[: HEADER.size])
        layout = data.StructLayout({"blocks": SLAB_BLOCKS, "count": shape, "error": 1})
        header, low = new_stream(layout, "header"), shape.width - 1
        count = Cat(given.count[:low], given.count[low:].any())
        fill_in(m, header.p, given, count=count, error=segment.error)
        return header

    def _find_blocks(
        self, m: Module, segment: Any, slab: stream.Interface, exhausted: Value, unread: Value
    ) -> tuple[Value, Value]:
        """Give each stored block, with any bitmaps if the lines have run out.

        The last slab's blocks have all left before a `slab` is offered, so it is taken at once.
        Return the slab's count, and whether the block on offer is the last of its segment.
        """
        config, purpose, given = self._config, self.purpose.p, segment.p.data
        count = Signal(count_shape(config), reset_less=True)
        rank = Signal(range(SLAB_BLOCKS))
        with m.If(slab.valid):
            m.d.sync += [count.eq(slab.p.count), rank.eq(0)]
        with m.Elif(transfer(self.block)):
            m.d.sync += rank.eq(rank + 1)

        p = Pipeline(m, slab)
        p.forget("blocks", "count")
        block, last = p.for_each(slab.p.blocks)
        p.register(block=encode(block), found=block.any(), last=last)
        p.check_stages(HEADER_STAGES)
        there = named(m, ~p.found | exhausted | segment.valid, "there")
        m.d.comb += self.block.valid.eq(p.end(there & self.block.ready) & there)
        steps = block_steps(config)
        fill_in(
            m,
            self.block.p,
            purpose,
            block=p.block,
            found=p.found,
            last=p.last,
            bitmaps=select_block(given, block_bits(config), rank),
            marks=select_block(given[: SLAB_BLOCKS * steps], steps, rank),
            count=count,
            header_error=p.error,
            bitmap_error=unread | p.found & ~exhausted & segment.p.error,
        )
        ends = (
            rank[: exact_log2(len(given) // bits)].all() for bits in (steps, block_bits(config))
        )
        return count, p.found & (p.last | Mux(purpose.diagonal, *ends))
