"""The life of a tile, the same on every engine: load C, run the steps, drain D."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.logic import encode, split_lowest, transfer, union
from dstc_model.config import Config

from .streams import beat_layout, beats_signature, step_layout


def bitmap_product(config: Config, a: Value, b: Value) -> Value:
    """The outer product of each step's two bitmaps, coarsened to a bit for each beat it touches."""
    steps = (slice(n, n + config.tile) for n in range(0, len(a), config.tile))
    return union(_step_product(config, a[step], b[step]) for step in steps)


def _step_product(config: Config, a: Value, b: Value) -> Value:
    height, width = config.beat_shape
    across = Cat(b[n : n + width].any() for n in range(0, config.tile, width))
    return Cat(Mux(a[n : n + height].any(), across, 0) for n in range(0, config.tile, height))


class TileControl(wiring.Component):
    """Lets one tile's steps through from `step` to `admitted`, with C before them and D after.

    Every sum is +0 between tiles: the drain clears each beat that it reads, and reads each beat
    that C or a product touched. After reset it goes through all of them, offering none.
    """

    step: stream.Interface
    c: stream.Interface
    d: stream.Interface
    admitted: stream.Interface
    busy: Signal
    sums: Any
    idle: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        steps, beats = stream.Signature(step_layout(config)), stream.Signature(beat_layout(config))
        super().__init__(
            {
                "step": In(steps),
                "c": In(beats),
                "d": Out(beats),
                "admitted": Out(steps),
                "busy": In(1),
                "sums": Out(beats_signature(config)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, step, c, d, sums = self._config, self.step, self.c, self.d, self.sums
        clearing = Signal(init=1)
        touched = Signal(config.beats, init=-1 % (1 << config.beats))
        next_beat, later_beats = split_lowest(m, touched)
        beat = Signal(range(config.beats))

        m.d.comb += [
            self.admitted.p.eq(step.p),
            sums.read_index.eq(beat),
            sums.write_index.eq(beat),
            d.p.index.eq(beat),
            d.p.sums.eq(sums.read_sums),
            d.p.last.eq(touched == 0),
        ]
        m.d.sync += beat.eq(sums.read_index)

        def admit_step() -> None:
            m.d.comb += [self.admitted.valid.eq(step.valid), step.ready.eq(self.admitted.ready)]
            with m.If(transfer(step)):
                product = bitmap_product(config, step.p.a.bitmap, step.p.b.bitmap)
                m.d.sync += touched.eq(touched | product)
                m.next = "run"
                with m.If(step.p.last):
                    m.next = "flush"

        def read_next_beat() -> None:
            m.d.comb += sums.read_index.eq(encode(next_beat))
            m.d.sync += touched.eq(later_beats)

        with m.FSM(init="flush"):
            with m.State("idle"):
                m.d.comb += self.idle.eq(1)
                with m.If(step.valid & step.p.with_c):
                    m.next = "load"
                with m.Else():
                    admit_step()
            with m.State("load"):
                m.d.comb += [
                    c.ready.eq(1),
                    sums.write.eq(c.valid),
                    sums.write_index.eq(c.p.index),
                    sums.write_sums.eq(c.p.sums),
                ]
                with m.If(c.valid):
                    m.d.sync += touched.eq(touched | 1 << c.p.index)
                    with m.If(c.p.last):
                        m.next = "run"
            with m.State("run"):
                admit_step()
            with m.State("flush"):
                with m.If(~self.busy):
                    read_next_beat()
                    m.next = "drain"
            with m.State("drain"):
                m.d.comb += d.valid.eq(~clearing)
                with m.If(d.ready | clearing):
                    m.d.comb += sums.write.eq(1)
                    read_next_beat()
                    with m.If(d.p.last):
                        m.d.sync += clearing.eq(0)
                        m.next = "idle"
        return m
