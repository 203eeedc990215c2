"""The `Circuits` of int8 operands, whose int32 sums wrap."""

from amaranth import Module, Mux, Value, signed
from amaranth.lib import data

from dstc_hw.logic import delayed, named
from dstc_model.config.design import ADD_LATENCY, SUM_BITS

PRODUCT = data.StructLayout({"value": signed(16)})


def multiply(m: Module, a: Value, b: Value, product: data.View) -> None:
    m.d.comb += product.value.eq(a.as_signed() * b.as_signed())


def add(m: Module, sum_: Value, product: data.View, skip: Value) -> Value:
    total = (sum_ + Mux(skip, 0, product.value))[:SUM_BITS]
    return Value.cast(delayed(m, total, ADD_LATENCY - 1)[-1])


def narrow(m: Module, sum_: Value) -> tuple[Value, Value]:
    overflow = named(m, sum_[7:].any() & ~sum_[7:].all(), "overflow")
    return Mux(overflow, Mux(sum_[-1], 0x80, 0x7F), sum_[:8]), overflow
