"""The combinational multiplier."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.logic import named
from dstc_model.config.operand_types import DType

from .formats import FP16, FP16_BIAS, FP32_BIAS, product_layout
from .words import normalise


class Multiplier(wiring.Component):
    """The exact product of `a` and `b`. It means nothing when either is zero."""

    a: Signal
    b: Signal
    product: data.View

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype
        operand = In(dtype.bits)
        super().__init__({"a": operand, "b": operand, "product": Out(product_layout(dtype))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if not self._dtype.floating:
            m.d.comb += self.product.value.eq(self.a.as_signed() * self.b.as_signed())
            return m

        a, b = data.View(FP16, self.a), data.View(FP16, self.b)
        a_significand, a_exponent = _unpack(m, a)
        b_significand, b_exponent = _unpack(m, b)
        # Subnormals' leading zeros are counted beside the multiplication, and removed after it.
        zeros = named(m, normalise(m, a_significand)[1] + normalise(m, b_significand)[1], "zeros")
        a_special, b_special = a.exponent.all(), b.exponent.all()
        m.d.comb += [
            self.product.significand.eq(a_significand * b_significand << zeros),
            self.product.exponent.eq(a_exponent + b_exponent - zeros + (FP32_BIAS - 2 * FP16_BIAS)),
            self.product.sign.eq(a.sign ^ b.sign),
            self.product.special.eq(a_special | b_special),
            self.product.nan.eq(a_special & a.fraction.any() | b_special & b.fraction.any()),
        ]
        return m


def _unpack(m: Module, number: data.View) -> tuple[Value, Value]:
    """The significand with its hidden bit, and the exponent, which is 1 for a subnormal."""
    normal = named(m, number.exponent.any(), "normal")
    return Cat(number.fraction, normal), number.exponent | ~normal
