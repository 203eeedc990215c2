"""`condensed`, the paper's dataflow: packed non-zeros run block by block, all lanes in lockstep."""

from typing import Any

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.core.array import OuterProductArray
from dstc_hw.core.decoder import Locator, located_layout
from dstc_hw.core.engine import EngineBase
from dstc_hw.logic import delayed, select, select_block, transfer
from dstc_model.config import Config

from .accesses import block_layout
from .buffer import AccumulationBuffer
from .collector import OperandCollector


class BlockSequencer(wiring.Component):
    """Issues the ceil(a / rows) * ceil(b / cols) blocks of a step with a and b non-zeros.

    `a` and `b` are the values of the block on offer. A step with no block takes a cycle.
    """

    step: stream.Interface
    block: stream.Interface
    a: Any
    b: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "step": In(stream.Signature(located_layout(config))),
                "block": Out(stream.Signature(block_layout(config))),
                "a": Out(data.ArrayLayout(config.dtype.bits, config.rows)),
                "b": Out(data.ArrayLayout(config.dtype.bits, config.cols)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, step = self._config, self.step
        down = Signal(range(config.tile // config.rows))
        across = Signal(range(config.tile // config.cols))

        def offer(piece: Any, at: Signal, values: Any, places: Any) -> Value:
            """One side's part of the block. Tell if another follows."""
            size = len(values)
            m.d.comb += [
                values.eq(select_block(piece["values"], size, at)),
                places.positions.eq(select_block(piece.positions, size, at)),
                places.used.eq(select_block(piece.used, size, at)),
            ]
            return select([*piece.used[size::size], 0], at)

        more_down = offer(step.p.a, down, self.a, self.block.p.rows)
        more_across = offer(step.p.b, across, self.b, self.block.p.cols)
        with m.If(step.valid & step.p.a.used[0] & step.p.b.used[0]):
            m.d.comb += self.block.valid.eq(1)
        with m.Else():
            m.d.comb += step.ready.eq(1)
        with m.If(transfer(self.block)):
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
        m.submodules.collector = collector = OperandCollector(config)
        m.submodules.buffer = buffer = AccumulationBuffer(config)
        wiring.connect(m, wiring.flipped(self.step), locator.i)
        wiring.connect(m, locator.o, sequencer.step)
        wiring.connect(m, sequencer.block, collector.block)
        wiring.connect(m, wiring.flipped(self.sums), buffer.sums)
        m.d.comb += [
            array.a.eq(sequencer.a),
            array.b.eq(sequencer.b),
            self.busy.eq(locator.o.valid | collector.busy | buffer.busy),
            self.active.eq(delayed(m, transfer(sequencer.block), 1, reset=True)[1]),
        ]
        for i in range(config.rows):
            m.d.comb += [
                collector.products[i].eq(Cat(array.products[i])),
                buffer.accesses[i].eq(collector.accesses[i]),
                buffer.products[i].eq(collector.collected[i]),
            ]
        return m
