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
from dstc_model.config.operand_types import FP16, INT8, QUIET_NAN
from dstc_verif.arithmetic.products import INFINITY, as_fp32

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
    legal, expected, situations = _SPECIFICATIONS[config.dtype](m, old, product)
    adds &= legal

    monitor.require("the result is as specified", adder.result == expected, when=adds)
    for situation, happens in situations.items():
        monitor.cover(situation, adds & happens)
    if bypass:
        skips = monitor.past(adder.skip, DELAY)
        monitor.require("a skipped sum keeps its bits", adder.result == old, when=skips)
        monitor.cover("a skip", skips)


def _add_integers(m: Module, old: Value, product: Any) -> _Specification:
    exact = old.as_signed() + product.value
    return Const(1), exact[:SUM_BITS], {"a wrap": exact[SUM_BITS - 1] ^ exact[SUM_BITS]}


def _add_floats(m: Module, old: Value, product: Any) -> _Specification:
    """Adds exactly, and rounds once.

    A finite product is so far from both ends of FP32's range that any sum in its reach is normal,
    and so is their total, unless it is zero.
    """
    new = named(m, as_fp32(product), "new")
    x: Any = data.View(FP32, old)
    y: Any = data.View(FP32, new)
    gap = named(m, x.exponent - y.exponent, "gap")
    x_size = named(m, Cat(x.fraction, Const(1)) << (gap + _REACH)[:6], "x_size")
    y_size = Cat(y.fraction, Const(1)).shift_left(_REACH)
    exact = named(m, Mux(x.sign == y.sign, y_size + x_size, y_size - x_size), "exact")

    size = named(m, abs(exact)[: _PRECISION + 2 * _REACH + 1], "size")
    zeros = Signal(range(len(size)))
    for n, bit in enumerate(size):
        with m.If(bit):
            m.d.comb += zeros.eq(len(size) - 1 - n)
    size = named(m, (size << zeros)[: len(size)], "normal")
    fraction, rest = size[-_PRECISION:-1], size[:-_PRECISION]
    half = 1 << len(rest) - 1
    up = named(m, (rest > half) | (rest == half) & fraction[0], "up")
    rounded = (Cat(fraction, (y.exponent + _REACH + 1 - zeros)[:8]) + up)[:31]

    clash = (old[:-1] == INFINITY) & (new[:-1] == INFINITY) & (x.sign != y.sign)
    result, near = Signal(SUM_BITS), Signal()
    with m.If((old[:-1] > INFINITY) | (new[:-1] > INFINITY) | clash):
        m.d.comb += result.eq(QUIET_NAN)
    with m.Elif((new[:-1] == INFINITY) | (gap < -_REACH)):
        m.d.comb += result.eq(new)
    with m.Elif(gap > _REACH):
        m.d.comb += result.eq(old)
    with m.Else():
        m.d.comb += [near.eq(1), result.eq(Mux(exact == 0, 0, Cat(rounded, y.sign ^ (exact < 0))))]

    return (
        new != 0,
        result,
        {
            "a tie rounded up": near & (rest == half) & up,
            "a tie rounded down": near & (rest == half) & ~up,
            "rounding into the next binade": near & fraction.all() & up,
            "cancellation to zero": near & (exact == 0),
            "a subnormal sum": old[:-1] == 1,
            "opposite infinities": clash,
        },
    )


_SPECIFICATIONS = {FP16: _add_floats, INT8: _add_integers}
