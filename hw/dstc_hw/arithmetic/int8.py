"""The `Circuits` of int8 operands, whose int32 sums wrap."""

from amaranth import Module, Mux, Value, signed
from amaranth.lib import data

from dstc_hw.logic import delayed, named
from dstc_model.config.design import ADD_LATENCY, SUM_BITS

from .words import shift_to_nearest_even

PRODUCT = data.StructLayout({"value": signed(16)})


def multiply(m: Module, a: Value, b: Value, product: data.View) -> None:
    m.d.comb += product.value.eq(a.as_signed() * b.as_signed())


def add(m: Module, sum_: Value, product: data.View, skip: Value) -> Value:
    total = (sum_ + Mux(skip, 0, product.value))[:SUM_BITS]
    return Value.cast(delayed(m, total, ADD_LATENCY - 1)[-1])


def narrow(m: Module, sum_: Value, shift: Value) -> Value:
    whole = shift_to_nearest_even(m, sum_.as_signed(), shift)
    return named(m, Mux(whole > 127, 127, Mux(whole < -128, -128, whole))[:8], "narrow")
