"""One operand scratchpad: its slots, its rows of bitmaps and its lines of values."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_model.config import Config
from dstc_model.isa.instructions import SLOT_BITS, Pad
from dstc_model.isa.memory import SLAB_BLOCKS, block_bits, capacity

from .streams import LINE_BITS


def ram(m: Module, name: str, shape: Any, depth: int, **write: Any) -> tuple[Any, Any]:
    """The write port and the registered read port of a RAM that the area report lists apart."""
    attributes: Any = {"dstc_scratchpad": 1}
    cells: Any = memory.Memory(shape=shape, depth=depth, init=[], attrs=attributes)
    m.submodules[name] = cells
    return cells.write_port(**write), cells.read_port()


def _shapes(config: Config) -> dict[str, tuple[Any, Any]]:
    """The address and the contents of each RAM, wide enough for the largest scratchpad."""
    rows, lines = capacity(config, Pad.B)
    values = range(lines * LINE_BITS // config.dtype.bits)
    return {
        "slot": (SLOT_BITS, data.StructLayout({"blocks": SLAB_BLOCKS, "row": range(rows)})),
        "row": (range(rows), data.StructLayout({"bitmaps": block_bits(config), "value": values})),
        "line": (range(lines), LINE_BITS),
        "value": (values, config.tile * config.dtype.bits),
    }


def fill_signature(config: Config) -> wiring.Signature:
    """`en` has a bit for each scratchpad."""
    shapes = _shapes(config)
    return wiring.Signature(
        {name: Out(_port(len(Pad), *shapes[name], Out)) for name in ("slot", "row", "line")}
    )


def look_signature(config: Config) -> wiring.Signature:
    """Each `data` answers the last enabled `addr`. `value` gives a whole piece from any place."""
    shapes = _shapes(config)
    return wiring.Signature(
        {name: Out(_port(1, *shapes[name], In)) for name in ("slot", "row", "value")}
    )


def _port(enables: int, address: Any, contents: Any, flow: Any) -> wiring.Signature:
    return wiring.Signature({"en": Out(enables), "addr": Out(address), "data": flow(contents)})


class Scratchpad(wiring.Component):
    fill: Any
    look: Any

    def __init__(self, config: Config, pad: Pad) -> None:
        self._config, self._pad = config, pad
        super().__init__({"fill": In(fill_signature(config)), "look": In(look_signature(config))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bits, (rows, lines) = self._config.dtype.bits, capacity(self._config, self._pad)
        for name, depth in ("slot", 1 << SLOT_BITS), ("row", rows):
            fill, look = getattr(self.fill, name), getattr(self.look, name)
            write, read = ram(m, f"{name}s", fill.data.shape(), depth)
            m.d.comb += [write.en.eq(fill.en[self._pad]), write.addr.eq(fill.addr)]
            m.d.comb += [write.data.eq(fill.data), look.data.eq(read.data)]
            m.d.comb += [read.en.eq(look.en), read.addr.eq(look.addr)]

        # A piece may straddle two lines, so even and odd lines are in RAMs of their own.
        fill, look = self.fill.line, self.look.value
        place_bits = exact_log2(LINE_BITS // bits)
        line, halves = look.addr[place_bits:], []
        for parity, name in enumerate(("even_lines", "odd_lines")):
            write, read = ram(m, name, LINE_BITS, lines // 2)
            m.d.comb += [
                write.en.eq(fill.en[self._pad] & (fill.addr[0] == parity)),
                write.addr.eq(fill.addr >> 1),
                write.data.eq(fill.data),
                read.en.eq(look.en),
                read.addr.eq((line + 1 - parity) >> 1),
            ]
            halves.append(read.data)
        place, odd = Signal(place_bits, reset_less=True), Signal(reset_less=True)
        with m.If(look.en):
            m.d.sync += [place.eq(look.addr), odd.eq(line[0])]
        both = Cat(Mux(odd, halves[1], halves[0]), Mux(odd, halves[0], halves[1]))
        m.d.comb += look.data.eq(both >> Cat(Const(0, exact_log2(bits)), place))
        return m
