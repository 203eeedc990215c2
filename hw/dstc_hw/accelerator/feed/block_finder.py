"""The walk over the upper level of the bitmaps."""

from typing import Any

from amaranth import Cat, Const, Module, Mux
from amaranth.utils import ceil_log2

from dstc_hw.accelerator.scratchpad import look_port, value_places
from dstc_hw.accelerator.streams import product_layout
from dstc_hw.accelerator.words import popcount, split, total
from dstc_hw.logic import below, encode, named
from dstc_hw.pipeline import Pipeline, StreamBlock
from dstc_model.config import Config
from dstc_model.config.queues import walker_stages
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import SLAB_BLOCKS

from .shared import A0, A1, B, block_layout

COUNTED_AT_ONCE = 16
"""Bits whose population count fits in the cycle that masks them."""


class BlockFinder(StreamBlock):
    """Gives the bitmaps of each block that both sides of a product have, a block a cycle.

    A product with no such block gives one empty block. Lists have an entry for each scratchpad.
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
        tile = self._config.tile
        wanted = named(m, Cat(p.mask, Const(0, tile), p.mask) << p.shift, "wanted")[2 * tile :]
        p.let(wanted=[wanted[:tile], wanted[tile : 2 * tile]])
        slots = p.read(self.slots, p.slots)
        blocks = [Mux(p.wanted[pad].any(), slots[pad].blocks, 0) for pad in (A0, A1)]
        common = (blocks[A0] | blocks[A1]) & (slots[B].blocks >> p.skip)
        block, last = p.for_each(
            common, blocks=[*blocks, slots[B].blocks], first_rows=[slot.row for slot in slots]
        )
        p.check_stages(stages.list_blocks)
        p.register(block=encode(block), found=block.any(), final=last)

        numbers = [p.block, p.block, named(m, p.block + p.skip, "b_block")[: len(p.block)]]
        pairs = list(zip(p.blocks, numbers, strict=True))
        p.forget("blocks", "slots")
        earlier = (own & below(number, SLAB_BLOCKS) for own, number in pairs)
        p.register(
            earlier=[
                [popcount(m, part) for part in split(each, COUNTED_AT_ONCE)] for each in earlier
            ],
            stored=[p.found & own.bit_select(number, 1) for own, number in pairs],
        )
        rows = p.read(self.rows, [total([p.first_rows[pad], *p.earlier[pad]]) for pad in Pad])
        p.skid_into(
            self.o,
            bitmaps=[Mux(p.stored[pad], rows[pad].bitmaps, 0) for pad in Pad],
            value=[rows[pad].value[: ceil_log2(value_places(self._config, pad))] for pad in Pad],
        )
        p.check_stages(stages.read_bitmaps)
        return m
