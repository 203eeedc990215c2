"""`decoupled`: operands move to the lane that owns their sum, and each lane keeps its own pace."""

from itertools import product

from amaranth import Module
from amaranth.lib import wiring

from dstc_hw.core.decoder import Decoder
from dstc_hw.core.engine import EngineBase
from dstc_hw.core.router import BeatRouter
from dstc_hw.logic import union

from .collector import Collector
from .dealer import Dealer
from .lane import Lane


class Decoupled(EngineBase):
    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.decoder = decoder = Dealer(config) if config.pack > 1 else Decoder(config)
        m.submodules.collector = collector = Collector(config)
        m.submodules.router = router = BeatRouter(config)
        wiring.connect(m, wiring.flipped(self.step), decoder.i)
        wiring.connect(m, decoder.o, collector.step)
        wiring.connect(m, wiring.flipped(self.sums), router.beats)

        lanes = []
        for i, j in product(range(config.rows), range(config.cols)):
            m.submodules[f"lane_{i}_{j}"] = lane = Lane(config)
            wiring.connect(m, collector.lanes[i][j], lane.window)
            wiring.connect(m, router.banks[i][j], lane.sums)
            lanes.append(lane)

        decoding = decoder.busy if isinstance(decoder, Dealer) else decoder.o.valid
        m.d.comb += [
            self.busy.eq(decoding | union(lane.busy for lane in lanes)),
            self.active.eq(union(lane.active for lane in lanes)),
        ]
        return m
