"""The bitmap decoders: they match a piece's packed values with the set bits of its bitmap.

The value of bit p sits in slot p - gaps(p), where gaps(p) counts the zeros below p. Moving every
value by one binary digit of its gaps at a time never makes two collide, so log2(tile) ranks of
two-way multiplexers do the work of a crossbar.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.logic import named, select
from dstc_hw.pipeline import Stage, StreamBlock
from dstc_model.config import Config

from .streams import step_layout


class Decoder(StreamBlock):
    """Moves each value to the slot of its bit. Latency 1, a step every cycle.

    Slots whose bit is clear hold anything.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(step_layout(config), step_layout(config))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tile = self._config.tile
        planes = data.ArrayLayout(tile, exact_log2(tile))
        m.submodules.stage = stage = Stage(
            data.StructLayout({"step": step_layout(self._config), "a": planes, "b": planes})
        )
        _pass_handshake(m, self, stage)
        m.d.comb += [stage.i.p.step.eq(self.i.p), self.o.p.eq(stage.o.p.step)]
        for side in "ab":
            m.d.comb += stage.i.p[side].eq(Cat(gap_digits(m, self.i.p[side].bitmap)))
            values = list(stage.o.p.step[side]["values"])
            for digit, moves in reversed(list(enumerate(stage.o.p[side]))):
                distance = 1 << digit
                values[distance:] = [
                    named(m, Mux(moves[p], values[p - distance], values[p]), f"{side}_moved")
                    for p in range(distance, tile)
                ]
            m.d.comb += self.o.p[side]["values"].eq(Cat(values))
        return m


def located_layout(config: Config) -> data.StructLayout:
    """Packed values with the position of each, and a mask of the slots in use."""
    piece = data.StructLayout(
        {
            "values": data.ArrayLayout(config.dtype.bits, config.tile),
            "positions": data.ArrayLayout(range(config.tile), config.tile),
            "used": config.tile,
        }
    )
    return data.StructLayout({"a": piece, "b": piece})


class Locator(StreamBlock):
    """Leaves the values packed and finds the position of each. Latency 1, a step every cycle."""

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(step_layout(config), located_layout(config))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        tile = self._config.tile
        m.submodules.stage = stage = Stage(located_layout(self._config))
        _pass_handshake(m, self, stage)
        m.d.comb += self.o.p.eq(stage.o.p)
        for side in "ab":
            used = self.i.p[side].bitmap
            # Plane d holds digit d of every slot's position, so that all slots move in one word.
            planes: list[Value] = [
                Cat(Const(p >> digit & 1, 1) for p in range(tile))
                for digit in range(exact_log2(tile))
            ]
            for digit, moves in enumerate(gap_digits(m, used)):
                arrives = named(m, (used & moves) >> (1 << digit), f"{side}_arrives")
                used = named(m, used & ~moves | arrives, f"{side}_used")
                planes = [
                    named(m, plane >> (1 << digit) & arrives | plane & ~arrives, f"{side}_plane")
                    for plane in planes
                ]
            m.d.comb += [
                stage.i.p[side]["values"].eq(self.i.p[side]["values"]),
                stage.i.p[side].positions.eq(Cat(Cat(bits) for bits in zip(*planes, strict=True))),
                stage.i.p[side].used.eq(used),
            ]
        return m


class Selector(wiring.Component):
    """One output of a crossbar, for values whose order changes: the one at `place`."""

    values: Any
    place: Signal
    value: Signal

    def __init__(self, config: Config) -> None:
        values, value = data.ArrayLayout(config.dtype.bits, config.tile), config.dtype.bits
        super().__init__(
            {"values": In(values), "place": In(range(config.tile)), "value": Out(value)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.value.eq(select(self.values, self.place))
        return m


def sums_before(m: Module, terms: list[Value], width: int) -> list[Value]:
    """The totals of none of the terms, of the first, and so on up to all, cut to `width` bits."""

    def running_sums(some: list[Value]) -> list[Value]:
        if len(some) <= 1:
            return some
        low, high = running_sums(some[: len(some) // 2]), running_sums(some[len(some) // 2 :])
        bits = min(width, sum((1 << len(term)) - 1 for term in some).bit_length())
        return [*low, *(named(m, (low[-1] + each)[:bits], "total") for each in high)]

    return [Const(0, 1), *running_sums(terms)]


def gap_digits(m: Module, bitmap: Value) -> list[Value]:
    """Plane d holds, for every position, digit d of the number of zeros below it."""
    counts = sums_before(m, [~bit for bit in bitmap[:-1]], exact_log2(len(bitmap)))
    return [
        named(m, Cat(n[digit] if digit < len(n) else Const(0, 1) for n in counts), "gap_digits")
        for digit in range(exact_log2(len(bitmap)))
    ]


def _pass_handshake(m: Module, outer: Any, stage: Stage) -> None:
    m.d.comb += [
        stage.i.valid.eq(outer.i.valid),
        outer.i.ready.eq(stage.i.ready),
        outer.o.valid.eq(stage.o.valid),
        stage.o.ready.eq(outer.o.ready),
    ]
