"""An FP32 sum plus an FP16 or FP8 product, in three stages: order, add, and round.

A finite product lies between 2^-48 and 2^32. Beside it a zero or subnormal sum rounds away, and
beside a huge or infinite sum it rounds away itself. So every sum is given a hidden one, and there
is no logic for underflow or overflow.
"""

from typing import NamedTuple

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.logic import delayed, named

from .words import normalise, shift_right_sticky

FP32_FRACTION = 23
FP32 = data.StructLayout({"fraction": FP32_FRACTION, "exponent": 8, "sign": 1})
FP32_BIAS = 127
INFINITY = 0x7F800000

OUT_OF_REACH = 31
"""A shift that leaves only the sticky bit."""


_ORDERED = data.StructLayout(
    {
        "large": FP32_FRACTION,  # the two fractions, by the magnitude of their numbers
        "small": FP32_FRACTION,
        "gap": range(OUT_OF_REACH + 1),
        "subtract": 1,
        "exponent": 8,
        "sign": 1,
        "special": 1,  # the result is a NaN, or the product's infinity
        "nan": 1,
    }
)


class _Added(NamedTuple):
    total: Value
    """A carry, 24 bits, and the guard, round and sticky bits."""
    exponent: Value
    sign: Value
    special: Value
    nan: Value


def add(m: Module, sum_: Value, product: data.View, skip: Value) -> Value:
    # The product finishes normalising while the sum is on its way from the bank. As blocks of
    # their own, the two are synthesised for their own paths, and the sum's is kept short.
    m.submodules.normaliser = normaliser = Normaliser(product.shape())
    m.submodules.sorter = sorter = Sorter()
    m.d.comb += [
        normaliser.product.eq(product),
        sorter.old.eq(sum_),
        sorter.new.eq(normaliser.number),
        sorter.special.eq(product.special),
        sorter.nan.eq(product.nan),
        sorter.skip.eq(skip),
    ]
    added = _add(delayed(m, sorter.ordered, 1, name="ordered")[1])
    return _round(m, _Added(*held(m, added._asdict(), "added")))


class Normaliser(wiring.Component):
    """A finite product as an FP32."""

    product: data.View
    number: data.View

    def __init__(self, layout: data.Layout) -> None:
        super().__init__({"product": In(layout), "number": Out(FP32)})

    def elaborate(self, platform: object) -> Module:
        m, product = Module(), self.product
        shifted = named(m, product.significand << product.shift, "significand")
        significand = shifted[: len(product.significand)]
        m.d.comb += [
            self.number.fraction.eq(fraction_of(significand)),
            self.number.exponent.eq(product.exponent + significand[-1]),
            self.number.sign.eq(product.sign),
        ]
        return m


class Sorter(wiring.Component):
    """Orders the `old` sum and the `new` product, which may be `special` or a `nan`."""

    old: data.View
    new: data.View
    special: Signal
    nan: Signal
    skip: Signal
    ordered: data.View

    def __init__(self) -> None:
        flags = dict.fromkeys(("special", "nan", "skip"), In(1))
        super().__init__({"old": In(FP32), "new": In(FP32), **flags, "ordered": Out(_ORDERED)})

    def elaborate(self, platform: object) -> Module:
        m, old, new, skip, x = Module(), self.old, self.new, self.skip, self.ordered
        swap = named(m, ~skip & (new.as_value()[:-1] > old.as_value()[:-1]), "swap")
        # Both differences are ready before `swap` is.
        ahead = named(m, old.exponent - new.exponent, "ahead")
        behind = named(m, new.exponent - old.exponent, "behind")
        gap = named(m, Mux(ahead[-1], behind[:8], ahead[:8]), "gap")

        invalid = old.exponent.all() & (old.fraction.any() | self.special & x.subtract)
        infinite = ~skip & self.special
        m.d.comb += [
            x.large.eq(Mux(swap, new.fraction, old.fraction)),
            x.small.eq(Mux(swap, old.fraction, new.fraction)),
            x.gap.eq(Mux(gap[5:].any() | skip, OUT_OF_REACH, gap[:5])),
            x.subtract.eq(old.sign ^ new.sign),
            x.exponent.eq(Mux(swap, new.exponent, old.exponent)),
            x.sign.eq(~x.nan & Mux(swap | infinite, new.sign, old.sign)),
            x.special.eq(x.nan | infinite),
            x.nan.eq(~skip & (self.nan | invalid)),
        ]
        return m


def _add(x: data.View) -> _Added:
    large = Cat(Const(0, 3), x.large, 1)
    small = shift_right_sticky(Cat(Const(0, 2), x.small, 1), x.gap)
    total = large + Mux(x.subtract, ~Cat(small, 0), small) + x.subtract
    return _Added(total[:28], x.exponent, x.sign, x.special, x.nan)


def _round(m: Module, x: _Added) -> Value:
    """Only a total that has lost at most one leading bit can be inexact.

    So rounding and the long normalising shift run side by side.
    """
    carried, whole, cancelled = x.total[-1], x.total[-2], x.total[-3:] == 0
    bits = Mux(carried, x.total, Mux(whole, x.total.shift_left(1), x.total.shift_left(2)))
    bits = named(m, bits[:27], "unrounded")
    up = bits[3] & (bits[4] | bits[:3].any())
    exponent = Mux(carried, x.exponent + 1, Mux(whole, x.exponent, x.exponent - 1))
    rounded = Cat((Cat(bits[4:], exponent[:8]) + up)[:31], x.sign)

    remainder = x.total[2:-3]
    shifted, zeros = normalise(m, remainder)
    exact = Cat(Const(0, 1), shifted[:-1], (x.exponent - 2 - zeros)[:8], x.sign)

    special = Cat(Const(0, 22), x.nan, Const(255, 8), x.sign)
    return Mux(x.special, special, Mux(cancelled, Mux(remainder.any(), exact, 0), rounded))


def unpack(m: Module, number: data.View) -> tuple[Value, Value]:
    """The significand with its hidden bit, and the exponent, which is 1 for a subnormal."""
    normal = named(m, number.exponent.any(), "normal")
    return Cat(number.fraction, normal), number.exponent | ~normal


def fraction_of(significand: Value) -> Value:
    """What follows a product's leading one, as the fraction of an FP32."""
    fraction = Mux(significand[-1], significand[:-1], significand[:-2].shift_left(1))
    return Cat(Const(0, FP32_FRACTION - len(fraction)), fraction)


def held(m: Module, rank: dict[str, Value], name: str) -> list[Value]:
    """A stage's results, a cycle later."""
    return [delayed(m, value, 1, name=f"{name}_{field}")[1] for field, value in rank.items()]
