"""The `Circuits` of bfloat16 operands, whose sums are FP32.

A finite product lies between 2^-266 and 2^256, far past both ends of FP32. So this adder, in the
three stages of `fp32.add`, has what that one leaves out: subnormals and overflow.
"""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Value, signed
from amaranth.lib import data

from dstc_hw.logic import named

from .floats import FloatFormat
from .fp32 import FP32, INFINITY, OUT_OF_REACH, fraction_of, held, unpack
from .words import normalise, shift_right_sticky

__all__ = ["PRODUCT", "add", "multiply", "narrow"]

FORMAT = FloatFormat(exponent_bits=8, fraction_bits=7)
PRODUCT, multiply = FORMAT.product_layout(exponent=signed(10)), FORMAT.multiply


class _Ordered(NamedTuple):
    large: Value
    small: Value
    """The two significands, by their exponents alone: `small` may be the greater."""
    gap: Value
    subtract: Value
    exponent: Value
    """From 1, which is a subnormal's, to well past FP32's last."""
    sign: Value
    special: Value
    """The result is a NaN or an infinity that came in."""
    nan: Value
    skip: Value


class _Unrounded(NamedTuple):
    total: Value
    """A carry, 24 bits, and the guard, round and sticky bits."""
    exponent: Value
    sign: Value
    special: Value
    nan: Value
    skip: Value


def add(m: Module, sum_: Value, product: data.View, skip: Value) -> Value:
    ordered = _order(m, data.View(FP32, sum_), product, skip)
    added = _add(m, _Ordered(*held(m, ordered._asdict(), "ordered")))
    return _round(m, _Unrounded(*held(m, added._asdict(), "added")))


def _order(m: Module, old: data.View, product: data.View, skip: Value) -> _Ordered:
    significand, exponent = unpack(m, old)
    new = named(m, Cat(fraction_of(product.significand), 1), "new")
    new_exponent = named(m, product.exponent + product.significand[-1], "new_exponent")

    ahead = named(m, exponent - new_exponent, "ahead")
    behind = named(m, new_exponent - exponent, "behind")
    swap = named(m, ~skip & ahead[-1], "swap")
    gap = named(m, Mux(ahead[-1], behind[:9], ahead[:9]), "gap")

    subtract, old_special = old.sign ^ product.sign, old.exponent.all()
    invalid = old_special & (old.fraction.any() | product.special & subtract)
    nan = named(m, ~skip & (product.nan | invalid), "nan")
    takes_sign = ~skip & (product.special | swap & ~old_special)
    return _Ordered(
        large=Mux(swap, new, significand),
        small=Mux(swap, significand, new),
        gap=Mux(gap[5:].any() | skip, OUT_OF_REACH, gap[:5]),
        subtract=subtract & ~skip,
        exponent=Mux(swap, new_exponent[:9], exponent),
        sign=~nan & Mux(takes_sign, product.sign, old.sign),
        special=~skip & (product.special | old_special),
        nan=nan,
        skip=skip,
    )


def _add(m: Module, x: _Ordered) -> _Unrounded:
    large = Cat(Const(0, 3), x.large)
    small = named(m, shift_right_sticky(Cat(Const(0, 2), x.small), x.gap), "small")
    total = (large + Mux(x.subtract, ~Cat(small, 0), small) + x.subtract)[:28]
    total = named(m, total, "total")
    negative = named(m, x.subtract & total[-1], "negative")
    size = Mux(negative, (small - large)[:27], total)
    cancelled = x.subtract & (large == small)  # which gives +0
    sign = Mux(x.special, x.sign, (x.sign ^ negative) & ~cancelled)
    return _Unrounded(size, x.exponent, sign, x.special, x.nan, x.skip)


def _round(m: Module, x: _Unrounded) -> Value:
    """As in `fp32`, but no shift takes the exponent below 1. What is then short is subnormal."""
    carried, stays = x.total[-1], x.total[-2] | (x.exponent == 1)
    bits = Mux(carried, x.total, Mux(stays, x.total.shift_left(1), x.total.shift_left(2)))
    bits = named(m, bits[:28], "unrounded")
    up = bits[3] & (bits[4] | bits[:3].any())
    exponent = Mux(carried, x.exponent + 1, Mux(stays, x.exponent, x.exponent - 1))
    exponent = named(m, exponent[:9], "exponent")
    rounded = (Cat(bits[4:-1], Mux(bits[-1], exponent[:8], 0)) + up)[:31]

    room = named(m, (x.exponent - 3)[:9], "room")
    cancelled = named(m, (x.total[-3:] == 0) & (x.exponent >= 3), "cancelled")
    shifted, zeros = normalise(m, x.total[2:-3], most=Mux(room[5:].any(), 31, room[:5]))
    exact = Cat(Const(0, 1), shifted[:-1], Mux(shifted[-1], (x.exponent - 2 - zeros)[:8], 0))

    overflow = ~x.skip & ~cancelled & (exponent >= 255)
    special = Cat(Const(0, 22), x.nan, Const(255, 8))
    return Cat(Mux(x.special | overflow, special, Mux(cancelled, exact, rounded)), x.sign)


def narrow(m: Module, sum_: Value) -> tuple[Value, Value]:
    """A bfloat16 is the top half of an FP32, subnormal or not."""
    up = sum_[15] & (sum_[16] | sum_[:15].any())
    size = named(m, (sum_[16:-1] + up)[: FORMAT.magnitude_bits], "size")
    return FORMAT.stored(m, sum_, size, nan=sum_[:-1] > INFINITY)
