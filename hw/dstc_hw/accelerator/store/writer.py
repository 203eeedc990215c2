"""From finished values to lines of memory, as a plain matrix or as a slab."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.segment_packer import SegmentPacker
from dstc_hw.accelerator.streams import (
    ADDRESS_BITS,
    HEADER,
    STORE_BYTES_BITS,
    WRITE,
    segment_shift,
    written_layout,
)
from dstc_hw.accelerator.words import (
    divided_up,
    nonzeros,
    packed,
    packing_moves,
    popcount,
    split,
    spread,
    total,
    turned,
)
from dstc_hw.logic import below, encode, fill_in, named, select_block
from dstc_hw.pipeline import Pipeline, StreamBlock
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.config.queues import WRITER_STAGES
from dstc_model.isa.memory import LINE_BITS, LINE_BYTES, block_bits, block_steps
from dstc_model.isa.widths import line_segments, store_lanes, writer_bits

from .finishing import finished_layout, is_final

_TAG = data.StructLayout({"slab": 1, "last": 1})


class Writer(StreamBlock):
    """Takes a group a cycle. A slab's values leave at once, and its header and bitmaps after them.

    `store` must be there three cycles before its first group, and stay until `done`.
    """

    store: Any
    done: Signal

    def __init__(self, config: Config) -> None:
        self._config, self._width, self._lanes = config, writer_bits(config), store_lanes(config)
        self._bitmap_word = min(block_bits(config), self._width)
        ports = {"store": In(WRITE), "done": Out(1)}
        super().__init__(finished_layout(config), written_layout(config), **ports)

    def elaborate(self, platform: object) -> Module:
        m, config, store = Module(), self._config, self.store
        p = Pipeline(m, self.i)
        keep = named(
            m, p.used & Mux(store.slab, nonzeros(config.dtype, p.elements), p.used), "keep"
        )
        blocks = self._stored_blocks(m, p, keep)
        p.only_if(~p.survey)
        trailer = Cat(1, spread(blocks, block_bits(config) // self._bitmap_word))
        turn, last = p.for_each(
            Cat(1, Mux(store.slab & is_final(p), trailer, 0)),
            keep=keep,
            moves=packing_moves(m, keep),
            kept=popcount(m, keep),
        )
        p.let(is_values=turn[0], is_header=turn[1], word=encode(turn[2:]), last=is_final(p) & last)
        self._place(m, p, blocks)
        self._pack(m, p)
        p.check_stages(WRITER_STAGES)
        return m

    def _stored_blocks(self, m: Module, p: Pipeline, keep: Value) -> Value:
        """The blocks of the rows in use; of a compact slab, those that the survey found."""
        config, store = self._config, self.store
        found = Signal(config.tile // block_steps(config))
        with m.If(self.done):
            m.d.sync += found.eq(0)
        with m.Elif(p.valid & p.survey):
            block = p.group[exact_log2(block_bits(config) // self._lanes) :]
            m.d.sync += found.eq(found | keep.any() << block)
        in_use = below(divided_up(store.rows, block_steps(config)), len(found))
        return named(m, Mux(store.compact, found, in_use), "blocks")

    def _trailer(self, m: Module, p: Pipeline, blocks: Value, moves: Value) -> Value:
        """Gather a slab's count and bitmaps. Return its header, or a word of the bitmaps."""
        config = self._config
        count = Signal(range(config.tile**2 + 1))
        bitmaps = [Signal(config.tile, name="bitmap") for _ in range(config.tile)]
        so_far = Signal(config.tile)  # of the row that is coming
        across = exact_log2(config.tile // self._lanes)
        here = spread((1 << p.group[:across])[: 1 << across], self._lanes)
        row = named(m, so_far | here & p.keep.replicate(1 << across), "row")
        with m.If(self.done):
            m.d.sync += [count.eq(0), *(each.eq(0) for each in bitmaps)]
        with m.Elif(moves & p.is_values):
            m.d.sync += count.eq(count + p.kept)
            for number, bitmap in enumerate(bitmaps):
                with m.If(p.group[across:] == number):
                    m.d.sync += bitmap.eq(row)
        with m.If(moves):
            m.d.sync += so_far.eq(Mux(p.ends_row, 0, row))
        header = blocks | count.shift_left(HEADER["count"].offset)
        word = named(m, select_block(Cat(bitmaps), self._bitmap_word, p.word), "bitmap_word")
        return Mux(p.is_header, header, word.replicate(self._width // len(word)))

    def _place(self, m: Module, p: Pipeline, blocks: Value) -> None:
        """Add the stage that holds a run of bytes, with its address."""
        store, bits = self.store, self._config.dtype.bits
        moves = Signal()
        values = split(packed(m, Cat(each[:bits] for each in p.elements), p.keep, p.moves), bits)
        elements = Cat(Cat(low, each[bits:]) for low, each in zip(values, p.elements, strict=True))
        trailer = Mux(p.is_header, HEADER.size // 8, self._bitmap_word // 8)
        length = named(m, Mux(p.is_values, self._bytes(p.kept), trailer), "length")
        address, final, joined = self._addresses(m, p, blocks, length, moves)
        ends_values = p.is_values & p.ends_row & (p.last_row | ~joined)
        tag = Cat(store.slab, Mux(store.slab, p.last, p.last_row | joined))
        last = p.last
        m.d.comb += moves.eq(
            p.register(
                bits=Mux(p.is_values, elements, self._trailer(m, p, blocks, moves)),
                address=address,
                length=length,
                flush=ends_values | p.is_header | p.last,
                rounded=store.rounded,
                tag=tag,
                final=final,
            )
        )
        m.d.comb += self.done.eq(moves & last)

    def _bytes(self, count: Value) -> Value:
        return Mux(
            self.store.rounded, count * (self._config.dtype.bits // 8), count * (SUM_BITS // 8)
        )

    def _addresses(
        self, m: Module, p: Pipeline, blocks: Value, length: Value, moves: Value
    ) -> tuple[Value, Value, Value]:
        """Return a run's address, the segment where its row ends, and whether rows are joined."""
        store, blocks_a_line = self.store, LINE_BITS // block_bits(self._config)
        begun = Signal()
        joined = Signal()
        address = Signal(ADDRESS_BITS, reset_less=True)
        next_row = Signal(ADDRESS_BITS, reset_less=True)
        row_bytes = Signal(STORE_BYTES_BITS, reset_less=True)
        final_byte = Signal.like(row_bytes, reset_less=True)
        m.d.sync += [
            joined.eq(store.slab | (store.pitch == self._bytes(store.columns))),
            row_bytes.eq(self._bytes(Mux(joined, store.rows, 1) * store.columns)),
        ]
        with m.If(moves):
            m.d.sync += [begun.eq(~p.last), address.eq(address + length)]
            with m.If(p.is_header):
                m.d.sync += address.eq(address + LINE_BYTES)
            with m.Elif(p.is_values & is_final(p)):
                m.d.sync += address.eq(store.address)
            with m.Elif(p.ends_row & ~joined):
                m.d.sync += [address.eq(next_row), next_row.eq(next_row + store.pitch)]
                m.d.sync += final_byte.eq(final_byte + store.pitch)
        with m.Elif(~begun):
            before_values = 1 + divided_up(total(iter(blocks)), blocks_a_line)
            m.d.sync += [
                address.eq(store.address + Mux(store.slab, before_values * LINE_BYTES, 0)),
                next_row.eq(store.address + store.pitch),
                final_byte.eq(store.address + row_bytes - 1),
            ]
        return address, final_byte[segment_shift(self._config) :], joined

    def _pack(self, m: Module, p: Pipeline) -> None:
        """Turn each element to the lane of its address."""
        config, lanes, bits = self._config, self._lanes, self._config.dtype.bits
        packer = SegmentPacker(config, self._width, 8, ADDRESS_BITS, _TAG, len(self.o.p.more))
        m.submodules.packer = packer
        lane = Mux(p.rounded, *(p.address[exact_log2(size // 8) :] for size in (bits, SUM_BITS)))
        sums = turned(m, p.bits[: lanes * SUM_BITS], lane[: exact_log2(lanes)], SUM_BITS)
        operands = Cat(each[:bits] for each in split(sums, SUM_BITS))
        values = Mux(p.rounded, *(x.replicate(self._width // len(x)) for x in (operands, sums)))
        more, pads = p.final - p.address[segment_shift(config) :], data.View(_TAG, p.tag).slab
        p.skid_into(packer.i, bits=Mux(p.is_values, values, p.bits), more=more, pads=pads)

        segment, tag = packer.o.p, packer.o.p.tag
        # A slab's length is not known ahead, but its lines are whole.
        more = Mux(tag.slab, ~segment.address[: exact_log2(line_segments(config))], segment.more)
        strobes = Mux(tag.slab, Const(-1), segment.filled)
        fill_in(m, self.o.p, segment, more=more, last=tag.last & (more == 0), strobes=strobes)
        m.d.comb += [self.o.valid.eq(packer.o.valid), packer.o.ready.eq(self.o.ready)]
