"""What the multiplier's product stands for. This is all that the checks know of its layout."""

from typing import Any

from amaranth import Cat, Const, Mux, Value

from dstc_hw.arithmetic.fp32 import FP32_BIAS
from dstc_model.config.operand_types import QUIET_NAN

INFINITY = 0x7F800000


def as_fp32(product: Any) -> Value:
    """The product's value, or 0 for bits that the multiplier must never make.

    The sweep shows that this is `a * b`, and the adder's proof that it is what gets added.
    """
    carry = product.significand[-1]
    fraction = Mux(carry, product.significand[:-1], product.significand[:-2].shift_left(1))
    exponent = product.exponent + carry
    in_range = (exponent >= FP32_BIAS - 48) & (exponent < FP32_BIAS + 32)
    finite = Cat(Const(0, 2), fraction, exponent[:8], product.sign)
    special = Mux(product.nan, QUIET_NAN, Cat(Const(INFINITY, 31), product.sign))
    legal = product.significand[-2:].any() & in_range & ~product.nan
    return Mux(product.special, special, Mux(legal, finite, 0))
