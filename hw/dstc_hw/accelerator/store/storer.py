"""From the core's results to memory, as sums or as a slab, or into the pool."""

from enum import IntEnum
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from dstc_hw.accelerator.streams import HEADER, LINE_BITS, STORE, WRITE_PORT
from dstc_hw.accelerator.tile_buffers import DBuffer, groups
from dstc_hw.accelerator.words import divided_up, packed, packing_moves, popcount, turned
from dstc_hw.arithmetic import circuits_of
from dstc_hw.core.streams import beat_layout
from dstc_hw.pipeline import Pipeline
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.config.queues import store_stages
from dstc_model.isa.memory import block_bits, store_lines

from .finishing import finish
from .line_packer import LinePacker

HEADER_WORD = 1 << ceil_log2(HEADER.size)


class StorePass(IntEnum):
    """Sums take the first two passes, and a slab the next five, which read the tile three times."""

    REQUEST_SUMS = 0
    SUMS = 1
    SURVEY = 2
    REQUEST_SLAB = 3
    HEADER = 4
    BITMAPS = 5
    VALUES = 6
    POOL = 7


class Storer(wiring.Component):
    """Runs one instruction at a time, and takes it from `store` once its last line has left."""

    store: stream.Interface
    d: stream.Interface
    memory: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        stores, beats = stream.Signature(STORE), stream.Signature(beat_layout(config))
        super().__init__({"store": In(stores), "d": In(beats), "memory": Out(WRITE_PORT)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, store, circuits = self._config, self.store.p, circuits_of(self._config.dtype)
        m.submodules.tile = tile = DBuffer(config)
        m.submodules.packer = packer = LinePacker(
            width=max(config.cols * SUM_BITS, HEADER_WORD),
            unit=min(config.cols, 8),
            spill=(config.cols - 1) * config.dtype.bits,
        )
        wiring.connect(m, wiring.flipped(self.d), tile.d)
        wiring.connect(m, packer.o, wiring.flipped(self.memory.line))

        all_packed = Signal()
        visits = self._visits(m, tile, finished=all_packed & packer.empty)
        p = Pipeline(m, visits)
        finish(m, config, p, self.store, tile)
        p.register(values=[circuits.narrow(m, each, store.shift) for each in p.sums])
        bitmap = Cat(value.any() for value in p.values)
        p.register(bitmap=bitmap, moves=packing_moves(m, bitmap), count=popcount(m, bitmap))
        p.register(values=packed(m, Cat(p.values), p.bitmap, p.moves))
        p.check_stages(store_stages(config.dtype.floating))
        moves = self._emit(m, p, packer)
        with m.If(moves & p.final):
            m.d.sync += all_packed.eq(1)
        with m.If(tile.release):
            m.d.sync += all_packed.eq(0)
        return m

    def _visits(self, m: Module, tile: DBuffer, finished: Value) -> stream.Interface:
        """Each pass in turn: an item for each group of sums, or just one if it reads none."""
        kind = Signal(range(len(StorePass)))
        group = Signal.like(tile.group)
        store = self.store.p
        layout = {"kind": len(kind), "group": len(group), "end_of_pass": 1, "final": 1}
        visits = stream.Signature(data.StructLayout(layout)).create()
        reads_none = kind.matches(StorePass.REQUEST_SUMS, StorePass.REQUEST_SLAB, StorePass.HEADER)
        end = group.all() | reads_none
        final = end & kind.matches(StorePass.SUMS, StorePass.VALUES, StorePass.POOL)
        m.d.comb += visits.p.eq(Cat(kind, group, end, final))
        with m.FSM():
            with m.State("idle"):
                first = Mux(store.encode, StorePass.SURVEY, StorePass.REQUEST_SUMS)
                m.d.sync += kind.eq(Mux(store.pools, StorePass.POOL, first))
                with m.If(self.store.valid & store.sets_row):
                    m.d.comb += self.store.ready.eq(1)
                with m.Elif(self.store.valid & tile.full):
                    m.next = "visit"
            with m.State("visit"):
                m.d.comb += visits.valid.eq(1)
                with m.If(visits.ready):
                    m.d.sync += [group.eq(Mux(end, 0, group + 1)), kind.eq(kind + end)]
                    with m.If(visits.p.final):
                        m.next = "finish"
            with m.State("finish"), m.If(finished):
                m.d.comb += [self.store.ready.eq(1), tile.release.eq(1)]
                m.next = "idle"
        return visits

    def _emit(self, m: Module, p: Pipeline, packer: LinePacker) -> Value:
        """The pipeline's end. Return whether an item leaves it."""
        config, span, bits = self._config, self.memory.span, self._config.dtype.bits
        groups_per_block = block_bits(config) // config.cols
        block = p.group[exact_log2(groups_per_block) :]
        blocks = Signal(groups(config) // groups_per_block)
        count = Signal(range(config.tile**2 + 1))
        run = packer.i
        ready = Signal()
        valid = p.end(ready)
        values = turned(
            m, p.values, packer.place[exact_log2(bits) :][: exact_log2(config.cols)], bits
        )

        def request(lines: Any) -> None:
            m.d.comb += [span.valid.eq(valid), ready.eq(span.ready), span.p.lines.eq(lines)]

        def append(run_bits: Any, length: Any) -> None:
            m.d.comb += [run.valid.eq(valid), ready.eq(run.ready), run.p.length.eq(length)]
            m.d.comb += run.p.bits.eq(run_bits.replicate(len(run.p.bits) // len(run_bits)))

        m.d.comb += [span.p.address.eq(self.store.p.address), run.p.end.eq(p.end_of_pass)]
        with m.Switch(p.kind):
            with m.Case(StorePass.REQUEST_SUMS):
                request(store_lines(config, encode=False))
            with m.Case(StorePass.SUMS):
                append(Cat(p.sums), config.cols * SUM_BITS)
            with m.Case(StorePass.SURVEY):
                m.d.comb += ready.eq(1)
                with m.If(valid):
                    m.d.sync += [
                        blocks.eq(blocks | p.bitmap.any() << block),
                        count.eq(count + p.count),
                    ]
            with m.Case(StorePass.REQUEST_SLAB):
                bitmap_lines = divided_up(sum(iter(blocks)), LINE_BITS // block_bits(config))
                request(1 + bitmap_lines + divided_up(count, LINE_BITS // bits))
            with m.Case(StorePass.HEADER):
                header = blocks | count.shift_left(HEADER["count"].offset)
                append(header | Const(0, HEADER_WORD), HEADER.size)
            with m.Case(StorePass.BITMAPS):
                append(p.bitmap, Mux(blocks.bit_select(block, 1), config.cols, 0))
            with m.Case(StorePass.VALUES):
                append(values, p.count * bits)
            with m.Case(StorePass.POOL):
                m.d.comb += ready.eq(1)
        with m.If(self.store.ready):
            m.d.sync += [blocks.eq(0), count.eq(0)]
        return valid & ready
