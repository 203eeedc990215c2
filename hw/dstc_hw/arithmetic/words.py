"""Operations on words that the arithmetic units are made of."""

from amaranth import Cat, Const, Module, Mux, Value

from dstc_hw.logic import below, named


def normalise(m: Module, word: Value, most: Value | None = None) -> tuple[Value, Value]:
    """`word` shifted until its top bit is set, or by `most` places, and by how many."""
    places: list[Value] = []
    spare: Value = Const(0)  # a higher bit of `most` went unused, so the lower ones bind no more
    for level in reversed(range((len(word) - 1).bit_length())):
        step = 1 << level
        empty = named(m, word[-step:] == 0, f"empty_{step}")
        if most is not None:
            empty = named(m, empty & (spare | most[level]), f"taken_{step}")
            spare = named(m, spare | most[level] & ~empty, f"spare_{step}")
        word = named(m, Mux(empty, word.shift_left(step)[: len(word)], word), f"left_{step}")
        places.insert(0, empty)
    return word, Cat(places)


def shift_right_sticky(word: Value, places: Value) -> Value:
    """`word >> places`, above one more bit that is set if any ones fell off."""
    kept = (Const(2 ** len(word) - 1) << places)[: len(word)]
    return Cat((word & ~kept).any(), word >> places)


def shift_to_nearest_even(m: Module, value: Value, shift: Value) -> tuple[Value, Value]:
    """`value >> shift`, and the 0 or 1 to add to that."""
    doubled = named(m, value << Const(1), "doubled")
    kept = named(m, doubled >> shift, "kept")
    sticky = (doubled & below(shift, len(doubled))).any()
    return kept.shift_right(1), named(m, kept[0] & (sticky | kept[1]), "rounds_up")
