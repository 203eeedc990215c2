"""Operations on words that the floating-point units are made of."""

from amaranth import Cat, Module, Mux, Signal, Value


def named(m: Module, name: str, value: Value) -> Signal:
    """A wire. Amaranth builds an expression again at each use, and a wire only once."""
    wire = Signal(value.shape(), name=name)
    m.d.comb += wire.eq(value)
    return wire


def registered(m: Module, name: str, value: Value) -> Signal:
    """`value`, one cycle later."""
    register = Signal(value.shape(), name=name, reset_less=True)
    m.d.sync += register.eq(value)
    return register


def normalise(m: Module, word: Value) -> tuple[Value, Value]:
    """`word` shifted until its top bit is set, and by how many places."""
    places: list[Value] = []
    for level in reversed(range((len(word) - 1).bit_length())):
        step = 1 << level
        empty = named(m, f"empty_{step}", word[-step:] == 0)
        word = named(m, f"left_{step}", Mux(empty, word.shift_left(step)[: len(word)], word))
        places.insert(0, empty)
    return word, Cat(places)


def shift_right_sticky(m: Module, word: Value, places: Value) -> Value:
    """`word >> places`, above one more bit that is set if any ones fell off."""
    lost = word & ~(Value.cast(2 ** len(word) - 1) << places)
    return Cat(lost.any(), word >> places)
