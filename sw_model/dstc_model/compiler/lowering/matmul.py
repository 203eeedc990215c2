"""A matrix product as SPWMMAs. A tile stays in the core while its slabs pass, however long K is."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from operator import itemgetter
from typing import cast

import numpy as np

from dstc_model.compiler.blocking import splits_k
from dstc_model.compiler.buffers import Form, OperandBuffer
from dstc_model.compiler.emitter import Emitter
from dstc_model.compiler.k_parts import TileWork, batches, emit_tiles, k_parts
from dstc_model.compiler.work import SlabProduct, Weights, longest_steps, slab_steps
from dstc_model.encoding.batch import Packets
from dstc_model.encoding.sums import Output, Tiles
from dstc_model.encoding.worklist import WorkList
from dstc_model.graph.operations import Constant, MatMul
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import Pad, Store
from dstc_model.isa.memory import LINE_BYTES, block_steps, store_lines
from dstc_model.schedule.plan import Plan
from dstc_model.workloads import Gemm, Matrix, density

from .base import Lowering
from .overlay import Overlay

CHUNK_TILES = 1024
FEW_LINES = 64
"""A LOADIF that reads fewer spends more time on its round trips than on values."""
MOST_FILTERED = 4
"""With more fibres than this on the narrow side, few of its steps are empty."""


class ProductTiles:
    """The region that holds the tiles of D which get a product, in the order of their stores."""

    def __init__(self, gemm: Gemm, plan: Plan) -> None:
        self.gemm, self.plan, self.work, self.address = gemm, plan, WorkList(gemm, plan), 0
        self.tiles, steps = self.work.candidates(
            *self.work.operands[0], only_met=gemm.sparse_output
        )
        self.overlay = Overlay(gemm, plan, self.tiles, steps) if plan.mapping.overlay else None
        self.tile_bytes = LINE_BYTES * store_lines(plan.config, encode=False)
        self.size = self.tile_bytes * len(self.overlay.stacks if self.overlay else steps)

    def read(self, memory: Memory) -> Matrix:
        config, region = self.plan.config, memory[self.address :][: self.size]
        if self.overlay:
            return self.overlay.output(region.view(config.dtype.sum))
        stored = region.view(np.uint32).reshape(-1, config.tile, config.tile)
        output = Output(self.gemm, self.plan)
        for part, some in _in_chunks(self.tiles):
            every_beat = np.ones((len(some[0]), config.beats), np.bool_)
            output.store(some, Packets.of(stored[part], config, every_beat))
        return output.finished()


class MatMulLowering(Lowering[MatMul]):
    def reads(self) -> dict[int, Form]:
        return {}

    def writes(self, wanted: Collection[Form]) -> ProductTiles:
        gemm = Gemm(*(cast(Constant, source).values for source in self.sources))
        return ProductTiles(gemm, self.settings.plan or Plan(gemm, self.config))

    def emit(
        self, emitter: Emitter, buffers: Mapping[int, OperandBuffer], target: ProductTiles
    ) -> None:
        config, products = self.config, self._products(emitter, target)
        addresses = iter(range(target.address, target.address + target.size, target.tile_bytes))
        if target.overlay:
            for stack in target.overlay.stacks:
                for row, column in target.tiles.T[stack].tolist():
                    emitter.add(*products(row, column, 1)[0])
                emitter.store(Store(address=next(addresses)))
            return
        splits = not target.plan.made_by and splits_k(target.gemm, config)
        for _, some in _in_chunks(target.tiles):
            packets = target.work.initial.load(some)
            starts = np.zeros((len(some[0]), config.tile, config.tile), np.uint32)
            starts[packets.coordinates(config)] = packets.sums
            for tiles in batches(zip(*some, starts, addresses, strict=False), itemgetter(1)):
                work = [
                    TileWork(
                        start,
                        products(row, column, len(tiles) if splits else 1),
                        address,
                        partial(emitter.store, Store(address=address)),
                    )
                    for row, column, start, address in tiles
                ]
                emit_tiles(emitter, work)

    def _products(
        self, emitter: Emitter, target: ProductTiles
    ) -> Callable[[int, int, int], list[list[SlabProduct]]]:
        """Encode both operands, and return a function that gives a tile's parts of k.

        It takes the tile's two strips, and the count of tiles that go through the parts together.
        If a fold made this product, its narrow side goes into A0 and A1, and the wide one into B.
        """
        config, fold, ((a, b),) = self.config, target.plan.made_by, target.work.operands
        if fold and not fold.narrow_rows and config.dtype.holds_both:
            fold = None  # each scratchpad reads its values as its own type, so the sides must stay
        width = fold.narrow.length if fold else config.tile
        exchanged = fold is not None and not fold.narrow_rows
        filtered = fold is not None and width <= MOST_FILTERED
        a_density, b_density = map(density, target.gemm.operands[:: -1 if exchanged else 1])
        b_depth = slab_steps(config, Pad.B, density=b_density)
        a_depth = min(slab_steps(config, Pad.A0, width, a_density), b_depth)
        share_read = min(a_density * target.gemm.mnk[exchanged], 1)
        if filtered:
            longest = longest_steps(config, Pad.A0, width), longest_steps(config, Pad.B)
            a_depth = b_depth = min(longest)
        a_slabs = emitter.constants.strips(b if exchanged else a, a_depth)
        b_slabs = emitter.constants.strips(a if exchanged else b, b_depth)
        in_order = (slab for strip in a_slabs for slab in strip.values())
        transpose = target.plan.mapping.swap != exchanged
        is_odd = {slab: n % 2 for n, slab in enumerate(in_order)}

        @cache
        def parts_of(strip: int, tiles: int) -> list[list[int]]:
            return k_parts(config, b_slabs[strip], b_slabs[strip].__getitem__, tiles)

        def products(row: int, column: int, tiles: int) -> list[list[SlabProduct]]:
            a_strip, b_strip = (column, row) if exchanged else (row, column)
            met: dict[int, list[SlabProduct]] = defaultdict(list)  # by the number of B's slab
            for number, a_slab in a_slabs[a_strip].items():
                b_number, offset = divmod(number * a_depth, b_depth)
                b_slab, skip = b_slabs[b_strip].get(b_number), offset // block_steps(config)
                if b_slab and a_slab.blocks & b_slab.blocks >> skip:
                    odd = is_odd[a_slab]
                    if filtered:  # a copy is another slab, so that both are loaded for this product
                        brief = b_slab.size.lines * share_read < FEW_LINES
                        a_slab = a_slab.in_three_trips() if brief else replace(a_slab)
                        b_slab = b_slab.filtered()
                    met[b_number].append(Weights(b_slab, skip).times(a_slab, odd, transpose))
            parts = parts_of(b_strip, tiles) if tiles > 1 else [list(met)]
            return [[each for number in part for each in met[number]] for part in parts]

        return products


def _in_chunks(tiles: Tiles) -> Iterator[tuple[slice, Tiles]]:
    for start in range(0, len(tiles[0]), CHUNK_TILES):
        part = slice(start, start + CHUNK_TILES)
        yield part, tiles[:, part]
