"""`dense`: the outer-product array, which skips the padding of a tile and no zero.

It is sent its operands whole, so a bitmap says which rows or columns lie inside the matrix.
"""

from itertools import product
from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.utils import exact_log2

from dstc_hw.core.array import OuterProductArray
from dstc_hw.core.decoder import Decoder
from dstc_hw.core.engine import EngineBase
from dstc_hw.core.merger import Merger
from dstc_hw.core.router import BeatRouter, bank_depth
from dstc_hw.logic import delayed, encode, named, select_block, split_lowest, union
from dstc_model.config.design import ADD_LATENCY


class Dense(EngineBase):
    """A step takes a cycle for each block that it reaches. A whole tile's hide the adder."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, blocks = self.config, bank_depth(self.config)
        m.submodules.decoder = decoder = Decoder(config)
        m.submodules.array = array = OuterProductArray(config.dtype, config.rows, config.cols)
        m.submodules.router = router = BeatRouter(config)
        wiring.connect(m, wiring.flipped(self.step), decoder.i)
        wiring.connect(m, wiring.flipped(self.sums), router.beats)

        step = decoder.o
        done = Signal(blocks)
        reached = Cat(
            rows & cols
            for rows in _blocks_reached(step.p.a.bitmap, config.rows)
            for cols in _blocks_reached(step.p.b.bitmap, config.cols)
        )
        lowest, later = split_lowest(m, named(m, reached & ~done, "left"))
        block = named(m, encode(lowest), "block")
        cut = exact_log2(config.tile // config.cols)
        rows, has_a = self._offer(m, step.p.a, block[cut:], array.a)
        cols, has_b = self._offer(m, step.p.b, block[:cut], array.b)

        issue = Signal()
        valid = delayed(m, issue, ADD_LATENCY, reset=True)
        indices, rows, cols = (delayed(m, each, ADD_LATENCY - 1) for each in (block, rows, cols))
        hazard = union(
            valid[age]
            & (indices[age] == block)
            & (rows[age] & rows[0]).any()
            & (cols[age] & cols[0]).any()
            for age in range(1, ADD_LATENCY)
        )
        with m.If(step.valid & ~hazard):
            m.d.comb += [issue.eq(lowest.any()), step.ready.eq(~later.any())]
            m.d.sync += done.eq(Mux(step.ready, 0, done | lowest))

        for i, j in product(range(config.rows), range(config.cols)):
            m.submodules[f"merger_{i}_{j}"] = merger = Merger(config.dtype, blocks)
            wiring.connect(m, router.banks[i][j], merger.sums)
            m.d.comb += [
                merger.valid.eq(valid[1] & has_a[i] & has_b[j]),
                merger.index.eq(indices[1]),
                merger.product.eq(array.products[i][j]),
            ]
        m.d.comb += [self.busy.eq(step.valid | union(valid)), self.active.eq(valid[1])]
        return m

    def _offer(self, m: Module, piece: Any, at: Value, operands: Any) -> tuple[Any, Any]:
        """One side of a block: which lanes it reaches, and a cycle later which hold a non-zero.

        A zero makes no product, so that the bits equal those of the sparse engines.
        """
        dtype, lanes = self.config.dtype, len(operands)
        m.d.comb += operands.eq(select_block(piece["values"], lanes, at))
        inside = named(m, select_block(piece.bitmap, lanes, at), "inside")
        non_zero = Cat(value[: dtype.bits - dtype.floating].any() for value in operands)
        return inside, delayed(m, inside & non_zero, 1, name="non_zero")[1]


def _blocks_reached(bitmap: Value, lanes: int) -> list[Value]:
    return [bitmap[n : n + lanes].any() for n in range(0, len(bitmap), lanes)]
