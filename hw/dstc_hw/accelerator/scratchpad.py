"""One operand scratchpad: its slots, its rows of bitmaps and its lines of values."""

from typing import Any

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.logic import below, named, select
from dstc_model.config import Config
from dstc_model.isa.instructions import SLOT_BITS, Pad
from dstc_model.isa.memory import LINE_BITS, SLAB_BLOCKS, block_bits, capacity
from dstc_model.isa.widths import line_segments, segment_bits

from .words import spread, turned


def ram(m: Module, name: str, shape: Any, depth: int, **write: Any) -> tuple[Any, Any]:
    """The write port and the registered read port of a RAM that the area report lists apart.

    A word may be used only in the cycle after its read, as some macros hold it no longer, and not
    at all if it was read as it was written.
    """
    attributes: Any = {"dstc_scratchpad": 1, "no_rw_check": 1}
    cells: Any = memory.Memory(shape=shape, depth=depth, init=[], attrs=attributes)
    m.submodules[name] = cells
    return cells.write_port(**write), cells.read_port()


def value_places(config: Config, pad: Pad) -> int:
    return capacity(config, pad).lines * LINE_BITS // config.dtype.bits


def _shapes(config: Config) -> dict[str, tuple[Any, Any]]:
    """The address and the contents of each RAM, wide enough for the largest scratchpad."""
    rows, lines = capacity(config, Pad.B)
    values = range(value_places(config, Pad.B))
    return {
        "slot": (SLOT_BITS, data.StructLayout({"blocks": SLAB_BLOCKS, "row": range(rows)})),
        "row": (range(rows), data.StructLayout({"bitmaps": block_bits(config), "value": values})),
        "segment": (range(lines * line_segments(config)), segment_bits(config)),
        "value": (values, config.tile * config.dtype.bits),
    }


def fill_signature(config: Config) -> wiring.Signature:
    """`en` has a bit for each scratchpad."""
    shapes = _shapes(config)
    return wiring.Signature(
        {name: Out(ram_port(len(Pad), *shapes[name], Out)) for name in ("slot", "row", "segment")}
    )


def look_signature(config: Config) -> wiring.Signature:
    """Each `data` answers the last cycle's `addr`. `value` gives a whole piece from any place."""
    shapes = _shapes(config)
    return wiring.Signature(
        {name: Out(ram_port(1, *shapes[name], In)) for name in ("slot", "row", "value")}
    )


def look_port(config: Config, name: str) -> wiring.Member:
    """The reader's side of the same RAM in each scratchpad."""
    return look_signature(config).members[name].array(len(Pad))


def ram_port(enables: int, address: Any, contents: Any, flow: Any) -> wiring.Signature:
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

        # A piece may straddle two words, so even and odd words are in RAMs of their own. A word is
        # half a segment if that holds a piece, as less then has to be chosen from.
        fill, look, tile = self.fill.segment, self.look.value, self._config.tile
        width = max(tile * bits, len(fill.data) // 2)
        place_bits, per_segment = exact_log2(width // bits), len(fill.data) // width
        word, halves = look.addr[place_bits:], []
        for parity, name in enumerate(("even_words", "odd_words")):
            write, read = ram(m, name, width, lines * LINE_BITS // width // 2)
            written = Cat(Const(parity, per_segment - 1), fill.addr)
            m.d.comb += [
                write.en.eq(fill.en[self._pad] & (written[0] == parity)),
                write.addr.eq(written >> 1),
                write.data.eq(fill.data.word_select(parity % per_segment, width)),
                read.en.eq(look.en),
                read.addr.eq((word + 1 - parity) >> 1),
            ]
            halves.append(read.data)
        m.d.comb += look.data.eq(_piece(m, Cat(halves), look, tile, bits))
        return m


def _piece(m: Module, ring: Value, look: Any, tile: int, bits: int) -> Value:
    """`tile` values from the last cycle's address on, going round.

    They lie in two neighbouring blocks of `tile`, each at a place of its own. So a multiplexer for
    each place and a rotation do, which is far less than a shift of the whole ring.
    """
    turns = exact_log2(tile)
    start = Signal(exact_log2(len(ring) // bits), reset_less=True)
    from_odd = Signal(tile, reset_less=True)
    with m.If(look.en):
        m.d.sync += start.eq(look.addr)
        m.d.sync += from_odd.eq(below(look.addr[:turns], tile) ^ look.addr[turns].replicate(tile))
    offset, block = start[:turns], start[turns:]
    blocks = [ring[n : n + tile * bits] for n in range(0, len(ring), tile * bits)]
    even = named(m, select(blocks[0::2], named(m, block + 1, "next_block")[1:]), "even_block")
    odd = named(m, select(blocks[1::2], block[1:]), "odd_block")
    mask = named(m, spread(from_odd, bits), "mask")
    return turned(m, even & ~mask | odd & mask, offset, -bits)
