"""The `Circuits` of FP16 operands, whose sums are FP32."""

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data

from dstc_hw.logic import named
from dstc_model.isa.activation import QUIET_HALF_NAN

from .fp32 import FP32_BIAS, INFINITY, PRODUCT, add, relu
from .words import normalise, shift_to_nearest_even

__all__ = ["PRODUCT", "add", "multiply", "narrow", "relu"]

FP16 = data.StructLayout({"fraction": 10, "exponent": 5, "sign": 1})
FP16_BIAS = 15
HALF_INFINITY = 0x7C00
HALF_SMALLEST_NORMAL, HALF_OVERFLOW = FP32_BIAS - 14, FP32_BIAS + 16
"""As FP32 exponents."""
DROPPED_BITS = 23 - 10


def multiply(m: Module, a_bits: Value, b_bits: Value, product: data.View) -> None:
    a, b = data.View(FP16, a_bits), data.View(FP16, b_bits)
    a_significand, a_exponent = _unpack(m, a)
    b_significand, b_exponent = _unpack(m, b)
    # Subnormals' leading zeros are counted beside the multiplication, and removed after it.
    zeros = named(m, normalise(m, a_significand)[1] + normalise(m, b_significand)[1], "zeros")
    a_special, b_special = a.exponent.all(), b.exponent.all()
    m.d.comb += [
        product.significand.eq(a_significand * b_significand << zeros),
        product.exponent.eq(a_exponent + b_exponent - zeros + (FP32_BIAS - 2 * FP16_BIAS)),
        product.sign.eq(a.sign ^ b.sign),
        product.special.eq(a_special | b_special),
        product.nan.eq(a_special & a.fraction.any() | b_special & b.fraction.any()),
    ]


def _unpack(m: Module, number: data.View) -> tuple[Value, Value]:
    """The significand with its hidden bit, and the exponent, which is 1 for a subnormal."""
    normal = named(m, number.exponent.any(), "normal")
    return Cat(number.fraction, normal), number.exponent | ~normal


def narrow(m: Module, sum_: Value, shift: Value) -> Value:
    """`shift` is ignored. A result of -0 is given as +0, since neither is stored."""
    exponent, significand = sum_[23:31], Cat(sum_[:23], 1)
    normal = named(m, exponent >= HALF_SMALLEST_NORMAL, "normal")
    under = named(m, (HALF_SMALLEST_NORMAL - exponent)[:7], "under")
    drop = named(
        m, Mux(normal, DROPPED_BITS, Mux(under > 12, 25, under + DROPPED_BITS))[:5], "drop"
    )
    # The leading one, and any carry out of the rounding, add themselves to the exponent.
    scale = Mux(normal, (exponent - HALF_SMALLEST_NORMAL)[:5], 0) << 10
    finite = (scale + shift_to_nearest_even(m, significand, drop))[:15]
    size = named(m, Mux(exponent >= HALF_OVERFLOW, HALF_INFINITY, finite), "size")
    half = Cat(size, sum_[-1] & size.any())
    return named(m, Mux(sum_[:-1] > INFINITY, QUIET_HALF_NAN, half), "narrow")
