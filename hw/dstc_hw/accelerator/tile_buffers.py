"""Buffers of one tile, between the core's beats and memory's row-by-row order.

C comes from memory a row of a beat at a time. D leaves in *groups*: a sum for each lane of a store.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.core.streams import beat_layout
from dstc_hw.logic import named, select, select_block, transfer
from dstc_hw.pipeline import Pipeline, new_stream, queued
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.config.queues import BIASES_AHEAD
from dstc_model.isa.instructions import Bias
from dstc_model.isa.widths import store_lanes

from .scratchpad import ram, ram_port
from .streams import BIAS, segments_port
from .words import divided_up, rank, split, spread


def sums_port(config: Config) -> wiring.Signature:
    """A tile's C first claims its room in the C buffer. It then comes as it lies in memory."""
    fill = segments_port(config, **BIAS.members)
    return wiring.Signature({"claim": Out(stream.Signature(BIAS)), "fill": Out(fill)})


def groups(config: Config) -> int:
    return config.tile**2 // store_lanes(config)


def group_port(config: Config) -> wiring.Signature:
    """Reads the D buffer as a RAM of groups."""
    return ram_port(1, range(groups(config)), store_lanes(config) * SUM_BITS, In)


def _locate(config: Config, beat_row: Value) -> tuple[Value, Value]:
    """For a row of a beat, counted along the tile's rows: the beat, and its row there."""
    across, height = exact_log2(config.beat_grid[1]), exact_log2(config.beat_shape[0])
    return Cat(beat_row[:across], beat_row[across + height :]), beat_row[across : across + height]


def _beats_of(config: Config, rows: Value) -> Value:
    """How many beats hold a tile's first rows."""
    return divided_up(rows, config.beat_shape[0]).shift_left(exact_log2(config.beat_grid[1]))


def _rows_in(config: Config, beat: Value, rows: Value) -> Value:
    """A bit for each row of a beat: whether it is among the tile's first `rows`."""
    top = beat[exact_log2(config.beat_grid[1]) :] * config.beat_shape[0]
    return Cat(top + n < rows for n in range(config.beat_shape[0]))


class CBuffer(wiring.Component):
    """A ring of beats, in which a bias keeps only those that differ. So it holds several tiles'.

    It takes a beat of a bias, or a beat's row of whole rows, a cycle. It offers a tile once all is
    in.
    """

    sums: Any
    c: stream.Interface

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {"sums": In(sums_port(config)), "c": Out(stream.Signature(beat_layout(config)))}
        )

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
        config, segment, height = self._config, self.sums.fill.segment, self._config.beat_shape[0]
        start = Signal(range(config.beats))
        step = Signal(range(config.beats * height))
        given, across = segment.p, config.beat_grid[1]
        by_row, whole = (given.form == form for form in (Bias.BY_ROW, Bias.WHOLE_ROWS))
        words, (beat, row) = self._words(m, given), _locate(config, step)
        last = named(m, step + 1 == Mux(whole, given.rows * across, words), "last")
        of_rows, of_columns = (
            named(m, select_block(given.data, count * SUM_BITS, step), "part")
            for count in (height, config.cols)
        )
        biases = Cat(each.replicate(config.cols) for each in split(of_rows, SUM_BITS))
        parts = (len(given.data) // len(each) for each in (of_rows, of_columns))
        used_up = Mux(by_row, *(step[: exact_log2(count)].all() for count in parts))
        m.d.comb += [
            segment.ready.eq(last | used_up),
            self.sums.fill.rest_is_padding.eq(last),
            write.en.eq(Mux(segment.valid, Mux(whole, 1 << row, (1 << height) - 1), 0)),
            write.addr.eq(start + Mux(whole, beat, step)),
            write.data.eq(Mux(by_row, biases, of_columns.replicate(height))),
        ]
        with m.If(segment.valid):
            m.d.sync += [step.eq(Mux(last, 0, step + 1)), start.eq(start + Mux(last, words, 0))]
        return Value.cast(segment.valid & last)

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
        mask = spread(Cat(1, p.used[1:]), config.cols * SUM_BITS)  # its first row is always in use
        p.let(sums=split(named(m, sums & mask, "sums"), SUM_BITS))
        p.into(self.c)
        return Mux(transfer(self.c) & p.last, p.words, 0)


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

        in_row = exact_log2(config.cols // store_lanes(config))
        beat, row = _locate(config, self.read.addr[in_row:])
        m.d.comb += [
            d.ready.eq(open_),
            read.en.eq(self.read.en | transfer(d) & held_rows.any()),
            read.addr.eq(Mux(open_, d.p.index, beat)),
        ]
        was_written = Signal(height, reset_less=True)
        was_rectified = Signal(reset_less=True)
        part = Signal(in_row + len(row), reset_less=True)
        with m.If(read.en):
            is_left_out = ~open_ & left_out.bit_select(read.addr, 1)
            m.d.sync += was_rectified.eq(rectified.bit_select(read.addr, 1) | is_left_out)
            m.d.sync += was_written.eq(select(written, read.addr))
            m.d.sync += part.eq(Cat(self.read.addr[:in_row], row))
        old = split(read.data, SUM_BITS)
        kept = (was_written[n // config.cols] & ~(was_rectified & x[-1]) for n, x in enumerate(old))
        in_use = named(m, Cat(kept), "in_use")  # the other words stand for +0
        group = select_block(read.data, len(self.read.data), part)
        mask = spread(select_block(in_use, store_lanes(config), part), SUM_BITS)
        m.d.comb += self.read.data.eq(group & mask)

        arrived = Signal()
        new: Any = Signal.like(d.p, reset_less=True)
        pooled = Signal(height, reset_less=True)
        m.d.sync += arrived.eq(transfer(d))
        with m.If(transfer(d)):
            m.d.sync += [new.eq(d.p), pooled.eq(_rows_in(config, d.p.index, held_rows))]
            m.d.sync += open_.eq(~d.p.last)
        m.d.comb += [write.en.eq(arrived), write.addr.eq(new.index)]
        m.d.comb += write.data.eq(self._larger(m, pooled, old, in_use, list(new.sums)))

        with m.If(arrived):
            m.d.sync += self.full.eq(new.last)
        for number, rows in enumerate(written):
            with m.If(arrived & (new.index == number)):
                m.d.sync += [rows.eq(-1), rectified[number].eq(0), left_out[number].eq(0)]
            with m.If(self.hold):
                m.d.sync += rows.eq(rows & _rows_in(config, Const(number, len(beat)), self.rows))
        with m.If(self.hold):
            m.d.sync += [rectified.eq(rectified | left_out), left_out.eq(-1)]
            m.d.sync += held_rows.eq(self.rows)
        with m.If(self.release):
            m.d.sync += [Cat(written).eq(0), held_rows.eq(0)]
        with m.If(self.hold | self.release):
            m.d.sync += [open_.eq(1), self.full.eq(0)]
        return m

    def _larger(self, m: Module, rows: Value, old: Any, in_use: Value, new: Any) -> Value:
        """Of each two sums in these rows of a beat. The other rows are the new ones."""
        floating, sums = self._config.dtype.floating, []
        for n, (held, given) in enumerate(zip(old, new, strict=True)):
            larger = Mux(in_use[n], rank(held, floating) > rank(given, floating), given[-1])
            stays = named(m, rows[n // self._config.cols] & larger, "stays")
            sums.append(Mux(stays, Mux(in_use[n], held, 0), given))
        return Cat(sums)
