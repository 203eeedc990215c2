"""A matrix product as SPWMMAs. A tile stays in the core while its slabs pass, however long K is."""

from collections.abc import Iterator

import numpy as np

from dstc_model.encoding.batch import Packets
from dstc_model.encoding.sums import Output, Tiles
from dstc_model.encoding.worklist import WorkList
from dstc_model.golden.plan import Plan
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import block_steps
from dstc_model.workloads import Gemm, Matrix

from .image import Image, Job
from .work import Product, slab_steps

TILES_AT_ONCE = 1024


def compile_gemm(gemm: Gemm, plan: Plan) -> Job:
    config, image, work = plan.config, Image(plan.config), WorkList(gemm, plan)
    ((a, b),) = work.operands
    a_depth, b_depth = slab_steps(config, Pad.A0), slab_steps(config, Pad.B)
    a_slabs, b_slabs = image.slabs(a, a_depth), image.slabs(b, b_depth)
    in_order = (slab for strip in a_slabs for slab in strip.values())
    pads = {slab: (None, slab) if n % 2 else (slab, None) for n, slab in enumerate(in_order)}

    tiles, _ = work.candidates(a, b, only_met=gemm.sparse_output)
    for _, some in _in_parts(tiles):
        packets = work.initial.load(some)
        starts = np.zeros((len(some[0]), config.tile, config.tile), np.uint32)
        starts[packets.coordinates(config)] = packets.sums
        for row, column, start in zip(*some, starts, strict=True):
            image.load_c(start)
            for number, a_slab in a_slabs[row].items():
                b_number, offset = divmod(number * a_depth, b_depth)
                b_slab, skip = b_slabs[column].get(b_number), offset // block_steps(config)
                if b_slab and a_slab.blocks & b_slab.blocks >> skip:
                    image.add(Product((*pads[a_slab], b_slab), skip, plan.mapping.swap))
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
