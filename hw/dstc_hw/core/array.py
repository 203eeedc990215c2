"""The outer-product array."""

from itertools import product
from typing import Any

from amaranth import Module
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.arithmetic import circuits_of, multiplied
from dstc_hw.logic import delayed
from dstc_model.config.operand_types import DType


class OuterProductArray(wiring.Component):
    """`products[i][j]` is `a[i] * b[j]` of the cycle before. It never stalls."""

    a: Any
    b: Any
    products: Any

    def __init__(self, dtype: DType, rows: int, cols: int) -> None:
        self._dtype = dtype
        super().__init__(
            {
                "a": In(data.ArrayLayout(dtype.bits, rows)),
                "b": In(data.ArrayLayout(dtype.bits, cols)),
                "products": Out(circuits_of(dtype).PRODUCT).array(rows, cols),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a, b = delayed(m, self.a, 1)[1], delayed(m, self.b, 1)[1]
        for i, j in product(range(len(a)), range(len(b))):
            result = multiplied(m, self._dtype, a[i], b[j], f"multiplier_{i}_{j}")
            m.d.comb += self.products[i][j].eq(result)
        return m
