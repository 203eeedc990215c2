"""The adder against IEEE 754's own words: add exactly, then round once.

The specification has no swap, no guard or sticky bits and no pipeline. It sets the product in the
middle of a wide integer and shifts the sum to its place there.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data

from dstc_hw.arithmetic import Adder
from dstc_hw.arithmetic.fp32 import FP32
from dstc_hw.logic import named
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY, SUM_BITS
from dstc_model.config.operand_types import QUIET_NAN, DType
from dstc_verif.arithmetic.products import INFINITY, number_of
from dstc_verif.sim.multiply_adds import leaves_fp32

from .monitor import Monitor

DELAY = ADD_LATENCY - 1
"""Cycles from the adder's inputs to its result."""

_PRECISION = 24
_REACH = _PRECISION + 1
"""A number with an exponent more than this below another's is less than a quarter of the other's
last place, so their total rounds to the other."""

_Specification = tuple[Value, Value, dict[str, Value]]
"""Whether the multiplier can make the product, the total's bits, and situations to cover."""


def adder_meets_specification(monitor: Monitor, config: Config, *, bypass: bool) -> None:
    m = monitor.m
    adder = monitor.add(Adder(config.dtype, bypass))
    old, product = monitor.past(adder.sum, DELAY), monitor.past(adder.product, DELAY)
    adds = monitor.past(~adder.skip, DELAY) if bypass else monitor.after(DELAY)
    specification = _SPECIFICATIONS[config.dtype.sum.name]
    legal, expected, situations = specification(m, config.dtype, old, product)
    adds &= legal
    monitor.premises["the product is one that a multiplier makes"] = None

    monitor.require("the result is as specified", adder.result == expected, when=adds)
    for situation, happens in situations.items():
        monitor.cover(situation, adds & happens)
    if bypass:
        skips = monitor.past(adder.skip, DELAY)
        monitor.require("a skipped sum keeps its bits", adder.result == old, when=skips)
        monitor.cover("a skip", skips)


def _add_integers(m: Module, dtype: DType, old: Value, product: Any) -> _Specification:
    exact = old.as_signed() + product.value
    return Const(1), exact[:SUM_BITS], {"a wrap": exact[SUM_BITS - 1] ^ exact[SUM_BITS]}


def _add_floats(m: Module, dtype: DType, old: Value, product: Any) -> _Specification:
    """Adds exactly, and rounds once."""
    x: Any = data.View(FP32, old)
    y = number_of(product, dtype)
    exponent = named(m, y.exponent, "exponent")
    gap = named(m, Mux(x.exponent == 0, 1, x.exponent) - exponent, "gap")
    x_size = named(m, Cat(x.fraction, x.exponent != 0) << (gap + _REACH)[:6], "x_size")
    y_size = Cat(y.fraction, Const(1)).shift_left(_REACH)
    exact = named(m, Mux(x.sign == product.sign, y_size + x_size, y_size - x_size), "exact")

    size = named(m, abs(exact)[: _PRECISION + 2 * _REACH + 1], "size")
    top = named(m, exponent + _REACH + 1, "top")  # the exponent of the top bit of `size`
    zeros = Signal(range(len(size)))
    for n, bit in enumerate(size):
        with m.If(bit):
            m.d.comb += zeros.eq(len(size) - 1 - n)
    subnormal = named(m, top <= zeros, "subnormal")
    size = named(m, (size << Mux(subnormal, top - 1, zeros)[: len(zeros)])[: len(size)], "normal")
    fraction, rest = size[-_PRECISION:-1], size[:-_PRECISION]
    half = 1 << len(rest) - 1
    up = named(m, (rest > half) | (rest == half) & fraction[0], "up")
    rounded = named(m, Cat(fraction, Mux(subnormal, 0, top - zeros)) + up, "rounded")

    def in_range(magnitude: Value, sign: Value) -> Value:
        return Cat(Mux(magnitude >= INFINITY, INFINITY, magnitude)[:31], sign)

    clash = (old[:-1] == INFINITY) & product.special & (x.sign != product.sign)
    result, near = Signal(SUM_BITS), Signal()
    with m.If((old[:-1] > INFINITY) | product.nan | clash):
        m.d.comb += result.eq(QUIET_NAN)
    with m.Elif(product.special):
        m.d.comb += result.eq(Cat(Const(INFINITY, 31), product.sign))
    with m.Elif((old[:-1] == INFINITY) | (gap > _REACH)):
        m.d.comb += result.eq(Mux(old[:-1] == 0, product.sign.shift_left(31), old))
    with m.Elif(gap < -_REACH):
        m.d.comb += result.eq(in_range(Cat(y.fraction, exponent), product.sign))
    with m.Else():
        total = in_range(rounded, product.sign ^ (exact < 0))
        m.d.comb += [near.eq(1), result.eq(Mux(exact == 0, 0, total))]

    situations = {
        "a tie rounded up": near & (rest == half) & up,
        "a tie rounded down": near & (rest == half) & ~up,
        "rounding into the next binade": near & fraction.all() & up,
        "cancellation to zero": near & (exact == 0),
        "a subnormal sum": old[:-1] == 1,
        "opposite infinities": clash,
    }
    if leaves_fp32(dtype):
        situations |= {
            "rounding up to infinity": near & (rounded == INFINITY) & up,
            "rounding a subnormal total": near & subnormal & up,
            "underflow to -0": near & (result == 1 << 31),
        }
    return y.legal, result, situations


_SPECIFICATIONS = {"float32": _add_floats, "int32": _add_integers}
"""By the type of the sums."""
