"""A matrix product as SPWMMAs. A tile stays in the core while its slabs pass, however long K is."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dstc_model.encoding.batch import Packets
from dstc_model.encoding.sums import Output, Tiles
from dstc_model.encoding.worklist import WorkList
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import block_steps
from dstc_model.schedule.folds import Fold
from dstc_model.schedule.plan import Plan
from dstc_model.workloads import Gemm, Matrix

from .image import Image, Job
from .overlay import Overlay
from .work import Product, slab_steps

TILES_AT_ONCE = 1024
MOST_SIEVED = 4
"""With more fibres than this on the narrow side, few of its steps are empty."""


def compile_gemm(gemm: Gemm, plan: Plan, fold: Fold | None = None) -> Job:
    """If `fold` made this product, its narrow side goes into A0 and A1, and the wide one into B."""
    config, image, work = plan.config, Image(plan.config), WorkList(gemm, plan)
    ((a, b),) = work.operands
    if fold and not fold.narrow_rows and config.dtype.holds_both:
        fold = None  # each scratchpad reads its values as its own type, so the sides must stay
    width = fold.narrow.length if fold else config.tile
    exchanged = fold is not None and not fold.narrow_rows
    sieved = fold is not None and width <= MOST_SIEVED
    b_depth = slab_steps(config, Pad.B)
    a_depth = min(slab_steps(config, Pad.A0, width), b_depth)
    b_depth = a_depth if sieved else b_depth
    a_slabs = image.slabs(b if exchanged else a, a_depth)
    b_slabs = image.slabs(a if exchanged else b, b_depth)
    in_order = (slab for strip in a_slabs for slab in strip.values())
    is_odd = {slab: n % 2 for n, slab in enumerate(in_order)}

    def products(a_strip: int, b_strip: int) -> Iterator[Product]:
        for number, a_slab in a_slabs[a_strip].items():
            b_number, offset = divmod(number * a_depth, b_depth)
            b_slab, skip = b_slabs[b_strip].get(b_number), offset // block_steps(config)
            if b_slab and a_slab.blocks & b_slab.blocks >> skip:
                odd = is_odd[a_slab]
                if sieved:  # a copy is another slab, so that both are loaded for this product
                    a_slab, b_slab = replace(a_slab), replace(b_slab, sieved=True)
                slabs = (None, a_slab, b_slab) if odd else (a_slab, None, b_slab)
                yield Product(slabs, skip, plan.mapping.swap != exchanged)

    tiles, steps = work.candidates(a, b, only_met=gemm.sparse_output)
    if plan.mapping.overlay:
        overlay = Overlay(gemm, plan, tiles, steps)
        for stack in overlay.stacks:
            for row, column in tiles.T[stack].tolist():
                image.add(*products(row, column))
            image.store()
        return image.link(lambda region: overlay.output(region.view(config.dtype.sum)))

    for _, some in _in_parts(tiles):
        packets = work.initial.load(some)
        starts = np.zeros((len(some[0]), config.tile, config.tile), np.uint32)
        starts[packets.coordinates(config)] = packets.sums
        for row, column, start in zip(*some, starts, strict=True):
            image.load_c(start)
            image.add(*(products(column, row) if exchanged else products(row, column)))
            image.store()

    def unpack(region: Memory) -> Matrix:
        stored = region.view(np.uint32).reshape(-1, config.tile, config.tile)
        output = Output(gemm, plan)
        for part, some in _in_parts(tiles):
            every_beat = np.ones((len(some[0]), config.beats), np.bool_)
            output.store(some, Packets.of(stored[part], config, every_beat))
        return output.finished()

    return image.link(unpack)


def _in_parts(tiles: Tiles) -> Iterator[tuple[slice, Tiles]]:
    for start in range(0, len(tiles[0]), TILES_AT_ONCE):
        part = slice(start, start + TILES_AT_ONCE)
        yield part, tiles[:, part]
