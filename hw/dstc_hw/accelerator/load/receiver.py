"""The loader's answers: each line from memory goes where its purpose says."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.scratchpad import fill_signature
from dstc_hw.accelerator.streams import FAULT, HEADER, READ_LINE, Section
from dstc_hw.accelerator.tile_buffers import SUMS_PORT
from dstc_hw.logic import encode, fill_in, named, select_block, transfer
from dstc_hw.pipeline import Pipeline, new_stream
from dstc_model.config import Config
from dstc_model.config.queues import HEADER_STAGES
from dstc_model.isa.memory import LINE_BITS, SLAB_BLOCKS, block_bits, block_steps
from dstc_model.isa.registers import Fault

from .converter import PlainConverter
from .load_filter import loaded_block_layout
from .requester import PURPOSE, READ_HEADER

ENDING = data.StructLayout({"judged": 1, "fault": FAULT})
"""A load's lines have all come. If `judged`, the load filter's verdict goes before `fault`."""


class Receiver(wiring.Component):
    """Takes a line of values, or a block of bitmaps, a cycle, and a cycle more for each purpose.

    A LOAD's `header` goes back to the requester, and is `known` again when its bitmaps come.
    """

    purpose: stream.Interface
    line: stream.Interface
    header: stream.Interface
    known: stream.Interface
    block: stream.Interface
    values: Any
    sums: stream.Interface
    ending: stream.Interface

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "purpose": In(stream.Signature(PURPOSE)),
                "line": In(stream.Signature(READ_LINE)),
                "header": Out(stream.Signature(READ_HEADER)),
                "known": In(stream.Signature(READ_HEADER)),
                "block": Out(stream.Signature(loaded_block_layout(config))),
                "values": fill_signature(config).members["line"],
                "sums": SUMS_PORT.members["line"],
                "ending": Out(stream.Signature(ENDING)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, purpose, line = Module(), self.purpose.p, self.line
        m.submodules.converter = converter = PlainConverter(self._config)
        taken = Signal.like(purpose.length)
        written = Signal.like(purpose.length)
        unread = Signal()
        cut_short = Signal()
        exhausted = named(m, taken == purpose.length, "exhausted")
        with m.If(transfer(line)):
            m.d.sync += [taken.eq(taken + 1), unread.eq(unread | line.p.error)]

        fill_in(m, self.header.p, line.p, header=line.p.data)
        fill_in(m, self.sums.p, purpose, data=line.p.data)
        m.d.comb += [converter.load.p.eq(purpose), converter.line.p.eq(line.p.data)]
        m.d.comb += [self.values.addr.eq(purpose.line + written), self.values.data.eq(line.p.data)]
        slab = new_stream(READ_HEADER, "slab")
        m.d.comb += slab.p.eq(Mux(purpose.section == Section.WHOLE, self.header.p, self.known.p))
        count, ends_line = self._find_blocks(m, slab, exhausted, unread)
        lacks_values = written * (LINE_BITS // self._config.dtype.bits) < count

        def pass_on(sink: stream.Interface) -> None:
            m.d.comb += [sink.valid.eq(line.valid), line.ready.eq(sink.ready)]

        def write_values(wanted: Any) -> None:
            m.d.comb += line.ready.eq(1)
            with m.If(line.valid & wanted):
                m.d.comb += self.values.en.eq(1 << purpose.pad)
                m.d.sync += written.eq(written + 1)

        def end(fault: Any = Fault.NONE) -> None:
            m.d.comb += [self.purpose.ready.eq(1), self.ending.valid.eq(purpose.last)]
            m.d.comb += self.ending.p.fault.eq(Mux(unread, Fault.READ, fault))
            m.d.sync += [taken.eq(0), written.eq(0), unread.eq(0), cut_short.eq(0)]
            m.next = "begin"

        m.d.comb += self.ending.p.judged.eq(purpose.section != Section.SUMS)
        with m.FSM():
            # The converter writes late, so only another plain load may follow it closely.
            free = ~converter.busy | (purpose.section == Section.PLAIN)
            with m.State("begin"), m.If(self.purpose.valid & self.ending.ready & free):
                with m.If(purpose.section == Section.BITMAPS):
                    m.d.comb += [slab.valid.eq(1), self.known.ready.eq(1)]
                    m.next = "blocks"
                with m.Elif(purpose.section == Section.PLAIN):
                    m.d.comb += converter.load.valid.eq(1)
                    pass_on(converter.line)
                    with m.If(converter.load.ready):
                        m.next = "converted"
                with m.Elif(exhausted):
                    end()
                with m.Elif(purpose.section == Section.HEADER):
                    pass_on(self.header)
                with m.Elif(purpose.section == Section.SUMS):
                    pass_on(self.sums)
                with m.Elif(purpose.section == Section.VALUES):
                    write_values(1)
                with m.Elif(line.valid):
                    pass_on(slab)
                    m.next = "blocks"
            with m.State("blocks"), m.If(transfer(self.block)):
                m.d.comb += line.ready.eq(ends_line & ~exhausted)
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

    def _find_blocks(
        self, m: Module, slab: stream.Interface, exhausted: Value, unread: Value
    ) -> tuple[Value, Value]:
        """Give each stored block, with any bitmaps if the lines have run out.

        Return the slab's count, and whether the block on offer is the last of its line.
        """
        config, line, purpose = self._config, self.line, self.purpose.p
        count = Signal(HEADER["count"].shape, reset_less=True)
        rank = Signal(range(SLAB_BLOCKS))
        with m.If(slab.valid):
            m.d.sync += [count.eq(slab.p.header.count), rank.eq(0)]
        with m.Elif(transfer(self.block)):
            m.d.sync += rank.eq(rank + 1)

        p = Pipeline(m, slab)
        p.forget("header")
        block, last = p.for_each(slab.p.header.blocks)
        p.register(block=encode(block), found=block.any(), last=last)
        p.check_stages(HEADER_STAGES)
        there = named(m, ~p.found | exhausted | line.valid, "there")
        m.d.comb += self.block.valid.eq(p.end(there & self.block.ready) & there)
        fill_in(
            m,
            self.block.p,
            purpose,
            block=p.block,
            found=p.found,
            last=p.last,
            bitmaps=select_block(line.p.data, block_bits(config), rank),
            marks=select_block(
                line.p.data[: SLAB_BLOCKS * block_steps(config)], block_steps(config), rank
            ),
            count=count,
            header_error=p.error,
            bitmap_error=unread | p.found & ~exhausted & line.p.error,
        )
        line_is_used = (
            ~purpose.diagonal.any() & rank[: exact_log2(LINE_BITS // block_bits(config))].all()
        )
        return count, p.found & (p.last | line_is_used)
