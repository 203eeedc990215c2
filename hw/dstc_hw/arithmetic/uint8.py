"""The `Circuits` of an unsigned A and a signed B, whose products and sums are those of int8."""

from amaranth import Module, Mux, Value
from amaranth.lib import data

from dstc_hw.logic import named

from .int8 import PRODUCT, add

__all__ = ["PRODUCT", "add", "multiply", "narrow"]


def multiply(m: Module, a: Value, b: Value, product: data.View) -> None:
    m.d.comb += product.value.eq(a.as_unsigned() * b.as_signed())


def narrow(m: Module, sum_: Value) -> tuple[Value, Value]:
    overflow = named(m, sum_[8:].any(), "overflow")
    return Mux(overflow, Mux(sum_[-1], 0, 0xFF), sum_[:8]), overflow
