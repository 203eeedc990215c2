"""Counting and packing bits, a word at a time."""

import operator
from typing import Any

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.utils import exact_log2

from dstc_hw.core.decoder import gap_digits
from dstc_hw.logic import named, tree
from dstc_model.config.operand_types import DType


def total(values: Any) -> Value:
    return tree(operator.add, list(values))


def divided_up(value: Any, divisor: int) -> Value:
    return Value.cast(value + (divisor - 1)).shift_right(exact_log2(divisor))


def nonzeros(dtype: DType, operands: Any) -> Value:
    """A bit for each operand, or for the one in the low bits of each word. -0 is a zero."""
    return Value.cast(Cat(each[: dtype.bits - dtype.floating].any() for each in operands))


def rank(sum_: Value, floating: bool) -> Value:
    """A signed number in the order of the sums. For floats that is IEEE 754's total order."""
    if floating:
        sum_ = Cat(Mux(sum_[-1], ~sum_[:-1], sum_[:-1]), sum_[-1])
    return sum_.as_signed()


def split(word: Value, width: int) -> list[Value]:
    return [word[n : n + width] for n in range(0, len(word), width)]


def popcount(m: Module, bits: Value) -> Value:
    """Of up to 64 bits: neighbouring counts are added in place, in fields that double in width."""
    width = len(bits)
    counts: Value = named(m, bits, "counts")
    for level in range(exact_log2(width)):
        span = 1 << level
        # Only the bits that a count can reach, so that synthesis sees no carry between fields.
        fields = Const(sum((2 * span - 1) << n for n in range(0, width, 2 * span)), width)
        counts = named(m, ((counts & fields) + (counts >> span & fields))[:width], "counts")
    return counts[: width.bit_length()]


def spread(mask: Value, width: int) -> Value:
    """Each bit of a mask, over a whole element."""
    return Cat(Mux(bit, Const((1 << width) - 1), 0) for bit in iter(mask))


def turned(m: Module, word: Value, turns: Value, bits: int) -> Value:
    """`word` rotated upwards by `turns` times `bits`, which may be negative."""
    word = named(m, word, "turned")
    for level, turn in enumerate(iter(turns)):
        word = named(m, Mux(turn, word.rotate_left(bits << level), word), "turned")
    return word


def packing_moves(m: Module, keep: Value) -> list[Value]:
    """How to push the kept elements together: in round r, those marked go down 2**r places.

    An element's distance is the count of gaps beneath it, and round r looks at bit r of that. The
    place that it has reached by then has the same bit r in its own count.
    """
    return gap_digits(m, named(m, keep, "keep"))


def packed(m: Module, elements: Value, keep: Value, moves: list[Value]) -> Value:
    """The kept elements from place 0 upwards. The places after them hold anything."""
    width = len(elements) // len(keep)
    for level, move in enumerate(moves):
        arrives = named(m, (keep & move).shift_right(1 << level), "arrives")
        keep = named(m, keep & ~move | arrives, "kept")
        taken = named(m, spread(arrives, width), "taken")
        stays = ~Cat(taken, Const(0, len(elements) - len(taken)))
        moved = elements.shift_right(width << level)
        elements = named(m, elements & stays | moved & taken, "packed")
    return elements


def packed_bits(m: Module, bits: Value, keep: Value, moves: list[Value]) -> Value:
    """The kept bits from place 0 upwards, then zeros."""
    bits = named(m, bits & keep, "packed")
    for level, move in enumerate(moves):
        bits = named(m, bits & ~move | (bits & move).shift_right(1 << level), "packed")
    return bits


def unpacked(m: Module, bits: Value, places: Value, moves: list[Value]) -> Value:
    """The reverse of `packed_bits`: the n-th bit goes to the n-th of the `places`."""
    for level, move in reversed(list(enumerate(moves))):
        bits = named(m, bits & ~move | bits.shift_left(1 << level)[: len(bits)] & move, "unpacked")
    return bits & places
