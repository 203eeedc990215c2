"""One lane's merger: it gathers a sum from its bank, adds a product, and scatters it back."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.arithmetic import Adder, circuits_of
from dstc_hw.logic import delayed, union
from dstc_model.config.design import ADD_LATENCY, SUM_BITS
from dstc_model.config.operand_types import DType

from .streams import sums_signature


class Bank(wiring.Component):
    """Sums in a RAM with one read and one write port, lent to `sums` while the adder rests.

    `old` answers a `gather` of the cycle before, and shows every earlier `scatter`.
    """

    gather: Signal
    gather_index: Signal
    old: Signal
    scatter: Signal
    scatter_index: Signal
    new: Signal
    sums: Any

    def __init__(self, depth: int) -> None:
        self._depth = depth
        super().__init__(
            {
                "gather": In(1),
                "gather_index": In(range(depth)),
                "old": Out(SUM_BITS),
                "scatter": In(1),
                "scatter_index": In(range(depth)),
                "new": In(SUM_BITS),
                "sums": In(sums_signature(depth)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ram: memory.Memory = memory.Memory(
            shape=SUM_BITS, depth=self._depth, init=[], attrs={"ram_style": "distributed"}
        )
        m.submodules.ram = ram
        read, write = ram.read_port(domain="comb"), ram.write_port()
        index = Signal(range(self._depth), reset_less=True)
        m.d.sync += index.eq(Mux(self.gather, self.gather_index, self.sums.read_index))
        m.d.comb += [
            read.addr.eq(index),
            self.old.eq(read.data),
            self.sums.read_sums.eq(read.data),
            write.en.eq(self.scatter | self.sums.write),
            write.addr.eq(Mux(self.scatter, self.scatter_index, self.sums.write_index)),
            write.data.eq(Mux(self.scatter, self.new, self.sums.write_sums)),
        ]
        return m


class Merger(wiring.Component):
    """Adds `product` to sum `index` in each cycle with `valid`.

    The same index may come again after ADD_LATENCY cycles; keeping to that is the caller's job.
    Once `busy` is low, a read through `sums` sees every product.
    """

    valid: Signal
    index: Signal
    product: Any
    sums: Any
    busy: Signal

    def __init__(self, dtype: DType, depth: int) -> None:
        self._dtype, self._depth = dtype, depth
        super().__init__(
            {
                "valid": In(1),
                "index": In(range(depth)),
                "product": In(circuits_of(dtype).PRODUCT),
                "sums": In(sums_signature(depth)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.bank = bank = Bank(self._depth)
        m.submodules.adder = adder = Adder(self._dtype)
        wiring.connect(m, wiring.flipped(self.sums), bank.sums)
        valid = delayed(m, self.valid, ADD_LATENCY, reset=True)
        m.d.comb += [
            bank.gather.eq(self.valid),
            bank.gather_index.eq(self.index),
            adder.sum.eq(bank.old),
            adder.product.eq(delayed(m, self.product, 1)[-1]),
            bank.scatter.eq(valid[-1]),
            bank.scatter_index.eq(delayed(m, self.index, ADD_LATENCY)[-1]),
            bank.new.eq(adder.result),
            self.busy.eq(union(valid[:-1])),
        ]
        return m
