"""Operations on words that the floating-point units are made of."""

from amaranth import Cat, Const, Module, Mux, Signal, Value

from dstc_hw.logic import named


def registered(m: Module, value: Value, name: str) -> Signal:
    """`value`, one cycle later."""
    register = Signal(value.shape(), name=name, reset_less=True)
    m.d.sync += register.eq(value)
    return register


def normalise(m: Module, word: Value) -> tuple[Value, Value]:
    """`word` shifted until its top bit is set, and by how many places."""
    places: list[Value] = []
    for level in reversed(range((len(word) - 1).bit_length())):
        step = 1 << level
        empty = named(m, word[-step:] == 0, f"empty_{step}")
        word = named(m, Mux(empty, word.shift_left(step)[: len(word)], word), f"left_{step}")
        places.insert(0, empty)
    return word, Cat(places)


def shift_right_sticky(word: Value, places: Value) -> Value:
    """`word >> places`, above one more bit that is set if any ones fell off."""
    kept = (Const(2 ** len(word) - 1) << places)[: len(word)]
    return Cat((word & ~kept).any(), word >> places)
