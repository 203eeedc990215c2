"""LOADPLAIN and LOADVECTOR: from plain operands to a slab's blocks and lines of values."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.scratchpad import fill_signature, value_places
from dstc_hw.accelerator.segment_packer import SegmentPacker
from dstc_hw.accelerator.streams import LINE_SHIFT, SLAB_FIELDS, segments_port
from dstc_hw.accelerator.words import nonzeros, packed, packing_moves, popcount, split, turned
from dstc_hw.logic import encode, fill_in, named, select, select_block, transfer
from dstc_hw.pipeline import Pipeline, new_stream, queued
from dstc_model.config import Config
from dstc_model.config.queues import CONVERTER_STAGES
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import LINE_BITS, SLAB_BLOCKS, block_steps

from .load_filter import loaded_block_layout
from .requester import PURPOSE


class PlainConverter(wiring.Component):
    """Works on a *word* a cycle: as many elements of a row, or pieces of a vector, as a block has.

    A load takes a cycle to begin, and a row one more if it does not start with a word of its line.
    A segment before the row's start takes a cycle too.
    `load` is taken with its last word, and the converter is `busy` until all has been given out.
    """

    load: stream.Interface
    rows: Any
    block: stream.Interface
    values: Any
    busy: Signal

    def __init__(self, config: Config) -> None:
        self._config, self._lanes = config, block_steps(config)
        super().__init__(
            {
                "load": In(stream.Signature(PURPOSE)),
                "rows": In(segments_port(config)),
                "block": Out(stream.Signature(loaded_block_layout(config))),
                "values": fill_signature(config).members["segment"],
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, dtype = Module(), self._config.dtype
        p = self._cut_into_words(m)
        operands, used = self._copy(m, p)
        occupied = [p.valid]
        p.register(operands=Cat(operands), keep=nonzeros(dtype, operands) & used, used=used)
        occupied.append(p.valid)
        p.register(
            moves=packing_moves(m, p.keep), kept=popcount(m, p.keep), used=popcount(m, p.used)
        )
        occupied.append(p.valid)
        self._gather(m, p)
        p.check_stages(CONVERTER_STAGES)
        occupied += p.valid, self._give(m, p)
        m.d.comb += self.busy.eq(Cat(*occupied, self.values.en).any())
        return m

    def _cut_into_words(self, m: Module) -> Pipeline:
        """Each word of a row is the end of one word of a line, and the start of the next."""
        load, lanes, bits = self.load.p, self._lanes, self._config.dtype.bits
        segment = self.rows.segment
        in_segment = exact_log2(len(segment.p.data) // bits // lanes)  # the low bits of `place`
        active = Signal()
        row = Signal(range(self._config.tile))
        next_offset = Signal(LINE_SHIFT)
        skip = Signal(range(lanes))
        priming = Signal()
        place = Signal(range(LINE_BITS // bits // lanes))  # of the next word in the line
        unread = Signal(signed(len(load.length) + 1))  # elements from there to the row's end
        number = Signal(range(self._config.tile // lanes))  # of the next word in the row
        left = Signal.like(load.length)  # elements from there on

        def begin_row(offset: Value) -> None:
            element = offset[exact_log2(bits // 8) :]
            m.d.sync += [
                Cat(skip, place).eq(element),
                priming.eq(element[: len(skip)].any()),
                unread.eq(element[: len(skip)] + load.length),
                number.eq(0),
                left.eq(load.length),
                next_offset.eq(offset + load.pitch),
            ]

        words = new_stream(0, "words")
        word = named(m, select_block(segment.p.data, lanes * bits, place), "word")
        earlier = Signal.like(word, reset_less=True)
        ends_row, last_row = ~priming & (left <= lanes), row + 1 == load.rows
        reads = named(m, active & (unread > 0), "reads")
        early = named(m, segment.p.number != place[in_segment:], "early")
        m.d.comb += words.valid.eq(Mux(reads, segment.valid & ~early, active))
        m.d.comb += self.rows.rest_is_padding.eq(~early & (unread <= lanes))
        used_up = self.rows.rest_is_padding | place[:in_segment].all()
        m.d.comb += segment.ready.eq(reads & (early | words.ready & used_up))
        with m.If(transfer(words)):
            m.d.sync += [earlier.eq(word), place.eq(place + 1), unread.eq(unread - lanes)]
            m.d.sync += priming.eq(0)
            with m.If(ends_row):
                begin_row(next_offset)
                m.d.sync += [row.eq(row + 1), active.eq(~last_row)]
                m.d.comb += self.load.ready.eq(last_row)
            with m.Elif(~priming):
                m.d.sync += [number.eq(number + 1), left.eq(left - lanes)]
        with m.Elif(self.load.valid & ~active):
            begin_row(load.address)
            m.d.sync += [row.eq(0), active.eq(1)]

        p = Pipeline(m, words)
        p.only_if(~priming)
        shift = (skip - 1)[: len(skip)].shift_left(exact_log2(bits))
        p.let(
            **{name: load[name] for name in SLAB_FIELDS},
            operands=(Cat(earlier[bits:], word) >> shift)[: len(word)],
            elements=Mux(left < lanes, left[: len(skip)], lanes),
            position=Cat(number, row[: len(skip)]),
            ends_block=load.diagonal.any() | ends_row & (last_row | row[: len(skip)].all()),
            last=ends_row & last_row,
        )
        return p

    def _copy(self, m: Module, p: Pipeline) -> tuple[list[Value], Value]:
        """A word of a vector becomes a word for each part. Return it, and its used lanes."""
        lanes = self._lanes
        copies = named(m, Mux(p.diagonal, p.diagonal - 1, 0)[:2], "copies")
        pieces = named(m, p.elements << copies, "pieces")
        turns = Cat(pieces > n * lanes for n in range(lanes))
        turn, last = p.for_each(turns, copies=copies, pieces=pieces)
        p.let(last=p.last & last)
        number = named(m, encode(turn), "turn")
        steps = [Cat(Const(lane, len(number)), number) for lane in range(lanes)]
        first = named(m, steps[0] >> p.copies, "first_operand")
        copied = _repeated(m, split(p.operands, self._config.dtype.bits), first, p.copies)
        return copied, named(m, Cat(step < p.pieces for step in steps), "used")

    def _gather(self, m: Module, p: Pipeline) -> None:
        """Add the stage that holds a word's non-zeros, with all that its block has so far."""
        config, lanes, per_line = self._config, self._lanes, LINE_BITS // self._config.dtype.bits
        new_load = Signal(init=1)
        new_block = Signal(init=1)
        block = Signal(range(SLAB_BLOCKS), reset_less=True)
        count = Signal(range(max(config.tile**2, SLAB_BLOCKS * lanes) + 1), reset_less=True)
        following = Signal(range(value_places(config, Pad.B)), reset_less=True)
        bitmaps = [Signal(lanes, name="bitmap", reset_less=True) for _ in range(config.tile)]
        address = named(m, Mux(new_load, p.line * per_line, following)[: len(following)], "address")
        keep, kept, used, position, last, ends_block = (
            p.keep,
            p.kept,
            p.used,
            p.position,
            p.last,
            p.ends_block,
        )
        enters = p.register(operands=packed(m, p.operands, keep, p.moves), address=address)
        with m.If(enters):
            m.d.sync += [
                new_load.eq(last),
                new_block.eq(ends_block),
                block.eq(Mux(new_load, 0, block + new_block)),
                count.eq(Mux(new_load, 0, count) + used),
                following.eq(address + kept),
            ]
        for n, bitmap in enumerate(bitmaps):
            with m.If(enters & new_block & (position != n)):
                m.d.sync += bitmap.eq(0)
            with m.Elif(enters & (position == n)):
                m.d.sync += bitmap.eq(keep)
        p.let(block=block, count=count, bitmaps=Cat(bitmaps), marks=p.keep)

    def _give(self, m: Module, p: Pipeline) -> Value:
        """Return whether values wait for the packer."""
        bits = self._config.dtype.bits
        packer = SegmentPacker(self._config, len(p.operands), bits, len(p.address), len(p.pad))
        m.submodules.packer = packer
        run, block = new_stream(packer.i.p.shape(), "run"), self.block
        wiring.connect(m, queued(m, "skid", run), packer.i)
        placed = turned(m, p.operands, p.address[: exact_log2(self._lanes)], bits)
        fill_in(m, run.p, p, bits=placed, length=p.kept, flush=p.last, pads=0, tag=p.pad, more=0)
        fill_in(m, block.p, p, found=1, header_error=0, bitmap_error=0)
        free = block.ready | ~p.ends_block
        valid = p.end(free & run.ready)
        m.d.comb += [
            run.valid.eq(valid & free),
            block.valid.eq(valid & p.ends_block & run.ready),
            packer.o.ready.eq(1),
            self.values.en.eq(packer.o.valid << packer.o.p.tag),
            self.values.addr.eq(packer.o.p.address),
            self.values.data.eq(packer.o.p.data),
        ]
        return packer.i.valid


def _repeated(
    m: Module, operands: list[Value], first: Value, copies: Value, level: int = 0
) -> list[Value]:
    """The operands from `first` on, each 2**copies times, as a list of the same length.

    For example, abcdefgh from 4 on with 1 copy is eeffgghh. With any copies, the operands that
    are used all lie in one half, which is chosen first.
    """
    if not (half := len(operands) // 2):
        return operands
    pairs = zip(operands[:half], operands[half:], strict=True)
    chosen: list[Value] = [
        named(m, select(pair, first[exact_log2(half)]), "half") for pair in pairs
    ]
    inner = _repeated(m, chosen, first, copies, level + 1)
    return [
        named(m, Mux(copies > level, inner[n // 2], own), "operand")
        for n, own in enumerate(operands)
    ]
