"""Everything that runs a job. It is held in reset between jobs, so each starts afresh."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.core.core import Core
from dstc_hw.pipeline import queued
from dstc_model.config import Config
from dstc_model.config.queues import LOAD_QUEUE, PRODUCT_QUEUE, STORE_QUEUE
from dstc_model.isa.instructions import Pad

from .dispatcher import Dispatcher
from .events import count_events, events_layout
from .feed.walker import Walker
from .fetcher import Fetcher
from .load.loader import Loader
from .scratchpad import Scratchpad
from .store.storer import Storer
from .streams import FAULT, LAUNCH, read_port, write_port
from .tile_buffers import CBuffer


class Datapath(wiring.Component):
    """`events` says what to add to the counters of the same names in this cycle."""

    launch: Any
    fetch: Any
    load: Any
    store: Any
    position: Signal
    done: Signal
    fault: Signal
    events: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "launch": In(LAUNCH),
                "fetch": Out(read_port(config)),
                "load": Out(read_port(config)),
                "store": Out(write_port(config)),
                "position": Out(LAUNCH["length"].shape),
                "done": Out(1),
                "fault": Out(FAULT),
                "events": Out(events_layout(config)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, config = Module(), self._config
        m.submodules.fetcher = fetcher = Fetcher(config)
        m.submodules.dispatcher = dispatcher = Dispatcher(config)
        m.submodules.loader = loader = Loader(config)
        m.submodules.c_buffer = c_buffer = CBuffer(config)
        m.submodules.walker = walker = Walker(config)
        m.submodules.core = core = Core(config.inner)
        m.submodules.storer = storer = Storer(config)

        wiring.connect(m, fetcher.memory, wiring.flipped(self.fetch))
        wiring.connect(m, fetcher.instruction, dispatcher.instruction)
        wiring.connect(m, queued(m, "loads", dispatcher.load, LOAD_QUEUE), loader.load)
        wiring.connect(m, queued(m, "products", dispatcher.product, PRODUCT_QUEUE), walker.i)
        wiring.connect(m, queued(m, "stores", dispatcher.store, STORE_QUEUE), storer.store)

        wiring.connect(m, loader.memory, wiring.flipped(self.load))
        for pad in Pad:
            m.submodules[pad.name.lower()] = scratchpad = Scratchpad(config, pad)
            wiring.connect(m, loader.fill, scratchpad.fill)
            wiring.connect(m, walker.pads[pad], scratchpad.look)
        wiring.connect(m, walker.o, core.step)
        wiring.connect(m, loader.sums, c_buffer.sums)
        wiring.connect(m, c_buffer.c, core.c)
        wiring.connect(m, core.d, storer.d)
        wiring.connect(m, storer.segment, wiring.flipped(self.store.segment))

        m.d.comb += [
            fetcher.launch.eq(self.launch),
            dispatcher.launch.eq(self.launch),
            dispatcher.finished.load.eq(loader.finished),
            dispatcher.finished.product.eq(walker.finished),
            dispatcher.finished.store.eq(self.store.acknowledged),
            self.events.clipped.eq(storer.clipped),
            self.position.eq(dispatcher.position),
            self.done.eq(dispatcher.done),
            self.fault.eq(Mux(loader.fault.any(), loader.fault, dispatcher.fault)),
        ]
        count_events(m, config, core, dispatcher.busy, self.events)
        return m
