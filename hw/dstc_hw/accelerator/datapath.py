"""Everything that runs a job. It is held in reset between jobs, so each starts afresh."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.core.core import Core
from dstc_hw.logic import transfer
from dstc_hw.pipeline import queued
from dstc_model.config import Config
from dstc_model.config.queues import LOAD_QUEUE, PRODUCT_QUEUE, STORE_QUEUE
from dstc_model.isa.instructions import Pad
from dstc_model.isa.registers import CAUSES, Fault

from .dispatcher import Dispatcher
from .fetcher import Fetcher
from .loader import Loader
from .packing_walker import PackingWalker
from .scratchpad import Scratchpad
from .storer import Storer
from .streams import LAUNCH, READ_PORT, WRITE_PORT
from .tiles import CBuffer
from .walker import Walker
from .words import popcount, total


class Datapath(wiring.Component):
    """`events` says what to add to the counters of the same names in this cycle."""

    launch: Any
    fetch: Any
    load: Any
    store: Any
    writing: Signal
    position: Signal
    done: Signal
    fault: Signal
    events: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        events = {f"{cause}_cycles": 1 for cause in CAUSES}
        events |= {"steps": config.pack.bit_length(), "products": (config.tile**2).bit_length()}
        super().__init__(
            {
                "launch": In(LAUNCH),
                "fetch": Out(READ_PORT),
                "load": Out(READ_PORT),
                "store": Out(WRITE_PORT),
                "writing": In(1),
                "position": Out(LAUNCH["length"].shape),
                "done": Out(1),
                "fault": Out(range(len(Fault))),
                "events": Out(data.StructLayout(events)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, config = Module(), self._config
        m.submodules.fetcher = fetcher = Fetcher()
        m.submodules.dispatcher = dispatcher = Dispatcher(config)
        m.submodules.loader = loader = Loader(config)
        m.submodules.c_buffer = c_buffer = CBuffer(config)
        m.submodules.walker = walker = PackingWalker(config) if config.pack > 1 else Walker(config)
        m.submodules.core = core = Core(config.inner)
        m.submodules.storer = storer = Storer(config)
        for pad in Pad:
            m.submodules[pad.name.lower()] = scratchpad = Scratchpad(config, pad)
            wiring.connect(m, loader.fill, scratchpad.fill)
            wiring.connect(m, walker.pads[pad], scratchpad.look)
        for source, sink in (
            (fetcher.memory, wiring.flipped(self.fetch)),
            (fetcher.instruction, dispatcher.instruction),
            (queued(m, "loads", dispatcher.load, LOAD_QUEUE), loader.load),
            (queued(m, "products", dispatcher.product, PRODUCT_QUEUE), walker.product),
            (queued(m, "stores", dispatcher.store, STORE_QUEUE), storer.store),
            (loader.memory, wiring.flipped(self.load)),
            (loader.c, c_buffer.sums),
            (c_buffer.c, core.c),
            (walker.step, core.step),
            (core.d, storer.d),
            (storer.memory, wiring.flipped(self.store)),
        ):
            wiring.connect(m, source, sink)
        m.d.comb += [
            fetcher.launch.eq(self.launch),
            dispatcher.launch.eq(self.launch),
            dispatcher.finished.load.eq(loader.finished),
            dispatcher.finished.product.eq(walker.finished),
            dispatcher.finished.store.eq(transfer(storer.store)),
            dispatcher.writing.eq(self.writing),
            self.position.eq(dispatcher.position),
            self.done.eq(dispatcher.done),
            self.fault.eq(Mux(loader.fault.any(), loader.fault, dispatcher.fault)),
        ]
        self._count(m, core, dispatcher.busy)
        return m

    def _count(self, m: Module, core: Core, busy: Any) -> None:
        step, finishing = core.step, Signal()
        tile, steps, products = self._config.tile, [], []
        for number in range(self._config.pack):
            counts = [Signal(range(tile + 1), name=f"{side}_count") for side in "ab"]
            bitmaps = [step.p[side].bitmap.word_select(number, tile) for side in "ab"]
            for count, bitmap in zip(counts, bitmaps, strict=True):
                m.d.sync += count.eq(Mux(transfer(step), popcount(m, bitmap), 0))
            # Only a pack's first step is sure to be there.
            steps.append(transfer(step) & (bitmaps[0].any() if number else ~step.p.last))
            products.append(counts[0] * counts[1])
        with m.If(transfer(step) & step.p.last):
            m.d.sync += finishing.eq(1)
        with m.Elif(transfer(core.d) & core.d.p.last):
            m.d.sync += finishing.eq(0)
        m.d.comb += [self.events.steps.eq(total(steps)), self.events.products.eq(total(products))]

        first_that_holds = (
            ("active", core.active),
            ("store", core.d.valid & ~core.d.ready),
            ("load", core.c.ready & ~core.c.valid),
            ("core", step.valid | finishing),
            ("skip", busy.product),
            ("load", busy.load),
            ("store", busy.store),
            ("fetch", 1),
        )
        for number, (cause, condition) in enumerate(first_that_holds):
            with (m.Elif if number else m.If)(condition):
                m.d.comb += self.events[f"{cause}_cycles"].eq(1)
