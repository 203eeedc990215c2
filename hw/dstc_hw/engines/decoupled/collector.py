"""The operand collector of `decoupled`: a window of the last few steps, dealt to the groups."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.logic import named, select, transfer, union
from dstc_model.config import Config

from .slots import entry_layout, positions, slot_layout, tag_layout


def window_signature(config: Config) -> wiring.Signature:
    """One lane's view of the window, a ring of slots. Masks over slots have a bit for each."""
    slots = config.slots
    return wiring.Signature(
        {
            "arriving": Out(slots),  # the slot being filled, if it has work for this lane
            "older": Out(slots),  # the slots that were filled before the ring last wrapped
            "needed": In(slots),
            "a": Out(_reader_signature(config, config.tile // config.rows)),
            "b": Out(_reader_signature(config, config.tile // config.cols)),
        }
    )


def _reader_signature(config: Config, members: int) -> wiring.Signature:
    tags = data.ArrayLayout(tag_layout(config), members)
    return wiring.Signature(
        {
            "tags": Out(data.ArrayLayout(tags, config.slots)),
            "slot": In(range(config.slots)),
            "number": In(range(members)),
            "entry": Out(entry_layout(config, members)),  # in the same cycle
        }
    )


class GroupStore(wiring.Component):
    """One group's share of the window, which all the lanes of a row or column read at once."""

    write: Signal
    slot: Signal
    tags: Any
    entries: Any
    readers: Any

    def __init__(self, config: Config, members: int, readers: int) -> None:
        self._slots = config.slots
        super().__init__(
            {
                "write": In(1),
                "slot": In(range(config.slots)),
                "tags": In(data.ArrayLayout(tag_layout(config), members)),
                "entries": In(data.ArrayLayout(entry_layout(config, members), members)),
                "readers": Out(_reader_signature(config, members)).array(readers),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        ram: memory.Memory = memory.Memory(shape=self.entries.shape(), depth=self._slots, init=[])
        m.submodules.ram = ram
        write = ram.write_port()
        m.d.comb += [write.en.eq(self.write), write.addr.eq(self.slot), write.data.eq(self.entries)]
        kept_tags = [
            Signal.like(self.tags, name="kept_tags", reset_less=True) for _ in range(self._slots)
        ]
        for slot, tags in enumerate(kept_tags):
            with m.If(self.write & (self.slot == slot)):
                m.d.sync += tags.eq(self.tags)
        for reader in self.readers:
            read = ram.read_port(domain="comb")
            m.d.comb += [
                reader.tags.eq(Cat(kept_tags)),
                read.addr.eq(reader.slot),
                reader.entry.eq(select(read.data, reader.number)),
            ]
        return m


class Collector(wiring.Component):
    """Puts each decoded step or pack into the ring's oldest slot, once no lane needs that slot."""

    step: stream.Interface
    lanes: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "step": In(stream.Signature(slot_layout(config))),
                "lanes": Out(window_signature(config)).array(config.rows, config.cols),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        slot = Signal(range(config.slots))
        older = Signal(config.slots, init=(1 << config.slots) - 1)
        oldest = named(m, older & ~(older << 1)[: config.slots], "oldest")
        needed = union(lane.needed for row in self.lanes for lane in row)
        m.d.comb += self.step.ready.eq(~(needed & oldest).any())
        write = named(m, transfer(self.step), "write")
        with m.If(write & oldest[-1]):
            m.d.sync += [slot.eq(0), older.eq(-1)]
        with m.Elif(write):
            m.d.sync += [slot.eq(slot + 1), older.eq(older << 1)]

        # For each group, a bit for each step of the slot that has a non-zero in it.
        filled: dict[str, list[Signal]] = {"a": [], "b": []}
        for side, groups in ("a", self.lanes), ("b", list(zip(*self.lanes, strict=True))):
            piece = self.step.p[side]
            for group, lanes in enumerate(groups):
                members = positions(config, group, len(groups))
                store = GroupStore(config, len(members), len(lanes))
                m.submodules[f"{side}_group_{group}"] = store
                m.d.comb += [
                    store.write.eq(write),
                    store.slot.eq(slot),
                    store.tags.eq(Cat(piece.tags[n] for n in members)),
                    store.entries.eq(Cat(piece.entries[n] for n in members)),
                ]
                for reader, lane in zip(store.readers, lanes, strict=True):
                    wiring.connect(m, reader, wiring.flipped(getattr(lane, side)))
                steps = union(Mux(tag.used, 1 << tag.step, 0) for tag in store.tags)
                filled[side].append(named(m, steps, f"{side}_filled"))

        arriving = named(m, Mux(write, oldest, 0), "arriving")
        for row, a_filled in zip(self.lanes, filled["a"], strict=True):
            for lane, b_filled in zip(row, filled["b"], strict=True):
                has_work = (a_filled & b_filled).any()
                m.d.comb += [lane.older.eq(older), lane.arriving.eq(Mux(has_work, arriving, 0))]
        return m
