"""A matrix product as SPWMMAs. A tile stays in the core while its slabs pass, however long K is."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from dstc_model.encoding.batch import Packets
from dstc_model.encoding.pieces import Operand, SparseOperand
from dstc_model.encoding.sums import DenseSums, SparseSums, Tiles
from dstc_model.encoding.worklist import operands
from dstc_model.golden.plan import Plan
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import block_steps
from dstc_model.workloads import Array, Gemm, Matrix

from .image import Image, Job
from .work import Product, slab_steps

TILES_AT_ONCE = 1024


def compile_gemm(gemm: Gemm, plan: Plan) -> Job:
    config, image = plan.config, Image(plan.config)
    ((a, b),) = operands(gemm, plan)
    a_depth, b_depth = slab_steps(config, Pad.A0), slab_steps(config, Pad.B)
    a_slabs, b_slabs = image.slabs(a, a_depth), image.slabs(b, b_depth)
    in_order = (slab for strip in a_slabs for slab in strip.values())
    pads = {slab: (None, slab) if n % 2 else (slab, None) for n, slab in enumerate(in_order)}

    tiles, (c, _) = _tiles(plan, a, b, gemm.sparse_output), _sums(gemm, plan)
    for _, some in _in_parts(tiles):
        packets = c.load(some)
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
        sums, dense = _sums(gemm, plan)
        for part, some in _in_parts(tiles):
            sums.load(some)  # or a sparse C would pass into D a second time
            every_beat = np.ones((len(some[0]), config.beats), np.bool_)
            sums.store(some, Packets.of(stored[part], config, every_beat))
        return sums.matrix() if isinstance(sums, SparseSums) else dense

    return image.link(unpack)


def _tiles(plan: Plan, a: Operand, b: Operand, sparse_output: bool) -> Tiles:
    """In the schedule's order: all tiles of a dense D, or those of a sparse D with products."""
    if sparse_output and isinstance(a, SparseOperand) and isinstance(b, SparseOperand):
        tiles = np.array((a.occupancy() @ b.occupancy().T).nonzero(), np.int64)
    else:
        tiles = np.indices((a.strips.count, b.strips.count)).reshape(2, -1)
    return tiles[:, plan.tile_order(*tiles)]


def _sums(gemm: Gemm, plan: Plan) -> tuple[DenseSums | SparseSums, Array]:
    """D, holding C to begin with, and the array that backs it if it is dense."""
    c = gemm.c
    if gemm.sparse_output and not isinstance(c, np.ndarray):
        return SparseSums(plan, c), np.empty(0)
    dense = np.zeros(gemm.output_shape, plan.config.dtype.sum)
    if isinstance(c, sparse.coo_array):
        dense[c.row, c.col] = c.data
    elif c is not None:
        dense[:] = c
    return DenseSums(plan, dense, c is not None), dense


def _in_parts(tiles: Tiles) -> Iterator[tuple[slice, Tiles]]:
    for start in range(0, len(tiles[0]), TILES_AT_ONCE):
        part = slice(start, start + TILES_AT_ONCE)
        yield part, tiles[:, part]
