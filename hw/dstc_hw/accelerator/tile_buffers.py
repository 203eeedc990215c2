"""Buffers of one tile, between the core's beats and memory's row-by-row order.

On memory's side, sums move in *groups*: one row of a beat.
"""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.core.streams import beat_layout
from dstc_hw.logic import below, named, select, select_block, transfer
from dstc_hw.pipeline import Pipeline, new_stream, queued
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.config.queues import BIASES_AHEAD
from dstc_model.isa.instructions import Bias

from .scratchpad import ram, ram_port
from .streams import BIAS, LINE_BITS
from .words import divided_up, rank, split, spread

SUMS_PORT = wiring.Signature(
    {
        "claim": Out(stream.Signature(BIAS)),
        "line": Out(stream.Signature(data.StructLayout({"data": LINE_BITS, **BIAS.members}))),
    }
)
"""A tile's C first claims its room in the C buffer. Its lines then come as they lie in memory."""


def groups(config: Config) -> int:
    return config.tile**2 // config.cols


def group_port(config: Config) -> wiring.Signature:
    """Reads the D buffer as a RAM of groups."""
    return ram_port(1, range(groups(config)), config.cols * SUM_BITS, In)


def _locate(config: Config, group: Value) -> tuple[Value, Value]:
    """The beat that holds a group, and its row there."""
    across, height = exact_log2(config.beat_grid[1]), exact_log2(config.beat_shape[0])
    return Cat(group[:across], group[across + height :]), group[across : across + height]


def _beats_of(config: Config, rows: Value) -> Value:
    """How many beats hold a tile's first rows."""
    return divided_up(rows, config.beat_shape[0]).shift_left(exact_log2(config.beat_grid[1]))


def _rows_in(config: Config, beat: Value, rows: Value) -> Value:
    """A bit for each row of a beat: whether it is among the tile's first `rows`."""
    top = beat[exact_log2(config.beat_grid[1]) :] * config.beat_shape[0]
    return Cat(top + n < rows for n in range(config.beat_shape[0]))


