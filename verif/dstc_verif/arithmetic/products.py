"""What a float multiplier's product stands for. This is all that the checks know of its layout."""

from math import frexp
from typing import Any, NamedTuple

import ml_dtypes
from amaranth import Cat, Const, Mux, Value

from dstc_model.config.operand_types import QUIET_NAN, DType

INFINITY = 0x7F800000
BIAS = 127


class Number(NamedTuple):
    """The fields of a normal FP32, but for an exponent that may lie outside its range."""

    fraction: Value
    exponent: Value
    legal: Value
    """Whether the multiplier may make these bits."""


def number_of(product: Any, dtype: DType) -> Number:
    """The sweep shows that this is `a * b`, and the adder's proof that it is what gets added."""
    shifted, width = product.significand << product.shift, len(product.significand)
    significand, span = shifted[:width], ml_dtypes.finfo(dtype.operand)
    fraction = Mux(significand[-1], significand[:-1], significand[:-2].shift_left(1))
    exponent = product.exponent + significand[-1]
    least, most = (frexp(float(end) ** 2)[1] - 1 for end in (span.smallest_subnormal, span.max))
    in_range = (exponent >= BIAS + least) & (exponent <= BIAS + most)
    finite = significand[-2:].any() & (shifted[width:] == 0) & in_range & ~product.nan
    return Number(fraction.shift_left(23 - len(fraction)), exponent, product.special | finite)


def as_fp32(product: Any, dtype: DType) -> Value:
    """The value of a product that fits FP32, or 0 for bits that the multiplier must never make."""
    number = number_of(product, dtype)
    finite = Cat(number.fraction, number.exponent[:8], product.sign)
    special = Mux(product.nan, QUIET_NAN, Cat(Const(INFINITY, 31), product.sign))
    return Mux(product.special, special, Mux(number.legal, finite, 0))
