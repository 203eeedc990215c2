"""ReLU, and rounding a sum to the operand type."""

from amaranth import Cat, Const, Module, Mux, Value

from dstc_hw.logic import named
from dstc_model.config.operand_types import DType
from dstc_model.isa.activation import QUIET_HALF_NAN

from .words import below

INFINITY, HALF_INFINITY = 0x7F800000, 0x7C00
HALF_SMALLEST_NORMAL, HALF_OVERFLOW = 127 - 14, 127 + 16
"""As FP32 exponents."""
DROPPED_BITS = 23 - 10


def relu(dtype: DType, sum_: Value) -> Value:
    negative = sum_[-1] & (sum_[:-1] <= INFINITY) if dtype.floating else sum_[-1]
    return Mux(negative, 0, sum_)


def narrow(m: Module, dtype: DType, sum_: Value, shift: Value) -> Value:
    """A result of -0 is given as +0, since neither is stored."""
    if not dtype.floating:
        whole = _shift_to_nearest_even(m, sum_.as_signed(), shift)
        return named(m, Mux(whole > 127, 127, Mux(whole < -128, -128, whole))[:8], "narrow")
    exponent, significand = sum_[23:31], Cat(sum_[:23], 1)
    normal = named(m, exponent >= HALF_SMALLEST_NORMAL, "normal")
    under = named(m, (HALF_SMALLEST_NORMAL - exponent)[:7], "under")
    shift = named(
        m, Mux(normal, DROPPED_BITS, Mux(under > 12, 25, under + DROPPED_BITS))[:5], "drop"
    )
    # The leading one, and any carry out of the rounding, add themselves to the exponent.
    scale = Mux(normal, (exponent - HALF_SMALLEST_NORMAL)[:5], 0) << 10
    finite = (scale + _shift_to_nearest_even(m, significand, shift))[:15]
    size = named(m, Mux(exponent >= HALF_OVERFLOW, HALF_INFINITY, finite), "size")
    half = Cat(size, sum_[-1] & size.any())
    return named(m, Mux(sum_[:-1] > INFINITY, QUIET_HALF_NAN, half), "narrow")


def _shift_to_nearest_even(m: Module, value: Value, shift: Value) -> Value:
    doubled = named(m, value << Const(1), "doubled")
    kept = named(m, doubled >> shift, "kept")
    sticky = (doubled & below(shift, len(doubled))).any()
    return named(m, (kept >> 1) + (kept[0] & (sticky | kept[1])), "rounded")
