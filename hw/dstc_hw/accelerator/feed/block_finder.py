"""The walk over the upper level of the bitmaps."""

from typing import Any

from amaranth import Const, Module, Mux, Value
from amaranth.utils import ceil_log2, exact_log2

from dstc_hw.accelerator.scratchpad import look_port, value_places
from dstc_hw.accelerator.streams import product_layout
from dstc_hw.accelerator.words import popcount, split, total, turned
from dstc_hw.logic import below, encode, named, select, union
from dstc_hw.pipeline import Pipeline, StreamBlock
from dstc_model.config import Config
from dstc_model.config.queues import walker_stages
from dstc_model.isa.instructions import Pad

from .shared import A0, A1, B, block_layout

COUNTED_AT_ONCE = 16
"""Bits whose population count fits in the cycle that masks them."""


class BlockFinder(StreamBlock):
    """Gives the bitmaps of each block that both sides of a product have, a block a cycle.

    A product with no such block gives one that is not `stored`. Lists have an entry for each
    scratchpad.
    """

    slots: Any
    rows: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        slots, rows = look_port(config, "slot"), look_port(config, "row")
        super().__init__(product_layout(config), block_layout(config), slots=slots, rows=rows)

    def elaborate(self, platform: object) -> Module:
        m, stages = Module(), walker_stages(self._config.pack)
        p = Pipeline(m, self.i)
        p.let(wanted=_wanted(m, p.mask, p.shift))
        slots = p.read(self.slots, p.slots)
        used = [*(named(m, each.any(), "used") for each in p.wanted), Const(1)]
        of_a = union(Mux(used[pad], slots[pad].blocks, 0) for pad in (A0, A1))
        block, last = p.for_each(
            of_a & (slots[B].blocks >> p.skip),
            used=used,
            blocks=[slot.blocks for slot in slots],
            first_rows=[slot.row for slot in slots],
        )
        p.check_stages(stages.list_blocks)
        p.register(block=encode(block), found=block.any(), final=last)

        numbers = [p.block, p.block, named(m, p.block + p.skip, "b_block")[: len(p.block)]]
        pairs = list(zip(p.blocks, numbers, strict=True))
        p.forget("blocks", "slots")
        earlier, stored = zip(*(_find(m, own, number) for own, number in pairs), strict=True)
        p.register(
            earlier=list(earlier), stored=[p.found & p.used[pad] & stored[pad] for pad in Pad]
        )
        rows = p.read(self.rows, [total([p.first_rows[pad], *p.earlier[pad]]) for pad in Pad])
        p.skid_into(
            self.o,
            wanted=[Mux(p.stored[pad], p.wanted[pad], 0) for pad in (A0, A1)],
            bitmaps=[row.bitmaps for row in rows],
            value=[rows[pad].value[: ceil_log2(value_places(self._config, pad))] for pad in Pad],
        )
        p.check_stages(stages.read_bitmaps)
        return m


def _wanted(m: Module, mask: Value, shift: Value) -> list[Value]:
    """The mask of a window that starts at `shift`, as it lies over A0 and over A1."""
    start, first = shift[:-1], shift[-1]
    in_a1 = named(m, below(start, len(mask)) ^ first.replicate(len(mask)), "in_a1")
    mask = turned(m, mask, start, 1)
    return [mask & ~in_a1, mask & in_a1]


def _find(m: Module, blocks: Value, number: Value) -> tuple[list[Value], Value]:
    """Terms that add up to the count of `blocks` before this one, and whether it is among them."""
    bit, part = number[: exact_log2(COUNTED_AT_ONCE)], number[exact_log2(COUNTED_AT_ONCE) :]
    parts = split(blocks, COUNTED_AT_ONCE)
    own = named(m, select(parts, part), "own_part")
    whole = [Mux(part > n, popcount(m, each), 0) for n, each in enumerate(parts[:-1])]
    return [*whole, popcount(m, own & below(bit, len(own)))], select(iter(own), bit)
