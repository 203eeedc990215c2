"""The core: an engine under the shared tile control."""

from pkgutil import resolve_name

from amaranth import Module, Signal
from amaranth.lib import stream, wiring

from dstc_model.config import Config

from .control import TileControl
from .streams import core_signature


class Core(wiring.Component):
    step: stream.Interface
    c: stream.Interface
    d: stream.Interface
    idle: Signal
    active: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(core_signature(config))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.control = control = TileControl(self._config)
        m.submodules.engine = engine = resolve_name(self._config.engine.circuit)(self._config)
        wiring.connect(m, wiring.flipped(self.step), control.step)
        wiring.connect(m, wiring.flipped(self.c), control.c)
        wiring.connect(m, control.d, wiring.flipped(self.d))
        wiring.connect(m, control.admitted, engine.step)
        wiring.connect(m, control.sums, engine.sums)
        m.d.comb += [
            control.busy.eq(engine.busy),
            self.idle.eq(control.idle),
            self.active.eq(engine.active),
        ]
        return m
