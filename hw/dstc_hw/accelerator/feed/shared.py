"""What the walker's blocks share: payloads, and the stages that read the scratchpads."""

from typing import Any

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data

from dstc_hw.accelerator.scratchpad import value_places
from dstc_hw.accelerator.streams import product_layout
from dstc_hw.accelerator.words import packed_bits, packing_moves, spread, unpacked
from dstc_hw.arithmetic import for_either_side
from dstc_hw.logic import below, named
from dstc_hw.pipeline import Pipeline
from dstc_model.config import Config
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import block_bits

A0, A1, B = Pad


def payload(config: Config, **fields: Any) -> data.StructLayout:
    """Each payload carries on some of its product's fields, and these two.

    `final` marks the product's last item. `value` is the place of the block's first value in each
    scratchpad.
    """
    product, places = product_layout(config).members, range(value_places(config, Pad.B))
    carried = {name: product[name] for name in ("mask", "rows", "transpose", "with_c", "last")}
    return data.StructLayout({**carried, "final": 1, "value": each_pad(places), **fields})


def each_pad(shape: Any) -> data.ArrayLayout:
    return data.ArrayLayout(shape, len(Pad))


def block_layout(config: Config) -> data.StructLayout:
    """One block of a product. Where it is not `stored`, its `bitmaps` hold anything.

    `wanted` is the mask, moved to where its pixels are in A0 and A1, if they have the block.
    """
    wanted = {"wanted": data.ArrayLayout(config.tile, 2)} if config.pack == 1 else {}
    contents = {"stored": each_pad(1), "bitmaps": each_pad(block_bits(config))}
    return payload(config, shift=range(2 * config.tile), **contents, **wanted)


def gathering_moves(m: Module, p: Pipeline) -> dict[str, list[Value]]:
    """The fields that `gathered` needs, a stage later."""
    return {"mask_moves": packing_moves(m, p.mask), "row_moves": packing_moves(m, p.rows)}


def gathered(m: Module, p: Pipeline, window: Value) -> Value:
    """The n-th bit under `mask` at the n-th place under `rows`. The values keep their order."""
    chosen = packed_bits(m, window, p.mask, p.mask_moves)
    return named(m, unpacked(m, chosen, p.rows, p.row_moves), "a")


def hold_values(
    m: Module, config: Config, p: Pipeline, ports: Any, heads: Value, finished: Value, **fields: Any
) -> tuple[Value, Value]:
    """Add the stage that takes the values just read. Return those of A, and those of B.

    The first `heads` of A's come from the `first` of A0 and A1, and the rest from the other.
    """
    ends = p.final & ~p.last
    from_a1 = below(heads, config.tile) ^ (~p.first).replicate(config.tile)
    leaves = p.register(values=[port.data for port in ports], from_a1=from_a1, **fields)
    m.d.comb += finished.eq(leaves & ends)
    p.only_if(p.found | p.last)
    from_a1 = named(m, spread(p.from_a1, config.dtype.bits), "from_a1")
    return p.values[A0] & ~from_a1 | p.values[A1] & from_a1, p.values[B]


def offer(m: Module, config: Config, p: Pipeline, core: Any, a: Value, b: Value) -> None:
    """Add the last stage: these values with their bitmaps, each on its side of the core."""
    a, b = for_either_side(m, config.dtype, a, b)
    sides: list[Value] = [named(m, Cat(p.a_bitmap, a), "a_piece"), Cat(p.b_bitmap, b)]
    p.skid_into(core, a=Mux(p.transpose, *sides[::-1]), b=Mux(p.transpose, *sides))
