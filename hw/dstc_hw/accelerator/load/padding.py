"""Memory is read in whole lines. This drops the segments at a line's end that nothing uses."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import Out

from dstc_hw.accelerator.streams import read_port, segments_port
from dstc_hw.logic import fill_in, transfer
from dstc_model.config import Config


class PaddingFilter(wiring.Component):
    """Has no latency, and is `busy` while it drops a segment a cycle.

    `failed` pulses for an error that only padding shows, and so no user of the line has seen.
    """

    i: stream.Interface
    o: Any
    busy: Signal
    failed: Signal

    def __init__(self, config: Config) -> None:
        segments = {"i": read_port(config).members["segment"], "o": Out(segments_port(config))}
        super().__init__({**segments, "busy": Out(1), "failed": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m, given, kept = Module(), self.i, self.o.segment
        number = Signal.like(kept.p.number)
        was_error = Signal()
        fill_in(m, kept.p, given.p, number=number)
        m.d.comb += [
            kept.valid.eq(given.valid & ~self.busy),
            given.ready.eq(kept.ready | self.busy),
        ]
        with m.If(transfer(given)):
            m.d.comb += self.failed.eq(self.busy & given.p.error & ~was_error)
            m.d.sync += [number.eq(number + 1), was_error.eq(given.p.error)]
            m.d.sync += self.busy.eq((self.busy | self.o.rest_is_padding) & ~number.all())
        return m
