"""Buffers of one tile, between the core's beats and memory's row-by-row order.

On memory's side, sums move in *groups*: one row of a beat.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.core.streams import beat_layout
from dstc_hw.logic import select_block, transfer
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS

from .scratchpad import ram


def groups(config: Config) -> int:
    return config.tile**2 // config.cols


def _locate(config: Config, group: Value) -> tuple[Value, Value]:
    """The beat that holds a group, and its row there."""
    across, height = exact_log2(config.beat_grid[1]), exact_log2(config.beat_shape[0])
    return Cat(group[:across], group[across + height :]), group[across : across + height]


class CBuffer(wiring.Component):
    """Takes a whole tile, and then offers it."""

    sums: stream.Interface
    c: stream.Interface

    def __init__(self, config: Config) -> None:
        self._config = config
        sums, beats = (
            stream.Signature(config.cols * SUM_BITS),
            stream.Signature(beat_layout(config)),
        )
        super().__init__({"sums": In(sums), "c": Out(beats)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, c, width = self._config, self.c, len(self.sums.p)
        write, read = ram(m, "beats", len(c.p.sums.as_value()), config.beats, granularity=width)
        group = Signal(range(groups(config)))
        beat, row = _locate(config, group)
        m.d.comb += [
            self.sums.ready.eq(~c.valid),
            write.en.eq(transfer(self.sums) << row),
            write.addr.eq(beat),
            write.data.eq(self.sums.p.replicate(config.beat_shape[0])),
            read.addr.eq(c.p.index + transfer(c)),
            c.p.sums.eq(read.data),
            c.p.last.eq(c.p.index.all()),
        ]
        index = Signal.like(c.p.index)
        m.d.comb += c.p.index.eq(index)
        m.d.sync += index.eq(read.addr)
        with m.If(transfer(self.sums)):
            m.d.sync += [group.eq(group + 1), c.valid.eq(group.all())]
        with m.If(transfer(c) & c.p.last):
            m.d.sync += c.valid.eq(0)
        return m


class DBuffer(wiring.Component):
    """Takes a tile's packet, and is then `full` until `release`.

    `sums` is the `group` of the last cycle with `read`.
    """

    d: stream.Interface
    full: Signal
    release: Signal
    read: Signal
    group: Signal
    sums: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "d": In(stream.Signature(beat_layout(config))),
                "full": Out(1),
                "release": In(1),
                "read": In(1),
                "group": In(range(groups(config))),
                "sums": Out(config.cols * SUM_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, d = self._config, self.d
        write, read = ram(m, "beats", len(d.p.sums.as_value()), config.beats)
        beat, row = _locate(config, self.group)
        written = Signal(config.beats)
        was_written = Signal()
        read_row = Signal(len(row))
        m.d.comb += [
            d.ready.eq(~self.full),
            write.en.eq(transfer(d)),
            write.addr.eq(d.p.index),
            write.data.eq(d.p.sums),
            read.en.eq(self.read),
            read.addr.eq(beat),
            self.sums.eq(Mux(was_written, select_block(read.data, len(self.sums), read_row), 0)),
        ]
        with m.If(self.read):
            m.d.sync += [was_written.eq(written.bit_select(beat, 1)), read_row.eq(row)]
        with m.If(transfer(d)):
            m.d.sync += [written.eq(written | 1 << d.p.index), self.full.eq(d.p.last)]
        with m.If(self.release):
            m.d.sync += [written.eq(0), self.full.eq(0)]
        return m
