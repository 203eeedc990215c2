"""The decoders match each packed value with the position of its bit."""

from typing import Any

from amaranth import Array

from dstc_hw.core.decoder import Decoder, Locator
from dstc_hw.logic import named, transfer
from dstc_model.config import Config

from .monitor import Monitor
from .places import slot_of


def decoder_places_values(monitor: Monitor, config: Config) -> None:
    decoder = monitor.add(Decoder(config))
    taken, step = _last_step(monitor, decoder)
    for side in "ab":
        piece, decoded = step[side], decoder.o.p[side]
        position, slot, present = _any_position(monitor, piece, side)
        placed = Array(decoded["values"])[position] == Array(piece["values"])[slot]
        monitor.require("a value is at its bit's position", placed, when=taken & present)
        monitor.require("the bitmap is kept", decoded.bitmap == piece.bitmap, when=taken)


def locator_finds_positions(monitor: Monitor, config: Config) -> None:
    locator = monitor.add(Locator(config))
    taken, step = _last_step(monitor, locator)
    for side in "ab":
        piece, located = step[side], locator.o.p[side]
        position, slot, present = _any_position(monitor, piece, side)
        placed = Array(located.positions)[slot] == position
        monitor.require("a value has its bit's position", placed, when=taken & present)
        monitor.require("the values are kept", located["values"] == piece["values"], when=taken)
        used = (1 << named(monitor.m, slot_of(piece.bitmap, config.tile), "count")) - 1
        monitor.require("each set bit uses one slot", located.used == used, when=taken)


def _last_step(monitor: Monitor, decoder: Any) -> tuple[Any, Any]:
    """Whether a step was taken in the cycle before, and that step."""
    i, o = decoder.i, decoder.o
    taken, held = monitor.past(transfer(i)), monitor.past(o.valid & ~o.ready)
    monitor.require("one step goes out for each that comes in", o.valid == taken + held)
    return taken, monitor.past(i.p)


def _any_position(monitor: Monitor, piece: Any, side: str) -> tuple[Any, Any, Any]:
    """A position, the slot of its value, and its bit."""
    tile = len(piece.bitmap)
    position = monitor.free(range(tile))
    slot = named(monitor.m, slot_of(piece.bitmap, position), "slot")
    present = piece.bitmap.bit_select(position, 1)
    monitor.cover(f"the longest move on {side}", present & (position - slot == tile - 1))
    monitor.cover(f"a full piece on {side}", present & (slot == tile - 1))
    return position, slot, present
