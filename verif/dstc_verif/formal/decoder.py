"""The decoders match each packed value with the position of its bit."""

from typing import Any

from amaranth import Array, Cat

from dstc_hw.core.decoder import Decoder, Locator
from dstc_hw.engines.decoupled.dealer import Dealer
from dstc_hw.logic import named, transfer
from dstc_model.config import Config

from .monitor import Monitor
from .places import assume_packs_fit, members_of, slot_of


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


def dealer_fills_entries(monitor: Monitor, config: Config) -> None:
    """A group's n-th non-zero, by step and then by member, is its n-th entry."""
    dealer = monitor.add(Dealer(config))
    moved_on = monitor.past(~dealer.o.valid | dealer.o.ready)
    taken, pack = monitor.past(transfer(dealer.i), 2) & moved_on, monitor.past(dealer.i.p, 2)
    monitor.require("a pack comes out after two cycles", dealer.o.valid, when=taken)
    assume_packs_fit(monitor, config, dealer.i.p)
    for side, groups in ("a", config.rows), ("b", config.cols):
        piece, dealt = pack[side], dealer.o.p[side]
        step, member = monitor.free(range(config.pack)), monitor.free(range(config.tile // groups))
        for group in range(groups):
            members = members_of(config, group, groups)
            bits = Cat(
                piece.bitmap[n * config.tile + m] for n in range(config.pack) for m in members
            )
            place = named(monitor.m, step * config.tile + Array(members)[member], "place")
            rank = named(monitor.m, slot_of(bits, Cat(member, step)), "rank")
            value = Array(piece["values"])[slot_of(piece.bitmap, place)]
            found = Array(Cat(dealt.tags[n].step, dealt.entries[n]) for n in members)[rank]
            present = taken & piece.bitmap.bit_select(place, 1)
            monitor.require("an entry is its non-zero", found == Cat(step, value, member), present)
            used = Cat(dealt.tags[n].used for n in members)
            count = named(monitor.m, slot_of(bits, len(bits)), "count")
            monitor.require("each set bit uses one entry", used == (1 << count) - 1, when=taken)
        monitor.cover(f"a full group on {side}", present & step.all() & (rank == len(members) - 1))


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
