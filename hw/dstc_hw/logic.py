"""Small circuits that many blocks use."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.utils import ceil_log2


def named(m: Module, value: Any, name: str) -> Signal:
    """`value` on a wire of its own. Amaranth would repeat a bare expression at every use."""
    signal = Signal(Value.cast(value).shape(), name=name)
    m.d.comb += signal.eq(value)
    return signal


def delayed(
    m: Module, value: Any, cycles: int, *, reset: bool = False, name: str = ""
) -> list[Any]:
    """`value` as it was 0, 1, ... `cycles` cycles ago. Only valid bits need `reset`."""
    taps, name = [value], name or ("valid" if reset else "data")
    for age in range(1, cycles + 1):
        taps.append(Signal(value.shape(), name=f"{name}_{age}_ago", reset_less=not reset))
        m.d.sync += taps[-1].eq(taps[-2])
    return taps


def select(words: Iterable[Any], index: Value) -> Value:
    """`words[index]` as a tree of multiplexers."""
    level = [Value.cast(word) for word in words]
    for bit in index[: ceil_log2(len(level))]:
        pairs = [level[n : n + 2] for n in range(0, len(level), 2)]
        level = [Mux(bit, pair[1], pair[0]) if pair[1:] else pair[0] for pair in pairs]
    return level[0]


def select_block(items: Any, size: int, index: Value) -> Value:
    """Block `index` of a row of bits or words that is cut into blocks of `size`."""
    return select((items[n : n + size] for n in range(0, len(items), size)), index)


def tree(combine: Callable[[Any, Any], Value], values: Sequence[Any]) -> Value:
    """Reduce with logarithmic depth."""
    if len(values) == 1:
        return Value.cast(values[0])
    half = len(values) // 2
    return combine(tree(combine, values[:half]), tree(combine, values[half:]))


def union(values: Iterable[Any]) -> Value:
    return tree(operator.or_, list(values))


def below(position: Value, width: int) -> Value:
    """A mask of the bits under `position`."""
    return ~(Const(-1, width).as_unsigned() << position)[:width]


def after_lowest(m: Module, bits: Value) -> Value:
    """A mask of every position above the lowest set bit."""
    if len(bits) > 32:  # a borrow takes fewer gates, and an FPGA's carry chain
        return named(m, ~(bits ^ (bits - 1))[: len(bits)], "above")
    mask = named(m, (bits << 1)[: len(bits)], "above")
    for level in range(ceil_log2(max(len(bits) - 1, 1))):
        mask = named(m, (mask | mask << (1 << level))[: len(bits)], "above")
    return mask


def split_lowest(m: Module, bits: Value) -> tuple[Signal, Signal]:
    """The lowest set bit alone, and the other set bits."""
    above = after_lowest(m, bits)
    return named(m, bits & ~above, "lowest"), named(m, bits & above, "others")


def encode(one_hot: Value) -> Value:
    """The position of the only set bit, or 0 if there is none."""
    width = len(one_hot)
    masks = (sum(1 << n for n in range(width) if n >> bit & 1) for bit in range(ceil_log2(width)))
    return Cat((one_hot & Const(mask, width)).any() for mask in masks)


def fill_in(m: Module, target: Any, source: Any, **given: Any) -> None:
    """Drive each field of a struct: as `given`, or else from the source's field of that name."""
    for name, _ in target.shape():
        m.d.comb += target[name].eq(given[name] if name in given else getattr(source, name))


def transfer(port: Any) -> Value:
    """High in the cycle in which a stream's payload moves."""
    return Value.cast(port.valid & port.ready)
