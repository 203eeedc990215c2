"""Buffers of one tile, between the core's beats and memory's row-by-row order.

On memory's side, sums move in *groups*: one row of a beat.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.core.streams import beat_layout
from dstc_hw.logic import delayed, named, select, select_block, transfer
from dstc_hw.pipeline import Pipeline, new_stream, queued
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.config.queues import BIASES_AHEAD
from dstc_model.isa.instructions import Bias
from dstc_model.isa.memory import LINE_BITS

from .scratchpad import ram, ram_port
from .streams import BIAS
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
        return Value.cast(line.valid & last)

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


def _held(m: Module, group: Value, written: Value, rectified: Value) -> Value:
    """The sums that a group of the D buffer's RAM stands for."""
    kept = (Mux(written & ~(rectified & sum_[-1]), sum_, 0) for sum_ in split(group, SUM_BITS))
    return named(m, Cat(kept), "held")


class DBuffer(wiring.Component):
    """Takes a tile's packet, and is then `full`, and can be `read`, until `release` or `hold`.

    After `hold` it keeps so many `rows`, and the next packet replaces only smaller sums there. A
    beat that the packet leaves out is all +0, so the sums held there are only marked: when they are
    read, the negative ones become +0.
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
        m, config, d = Module(), self._config, self.d
        height = config.beat_shape[0]
        write, read = ram(m, "beats", len(d.p.sums.as_value()), config.beats)
        written = [Signal(height, name="written") for _ in range(config.beats)]  # else rows of +0
        rectified = Signal(config.beats)
        left_out = Signal(config.beats)  # by the latest packet, so far
        held_rows = Signal.like(self.rows)
        open_ = Signal(init=1)

        beat, row = _locate(config, self.read.addr)
        m.d.comb += [
            d.ready.eq(open_),
            read.en.eq(self.read.en | transfer(d) & held_rows.any()),
            read.addr.eq(Mux(open_, d.p.index, beat)),
        ]
        marks = named(m, rectified | left_out, "marks")
        read_beat, read_row = (delayed(m, each, 1, name="read")[-1] for each in (beat, row))
        group = select_block(read.data, len(self.read.data), read_row)
        is_written = select(written, read_beat).bit_select(read_row, 1)
        m.d.comb += self.read.data.eq(_held(m, group, is_written, marks.bit_select(read_beat, 1)))

        arrived = Signal()
        new: Any = Signal.like(d.p, reset_less=True)
        pooled = Signal(height, reset_less=True)
        was_written = Signal(height, reset_less=True)
        was_rectified = Signal(reset_less=True)
        rows_read = zip(split(read.data, len(group)), iter(was_written), strict=True)
        old = Cat(_held(m, sums, there, was_rectified) for sums, there in rows_read)
        m.d.sync += arrived.eq(transfer(d))
        with m.If(transfer(d)):
            m.d.sync += [new.eq(d.p), pooled.eq(_rows_in(config, d.p.index, held_rows))]
            m.d.sync += [open_.eq(~d.p.last), was_written.eq(select(written, d.p.index))]
            m.d.sync += was_rectified.eq(rectified.bit_select(d.p.index, 1))
        m.d.comb += [write.en.eq(arrived), write.addr.eq(new.index)]
        m.d.comb += write.data.eq(self._larger(pooled, old, new.sums.as_value()))

        with m.If(arrived):
            m.d.sync += self.full.eq(new.last)
        for number, rows in enumerate(written):
            with m.If(arrived & (new.index == number)):
                m.d.sync += [rows.eq(-1), rectified[number].eq(0), left_out[number].eq(0)]
            with m.If(self.hold):
                m.d.sync += rows.eq(rows & _rows_in(config, Const(number, len(beat)), self.rows))
        with m.If(self.hold):
            m.d.sync += [rectified.eq(marks), left_out.eq(-1), held_rows.eq(self.rows)]
        with m.If(self.release):
            m.d.sync += [Cat(written).eq(0), held_rows.eq(0)]
        with m.If(self.hold | self.release):
            m.d.sync += [open_.eq(1), self.full.eq(0)]
        return m

    def _larger(self, rows: Value, old: Value, new: Value) -> Value:
        """Of each two sums in these rows of a beat. The other rows are the new ones."""
        floating, sums = self._config.dtype.floating, []
        for n, pair in enumerate(zip(split(old, SUM_BITS), split(new, SUM_BITS), strict=True)):
            stays = rank(pair[0], floating) > rank(pair[1], floating)
            sums.append(Mux(rows[n // self._config.cols] & stays, *pair))
        return Cat(sums)