class CBuffer(wiring.Component):
    """A ring of beats, in which a bias keeps only those that differ. So it holds several tiles'.

    It takes a beat of a bias, or a group of whole rows, a cycle. It offers a tile once all is in.
    """

    sums: Any
    c: stream.Interface

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__({"sums": In(SUMS_PORT), "c": Out(stream.Signature(beat_layout(config)))})

    def elaborate(self, platform: object) -> Module:
        m, config, claim = Module(), self._config, self.sums.claim
        width, claimed = config.cols * SUM_BITS, new_stream(BIAS, "claimed")
        write, read = ram(m, "beats", config.beat_shape[0] * width, config.beats, granularity=width)
        tiles = queued(m, "tiles", claimed, BIASES_AHEAD)
        free = Signal(range(config.beats + 1), init=config.beats)
        complete = Signal(range(BIASES_AHEAD + 1))
        needed = self._words(m, claim.p)
        m.d.comb += [
            claim.ready.eq(claimed.ready & (needed <= free)),
            claimed.valid.eq(transfer(claim)),
            claimed.p.eq(claim.p),
        ]
        freed = self._offer(m, read, tiles, complete.any())
        m.d.sync += free.eq(free + freed - Mux(transfer(claim), needed, 0))
        m.d.sync += complete.eq(complete + self._fill(m, write) - transfer(tiles))
        return m

    def _words(self, m: Module, bias: Any) -> Value:
        """Of the ring, for each form: a word for each row of beats, each column, or each beat."""
        config = self._config
        down = divided_up(bias.rows, config.beat_shape[0])
        words = select([down, config.beat_grid[1], _beats_of(config, bias.rows)], bias.form)
        return named(m, words[: config.beats.bit_length()], "words")

    def _fill(self, m: Module, write: Any) -> Value:
        """Return whether a tile's last sums are written."""
        config, line, height = self._config, self.sums.line, self._config.beat_shape[0]
        start = Signal(range(config.beats))
        step = Signal(range(groups(config)))
        by_row, whole = (line.p.form == form for form in (Bias.BY_ROW, Bias.WHOLE_ROWS))
        words, (beat, row) = self._words(m, line.p), _locate(config, step)
        last = named(m, step + 1 == Mux(whole, line.p.rows * config.beat_grid[1], words), "last")
        of_rows, group = (
            named(m, select_block(line.p.data, count * SUM_BITS, step), "part")
            for count in (height, config.cols)
        )
        biases = Cat(each.replicate(config.cols) for each in split(of_rows, SUM_BITS))
        line_ends = (step[: exact_log2(LINE_BITS // len(each))].all() for each in (of_rows, group))
        m.d.comb += [
            line.ready.eq(last | Mux(by_row, *line_ends)),
            write.en.eq(Mux(line.valid, Mux(whole, 1 << row, (1 << height) - 1), 0)),
            write.addr.eq(start + Mux(whole, beat, step)),
            write.data.eq(Mux(by_row, biases, group.replicate(height))),
        ]
        with m.If(line.valid):
            m.d.sync += [step.eq(Mux(last, 0, step + 1)), start.eq(start + Mux(last, words, 0))]
        return line.valid & last

    def _offer(self, m: Module, read: Any, tiles: Any, complete: Value) -> Value:
        """Give the beats of the rows in use. Return how many words that frees."""
        config, tile, across = self._config, tiles.p, exact_log2(self._config.beat_grid[1])
        start = Signal(range(config.beats))
        index = Signal(range(config.beats))
        beats, words = new_stream(0, "beats"), self._words(m, tile)
        last = named(m, index + 1 == _beats_of(config, tile.rows), "last_beat")
        m.d.comb += [beats.valid.eq(complete), tiles.ready.eq(transfer(beats) & last)]
        with m.If(transfer(beats)):
            m.d.sync += [index.eq(Mux(last, 0, index + 1)), start.eq(start + Mux(last, words, 0))]

        p = Pipeline(m, beats)
        word = start + select([index[across:], index[:across], index], tile.form)
        used = _rows_in(config, index, tile.rows)
        (sums,) = p.read([read], [word], index=index, last=last, used=used, words=words)
        p.let(sums=split(named(m, sums & spread(p.used, config.cols * SUM_BITS), "sums"), SUM_BITS))
        p.into(self.c)
        return Mux(transfer(self.c) & p.last, p.words, 0)


class DBuffer(wiring.Component):
    """Takes a tile's packet, and is then `full`, and can be `read`, until `release` or `hold`.

    After `hold` it keeps so many `rows`, and the next packet replaces only smaller sums there. That
    takes a cycle for each beat of those rows, even for one that the packet leaves out.
    """

    d: stream.Interface
    full: Signal
    release: Signal
    hold: Signal
    rows: Signal
    read: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "d": In(stream.Signature(beat_layout(config))),
                "full": Out(1),
                "release": In(1),
                "hold": In(1),
                "rows": In(range(config.tile + 1)),
                "read": In(group_port(config)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, d = self._config, self.d
        write, read = ram(m, "beats", len(d.p.sums.as_value()), config.beats)
        written = Signal(config.beats)  # the other beats hold +0
        ended = Signal()
        pooling = Signal()
        held_rows = Signal.like(self.rows)
        index = Signal(range(config.beats))

        present = named(m, ~ended & (~pooling | (d.p.index == index)), "present")
        advances = named(m, pooling & (ended | d.valid), "advances")
        beat, row = _locate(config, self.read.addr)
        m.d.comb += [
            self.full.eq(ended & ~pooling),
            d.ready.eq(present),
            write.en.eq(transfer(d) | advances),
            write.addr.eq(Mux(pooling, index, d.p.index)),
            read.en.eq(self.read.en | self.hold | pooling),
            read.addr.eq(Mux(self.read.en, beat, index + advances)),
        ]
        was_written = Signal()
        read_row = Signal(len(row))
        m.d.sync += [was_written.eq(written.bit_select(read.addr, 1)), read_row.eq(row)]
        old = named(m, Mux(was_written, read.data, 0), "old")
        new = named(m, Mux(present, d.p.sums.as_value(), 0), "new")
        pooled = Mux(pooling, _rows_in(config, index, held_rows), 0)
        m.d.comb += self.read.data.eq(select_block(old, len(self.read.data), read_row))
        m.d.comb += write.data.eq(self._larger(named(m, pooled, "pooled"), old, new))

        with m.If(write.en):
            m.d.sync += written.eq(written | 1 << write.addr)
        with m.If(transfer(d)):
            m.d.sync += ended.eq(d.p.last)
        with m.If(advances):
            m.d.sync += index.eq(index + 1)
            with m.If(index + 1 == _beats_of(config, held_rows)):
                m.d.sync += [index.eq(0), pooling.eq(0)]
        with m.If(self.hold):
            m.d.sync += written.eq(written & below(_beats_of(config, self.rows), config.beats))
            m.d.sync += [ended.eq(0), pooling.eq(1), held_rows.eq(self.rows)]
        with m.If(self.release):
            m.d.sync += [written.eq(0), ended.eq(0)]
        return m

    def _larger(self, rows: Value, old: Value, new: Value) -> Value:
        """Of each two sums in these rows of a beat. The other rows are the new ones."""
        floating, sums = self._config.dtype.floating, []
        for n, pair in enumerate(zip(split(old, SUM_BITS), split(new, SUM_BITS), strict=True)):
            stays = rank(pair[0], floating) > rank(pair[1], floating)
            sums.append(Mux(rows[n // self._config.cols] & stays, *pair))
        return Cat(sums)
