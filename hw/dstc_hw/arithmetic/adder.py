"""The pipelined adder."""

from amaranth import Const, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.logic import delayed
from dstc_model.config.design import ADD_LATENCY, SUM_BITS
from dstc_model.config.operand_types import DType

from .float_adder import add_floats
from .formats import product_layout


class Adder(wiring.Component):
    """`result` is the `sum` plus the `product` of two cycles before. It never stalls.

    With `bypass` there is also `skip`, sampled with `sum`, which passes `sum` on bit for bit.
    """

    product: data.View
    sum: Signal
    skip: Signal
    result: Signal

    def __init__(self, dtype: DType, bypass: bool = False) -> None:
        self._dtype, self._bypass = dtype, bypass
        ports = {"product": In(product_layout(dtype)), "sum": In(SUM_BITS), "result": Out(SUM_BITS)}
        super().__init__(ports | ({"skip": In(1)} if bypass else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        skip = self.skip if self._bypass else Const(0, 1)
        if self._dtype.floating:
            m.d.comb += self.result.eq(add_floats(m, self.sum, self.product, skip))
        else:
            total = (self.sum + Mux(skip, 0, self.product.value))[:SUM_BITS]
            m.d.comb += self.result.eq(delayed(m, total, ADD_LATENCY - 1)[-1])
        return m
