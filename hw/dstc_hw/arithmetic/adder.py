"""The pipelined adder."""

from amaranth import C, Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_model.config import SUM_BITS, DType

from .formats import FP32, product_layout
from .words import named, normalise, registered, shift_right_sticky


class Adder(wiring.Component):
    """`result` is the `sum` plus the `product` of two cycles before. It never stalls.

    With `bypass` there is also `skip`, sampled with `sum`, which passes `sum` on bit for bit.
    """

    product: data.View
    sum: Signal
    skip: Signal
    result: Signal

    def __init__(self, dtype: DType, bypass: bool = False) -> None:
        self.dtype = dtype
        self.bypass = bypass
        ports = {"product": In(product_layout(dtype)), "sum": In(SUM_BITS), "result": Out(SUM_BITS)}
        super().__init__(ports | ({"skip": In(1)} if bypass else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        skip = self.skip if self.bypass else C(0, 1)
        add = _add_integers if self.dtype is DType.INT8 else _add_floats
        m.d.comb += self.result.eq(add(m, self.sum, self.product, skip))
        return m


def _add_integers(m: Module, sum_bits: Value, product: data.View, skip: Value) -> Value:
    total = (sum_bits + Mux(skip, 0, product.value))[:SUM_BITS]
    return registered(m, "s3_total", registered(m, "s2_total", total))


def _add_floats(m: Module, sum_bits: Value, product: data.View, skip: Value) -> Value:
    old = FP32(sum_bits)
    carry = product.significand[-1]
    fraction = Mux(carry, product.significand[:-1], product.significand[:-2].shift_left(1))
    new = FP32(
        named(m, "new", Cat(C(0, 2), fraction, (product.exponent + carry)[:8], product.sign))
    )
    swap = named(m, "swap", ~skip & (new.as_value()[:-1] > sum_bits[:-1]))
    large = FP32(named(m, "large", Mux(swap, new, old)))
    small = FP32(named(m, "small", Mux(swap, old, new)))
    gap = named(m, "gap", (large.exponent - small.exponent)[:8])
    subtract = old.sign ^ new.sign
    old_special = old.exponent.all()
    nan = ~skip & (product.nan | old_special & (old.fraction.any() | product.special & subtract))
    special = nan | ~skip & product.special

    sign = registered(m, "s2_sign", ~nan & Mux(special, new.sign, large.sign))
    nan = registered(m, "s2_nan", nan)
    special = registered(m, "s2_special", special)
    subtract = registered(m, "s2_subtract", subtract)
    exponent = registered(m, "s2_exponent", large.exponent)
    places = registered(m, "s2_places", Mux(gap[5:].any() | skip, 31, gap[:5]))
    augend = Cat(C(0, 3), registered(m, "s2_large", large.fraction), 1)
    addend = Cat(C(0, 2), registered(m, "s2_small", small.fraction), 1)
    addend = shift_right_sticky(m, addend, places)
    total = (augend + (addend ^ subtract.replicate(28)) + subtract)[:28]

    total = registered(m, "s3_total", total)
    sign = registered(m, "s3_sign", sign)
    nan = registered(m, "s3_nan", nan)
    special = registered(m, "s3_special", special)
    exponent = registered(m, "s3_exponent", exponent)
    total, zeros = normalise(m, total)
    up = total[3] & (total[4] | total[:3].any())
    rounded = (Cat(total[4:-1], (exponent + 1 - zeros)[:8]) + up)[:31]
    return Mux(special, Cat(C(0, 22), nan, C(255, 8), sign), Mux(total[-1], Cat(rounded, sign), 0))
