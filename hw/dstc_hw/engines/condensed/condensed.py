"""`condensed`, the paper's dataflow: packed non-zeros run block by block, all lanes in lockstep."""

from typing import Any

from amaranth import Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.core.array import OuterProductArray
from dstc_hw.core.decoder import Locator, located_layout
from dstc_hw.core.engine import EngineBase
from dstc_hw.logic import delayed, named, select, select_block, union
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY

from .scatter import ScatterMerger, block_layout, one_hots


class BlockSequencer(wiring.Component):
    """Issues the ceil(a / rows) * ceil(b / cols) blocks of a step with a and b non-zeros.

    A block waits while any of its sums is still in the adders. A step with none takes a cycle.
    """

    step: stream.Interface
    issue: Signal
    block: Any
    a: Any
    b: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "step": In(stream.Signature(located_layout(config))),
                "issue": Out(1),
                "block": Out(block_layout(config)),
                "a": Out(data.ArrayLayout(config.dtype.bits, config.rows)),
                "b": Out(data.ArrayLayout(config.dtype.bits, config.cols)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, step = self._config, self.step
        down = Signal(range(config.tile // config.rows))
        across = Signal(range(config.tile // config.cols))

        def walk(piece: Any, at: Signal, values: Any, places: Any) -> tuple[Value, list[Any]]:
            """Offer one side's block; tell if another follows, and the recent blocks' bitmaps."""
            size = len(values)
            m.d.comb += [
                values.eq(select_block(piece["values"], size, at)),
                places.positions.eq(select_block(piece.positions, size, at)),
                places.used.eq(select_block(piece.used, size, at)),
            ]
            bitmap = named(m, union(one_hots(m, places)), "bitmap")
            more = select([*piece.used[size::size], 0], at)
            return more, delayed(m, bitmap, ADD_LATENCY - 1)

        more_down, rows = walk(step.p.a, down, self.a, self.block.rows)
        more_across, cols = walk(step.p.b, across, self.b, self.block.cols)
        issued = delayed(m, self.issue, ADD_LATENCY - 1, reset=True)
        hazard = union(
            issued[age] & (rows[age] & rows[0]).any() & (cols[age] & cols[0]).any()
            for age in range(1, ADD_LATENCY)
        )

        with m.If(step.valid & ~(step.p.a.used[0] & step.p.b.used[0])):
            m.d.comb += step.ready.eq(1)
        with m.Elif(step.valid & ~hazard):
            m.d.comb += self.issue.eq(1)
            with m.If(more_across):
                m.d.sync += across.eq(across + 1)
            with m.Elif(more_down):
                m.d.sync += [across.eq(0), down.eq(down + 1)]
            with m.Else():
                m.d.sync += [across.eq(0), down.eq(0)]
                m.d.comb += step.ready.eq(1)
        return m


class Condensed(EngineBase):
    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self.config
        m.submodules.locator = locator = Locator(config)
        m.submodules.sequencer = sequencer = BlockSequencer(config)
        m.submodules.array = array = OuterProductArray(config.dtype, config.rows, config.cols)
        m.submodules.merger = merger = ScatterMerger(config)
        wiring.connect(m, wiring.flipped(self.step), locator.i)
        wiring.connect(m, locator.o, sequencer.step)
        wiring.connect(m, wiring.flipped(self.sums), merger.sums)
        m.d.comb += [
            array.a.eq(sequencer.a),
            array.b.eq(sequencer.b),
            merger.valid.eq(delayed(m, sequencer.issue, 1, reset=True)[1]),
            merger.block.eq(delayed(m, sequencer.block, 1)[1]),
            self.busy.eq(locator.o.valid | merger.busy),
            self.active.eq(merger.valid),
        ]
        for sources, sinks in zip(array.products, merger.products, strict=True):
            m.d.comb += [sink.eq(source) for source, sink in zip(sources, sinks, strict=True)]
        return m
