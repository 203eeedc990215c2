"""The outer-product array."""

from itertools import product
from typing import Any

from amaranth import Module
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.arithmetic import Multiplier, product_layout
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
                "products": Out(product_layout(dtype)).array(rows, cols),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a, b = delayed(m, self.a, 1)[1], delayed(m, self.b, 1)[1]
        for i, j in product(range(len(a)), range(len(b))):
            m.submodules[f"multiplier_{i}_{j}"] = multiplier = Multiplier(self._dtype)
            m.d.comb += [
                multiplier.a.eq(a[i]),
                multiplier.b.eq(b[j]),
                self.products[i][j].eq(multiplier.product),
            ]
        return m
