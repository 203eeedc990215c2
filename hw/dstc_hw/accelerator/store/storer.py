"""From the core's results to memory, as a plain matrix or as a slab, or into a pooling."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.accelerator.streams import STORE, StoreKind, written_layout
from dstc_hw.accelerator.tile_buffers import DBuffer
from dstc_hw.core.streams import beat_layout
from dstc_hw.logic import below, fill_in, named, select, transfer
from dstc_model.config import Config
from dstc_model.isa.instructions import TABLE_WORDS
from dstc_model.isa.widths import store_lanes

from .finishing import SumFinisher, is_final
from .writer import Writer


class Storer(wiring.Component):
    """Runs one instruction at a time. The next tile may come as soon as a store has read its own.

    `clipped` says how many values to count in this cycle.
    """

    store: stream.Interface
    d: stream.Interface
    segment: stream.Interface
    clipped: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "store": In(stream.Signature(STORE)),
                "d": In(stream.Signature(beat_layout(config))),
                "segment": Out(stream.Signature(written_layout(config))),
                "clipped": Out(range(store_lanes(config) + 1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, store, write = Module(), self.store, self.store.p.detail.write
        m.submodules.tile = tile = DBuffer(self._config)
        m.submodules.finisher = finisher = SumFinisher(self._config)
        m.submodules.writer = writer = Writer(self._config)
        wiring.connect(m, wiring.flipped(self.d), tile.d)
        wiring.connect(m, finisher.tile, tile.read)
        wiring.connect(m, finisher.o, writer.i)
        wiring.connect(m, writer.o, wiring.flipped(self.segment))

        writes, pools = (
            store.valid & (store.p.kind == k) for k in (StoreKind.WRITE, StoreKind.POOL)
        )
        self._visit(m, finisher.i, writes & tile.full, writer.done)
        updated = self._update(m, finisher, store.valid & ~writes & ~pools)
        m.d.comb += [
            finisher.store.eq(write),
            writer.store.eq(write),
            tile.release.eq(finisher.release),
            tile.hold.eq(pools & tile.full),
            tile.rows.eq(write.rows),
            store.ready.eq(writer.done | tile.hold | updated),
            self.clipped.eq(finisher.clipped),
        ]
        return m

    def _visit(self, m: Module, visits: stream.Interface, can_read: Value, done: Value) -> None:
        """Each group in use, row by row.

        A compact slab goes through them twice, as its empty blocks decide where its values start.
        """
        config, write = self._config, self.store.p.detail.write
        lanes = store_lanes(config)
        column = Signal(range(config.tile // lanes))
        row = Signal(range(config.tile))
        surveyed = Signal()
        visited = Signal()
        left = named(m, (write.columns - column * lanes)[: len(write.columns)], "left")
        m.d.comb += [
            visits.valid.eq(can_read & ~visited),
            visits.p.group.eq(Cat(column, row)),
            visits.p.used.eq(below(left, lanes)),
            visits.p.ends_row.eq(left <= lanes),
            visits.p.last_row.eq(row + 1 == write.rows),
            visits.p.survey.eq(write.compact & ~surveyed),
        ]
        with m.If(done):
            m.d.sync += [surveyed.eq(0), visited.eq(0)]
        with m.Elif(transfer(visits) & visits.p.ends_row):
            m.d.sync += [column.eq(0), row.eq(Mux(visits.p.last_row, 0, row + 1))]
            m.d.sync += [surveyed.eq(surveyed | visits.p.last_row), visited.eq(is_final(visits.p))]
        with m.Elif(transfer(visits)):
            m.d.sync += column.eq(column + 1)

    def _update(self, m: Module, finisher: SumFinisher, sets: Value) -> Value:
        """A ROW, SCALES or TABLE sets an entry a cycle. Return whether this is its last."""
        kind, setting = self.store.p.kind, self.store.p.detail.setting
        number = Signal(range(TABLE_WORDS))
        entry = named(m, setting.first + number, "entry")
        last = named(m, sets & ((kind == StoreKind.ROW) | (number == TABLE_WORDS - 1)), "updated")
        fill_in(
            m,
            finisher.update,
            setting,
            sets_source=sets & (kind == StoreKind.ROW),
            sets_scale=sets & (kind != StoreKind.TABLE) & (entry < self._config.tile),
            sets_table=sets & (kind == StoreKind.TABLE),
            entry=entry,
            word=select((setting.words[n] for n in range(TABLE_WORDS)), number),
        )
        m.d.sync += number.eq(Mux(last, 0, number + sets))
        return last
