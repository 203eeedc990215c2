"""Every kind of load: from memory into the scratchpads, and into the C buffer."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.accelerator.scratchpad import fill_signature
from dstc_hw.accelerator.streams import FAULT, LOAD, read_port
from dstc_hw.accelerator.tile_buffers import sums_port
from dstc_hw.logic import transfer
from dstc_hw.pipeline import queued
from dstc_model.config import Config
from dstc_model.config.queues import ENDING_LOADS, OPEN_READS
from dstc_model.isa.instructions import ANY

from .load_filter import LoadFilter
from .receiver import Receiver
from .requester import Requester


class Loader(wiring.Component):
    """Loads overlap, but each is `finished`, or faults, in its turn. A fault must end the job.

    A LOAD or a LOADIF takes three round trips: its header gives the length of its bitmaps, and
    those say which values are needed. Every other load takes one.
    """

    load: stream.Interface
    memory: Any
    fill: Any
    sums: Any
    finished: Signal
    fault: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "load": In(stream.Signature(LOAD)),
                "memory": Out(read_port(config)),
                "fill": Out(fill_signature(config)),
                "sums": Out(sums_port(config)),
                "finished": Out(1),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, flipped = Module(), wiring.flipped
        m.submodules.requester = requester = Requester(self._config)
        m.submodules.receiver = receiver = Receiver(self._config)
        m.submodules.load_filter = load_filter = LoadFilter(self._config)

        wiring.connect(m, flipped(self.load), requester.load)
        wiring.connect(m, requester.claim, flipped(self.sums.claim))
        wiring.connect(m, requester.span, flipped(self.memory.span))
        wiring.connect(m, queued(m, "purposes", requester.purpose, OPEN_READS), receiver.purpose)
        wiring.connect(m, queued(m, "arrival", flipped(self.memory.segment)), receiver.segment)
        wiring.connect(m, receiver.blocks, requester.blocks)
        wiring.connect(m, receiver.sums, flipped(self.sums.fill))
        wiring.connect(m, receiver.values, flipped(self.fill.segment))
        wiring.connect(m, receiver.block, load_filter.block)
        wiring.connect(m, load_filter.slot, flipped(self.fill.slot))
        wiring.connect(m, load_filter.row, flipped(self.fill.row))
        wiring.connect(m, load_filter.run, requester.run)
        m.d.comb += requester.spared.eq(load_filter.spared)
        self._end(m, queued(m, "endings", receiver.ending, ENDING_LOADS), load_filter.verdict)
        return m

    def _end(self, m: Module, endings: stream.Interface, verdict: stream.Interface) -> None:
        """Only the first fault matters, so verdicts need no queue: the good ones are counted."""
        passed = Signal(range(ANY))
        failure = Signal(FAULT)
        counts = verdict.valid & ~failure.any()
        with m.If(counts):
            m.d.sync += failure.eq(verdict.p)
        good, judged = passed.any(), endings.p.judged
        m.d.sync += passed.eq(
            passed + (counts & ~verdict.p.any()) - (endings.valid & judged & good)
        )
        m.d.comb += endings.ready.eq(~judged | good | failure.any())
        with m.If(transfer(endings)):
            m.d.comb += self.fault.eq(Mux(judged & ~good, failure, endings.p.fault))
            m.d.comb += self.finished.eq(~self.fault.any())
