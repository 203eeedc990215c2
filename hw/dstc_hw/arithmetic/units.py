"""The multiplier and the adder, around the circuits of an operand type."""

from importlib import import_module
from typing import Any, Protocol, cast

from amaranth import Const, Module, Shape, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_model.config.design import SUM_BITS
from dstc_model.config.operand_types import DType


class Circuits(Protocol):
    """What the module that an operand type's record names must hold."""

    PRODUCT: data.StructLayout
    """An exact, non-zero product, on its way from the multiplier to the adder."""

    def multiply(self, m: Module, a: Value, b: Value, product: data.View) -> None:
        """Drives `product`, in the same cycle."""

    def add(self, m: Module, sum_: Value, product: data.View, skip: Value) -> Value:
        """The total, or with `skip` the sum's own bits, ADD_LATENCY - 1 cycles later."""

    def narrow(self, m: Module, sum_: Value) -> tuple[Value, Value]:
        """The sum as an operand, rounded to nearest even, and whether that overflowed."""


def circuits_of(dtype: DType) -> Circuits:
    return cast(Circuits, import_module(dtype.circuits))


class Multiplier(wiring.Component):
    """The exact product of `a` and `b`. It means nothing when either is zero."""

    a: Signal
    b: Signal
    product: data.View

    def __init__(self, dtype: DType) -> None:
        self._circuits, operand = circuits_of(dtype), In(dtype.bits)
        super().__init__({"a": operand, "b": operand, "product": Out(self._circuits.PRODUCT)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        self._circuits.multiply(m, self.a, self.b, self.product)
        return m


class Adder(wiring.Component):
    """`result` is the `sum` plus the `product` of two cycles before. It never stalls.

    With `bypass` there is also `skip`, sampled with `sum`, which passes `sum` on bit for bit.
    """

    product: data.View
    sum: Signal
    skip: Signal
    result: Signal

    def __init__(self, dtype: DType, bypass: bool = False) -> None:
        self._circuits, self._bypass = circuits_of(dtype), bypass
        ports = {
            "product": In(self._circuits.PRODUCT),
            "sum": In(SUM_BITS),
            "result": Out(SUM_BITS),
        }
        super().__init__(ports | ({"skip": In(1)} if bypass else {}))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        skip = self.skip if self._bypass else Const(0, 1)
        m.d.comb += self.result.eq(self._circuits.add(m, self.sum, self.product, skip))
        return m


def multiplied(m: Module, dtype: DType, a: Any, b: Any, name: str = "multiplier") -> data.View:
    """The product from a new `Multiplier`."""
    m.submodules[name] = unit = Multiplier(dtype)
    m.d.comb += [unit.a.eq(a), unit.b.eq(b)]
    return unit.product


def added(
    m: Module, dtype: DType, sum_: Any, product: Any, skip: Any = None, name: str = "adder"
) -> Signal:
    """The result from a new `Adder`."""
    m.submodules[name] = unit = Adder(dtype, bypass=skip is not None)
    m.d.comb += [unit.sum.eq(sum_), unit.product.eq(product)]
    if skip is not None:
        m.d.comb += unit.skip.eq(skip)
    return unit.result


def for_either_side(m: Module, dtype: DType, a: Value, b: Value) -> list[Value]:
    """Rows of operands and of weights, as values that a core can take on either of its sides."""
    if not dtype.holds_both:
        return [a, b]
    rows = []
    for name, row, kind in zip("ab", (a, b), dtype.sides, strict=True):
        count = len(row) // dtype.bits
        given = Signal(data.ArrayLayout(Shape(dtype.bits, kind.kind == "i"), count), name=name)
        wide = Signal(data.ArrayLayout(dtype.holds_both.bits, count), name=f"{name}_widened")
        m.d.comb += [given.eq(row), *(wide[n].eq(given[n]) for n in range(count))]
        rows.append(Value.cast(wide))
    return rows
