"""The blocks that have benches of their own, wired so that operands go in and sums come out."""

from itertools import product
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.arithmetic import added, multiplied
from dstc_hw.core.array import OuterProductArray
from dstc_hw.core.merger import Merger
from dstc_hw.core.router import bank_depth
from dstc_hw.core.streams import beats_signature, sums_signature
from dstc_hw.engines.condensed.accesses import block_layout
from dstc_hw.engines.condensed.buffer import AccumulationBuffer
from dstc_hw.engines.condensed.collector import OperandCollector
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS


def _operands(config: Config, rows: int, cols: int) -> dict[str, wiring.Member]:
    bits = config.dtype.bits
    return {"a": In(data.ArrayLayout(bits, rows)), "b": In(data.ArrayLayout(bits, cols))}


class ArrayFixture(wiring.Component):
    """Each product is added to +0, which shows it exactly, ADD_LATENCY cycles later."""

    a: Any
    b: Any
    products: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        products = Out(data.ArrayLayout(SUM_BITS, config.multipliers))
        super().__init__(_operands(config, config.rows, config.cols) | {"products": products})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        m.submodules.array = array = OuterProductArray(config.dtype, config.rows, config.cols)
        m.d.comb += [array.a.eq(self.a), array.b.eq(self.b)]
        for n, (i, j) in enumerate(product(range(config.rows), range(config.cols))):
            total = added(m, config.dtype, 0, array.products[i][j], name=f"adder_{n}")
            m.d.comb += self.products[n].eq(total)
        return m


class LaneMergerFixture(wiring.Component):
    a: Any
    b: Any
    valid: Signal
    index: Signal
    sums: Any
    busy: Signal

    def __init__(self, config: Config) -> None:
        self._config, depth = config, bank_depth(config)
        ports = {"valid": In(1), "index": In(range(depth)), "sums": In(sums_signature(depth))}
        super().__init__(_operands(config, 1, 1) | ports | {"busy": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.merger = merger = Merger(self._config.dtype, bank_depth(self._config))
        wiring.connect(m, wiring.flipped(self.sums), merger.sums)
        m.d.comb += [
            merger.product.eq(multiplied(m, self._config.dtype, self.a, self.b)),
            merger.valid.eq(self.valid),
            merger.index.eq(self.index),
            self.busy.eq(merger.busy),
        ]
        return m


class BufferFixture(wiring.Component):
    a: Any
    b: Any
    valid: Signal
    ready: Signal
    block: Any
    sums: Any
    busy: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        ports = {"valid": In(1), "ready": Out(1), "block": In(block_layout(config)), "busy": Out(1)}
        operands = _operands(config, config.rows, config.cols)
        super().__init__(operands | ports | {"sums": In(beats_signature(config))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        m.submodules.array = array = OuterProductArray(config.dtype, config.rows, config.cols)
        m.submodules.collector = collector = OperandCollector(config)
        m.submodules.buffer = buffer = AccumulationBuffer(config)
        wiring.connect(m, wiring.flipped(self.sums), buffer.sums)
        m.d.comb += [
            array.a.eq(self.a),
            array.b.eq(self.b),
            collector.block.valid.eq(self.valid),
            collector.block.p.eq(self.block),
            self.ready.eq(collector.block.ready),
            self.busy.eq(collector.busy | buffer.busy),
        ]
        for i in range(config.rows):
            m.d.comb += [
                collector.products[i].eq(Cat(array.products[i])),
                buffer.accesses[i].eq(collector.accesses[i]),
                buffer.products[i].eq(collector.collected[i]),
            ]
        return m
