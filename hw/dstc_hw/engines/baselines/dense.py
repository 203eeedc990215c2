"""`dense`: the outer-product array with nothing skipped."""

from itertools import product

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.utils import exact_log2

from dstc_hw.core.array import OuterProductArray
from dstc_hw.core.decoder import Decoder
from dstc_hw.core.engine import EngineBase
from dstc_hw.core.merger import Merger
from dstc_hw.core.router import BeatRouter, bank_depth
from dstc_hw.logic import delayed, named, select_block, union
from dstc_model.config.design import ADD_LATENCY


class Dense(EngineBase):
    """Every step takes one cycle for each block of the tile, which is enough to hide the adder."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, blocks = self.config, bank_depth(self.config)
        assert blocks >= ADD_LATENCY
        m.submodules.decoder = decoder = Decoder(config)
        m.submodules.array = array = OuterProductArray(config.dtype, config.rows, config.cols)
        m.submodules.router = router = BeatRouter(config)
        wiring.connect(m, wiring.flipped(self.step), decoder.i)
        wiring.connect(m, wiring.flipped(self.sums), router.beats)

        step = decoder.o
        block = Signal(range(blocks))
        with m.If(step.valid):
            m.d.sync += block.eq(block + 1)
        cut = exact_log2(config.tile // config.cols)
        across, down = block[:cut], block[cut:]
        m.d.comb += [
            step.ready.eq(block == blocks - 1),
            array.a.eq(select_block(step.p.a["values"], config.rows, down)),
            array.b.eq(select_block(step.p.b["values"], config.cols, across)),
        ]

        # A zero makes no product, so that the bits equal those of the sparse engines.
        has_a = named(m, select_block(step.p.a.bitmap, config.rows, down), "has_a")
        has_b = named(m, select_block(step.p.b.bitmap, config.cols, across), "has_b")
        has_a, has_b, index = (delayed(m, each, 1)[1] for each in (has_a, has_b, block))
        valid = delayed(m, step.valid, ADD_LATENCY, reset=True)
        for i, j in product(range(config.rows), range(config.cols)):
            m.submodules[f"merger_{i}_{j}"] = merger = Merger(config.dtype, blocks)
            wiring.connect(m, router.banks[i][j], merger.sums)
            m.d.comb += [
                merger.valid.eq(valid[1] & has_a[i] & has_b[j]),
                merger.index.eq(index),
                merger.product.eq(array.products[i][j]),
            ]
        m.d.comb += [self.busy.eq(union(valid)), self.active.eq(valid[1])]
        return m
