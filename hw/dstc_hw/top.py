# amaranth: UnusedElaboratable=no
"""The top level as Verilog users see it: one plainly named port for every field."""

from collections.abc import Iterator
from typing import Any

from amaranth import Module, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In

from dstc_model.config import Config, Top

from .accelerator import Accelerator
from .core.core import Core


def build_top(config: Config) -> wiring.Component:
    return FlatPorts((Accelerator if config.top is Top.ACCELERATOR else Core)(config))


class FlatPorts(wiring.Component):
    """Wraps a component, so that for example `step.payload.a.bitmap` becomes `step_a_bitmap`."""

    def __init__(self, inner: wiring.Component) -> None:
        self._inner = inner
        self._ports = {
            "_".join(str(part) for part in field if part != "payload"): (member.flow, value)
            for path, member, port in inner.signature.flatten(inner)
            for field, value in _fields(path, port)
        }
        super().__init__({name: flow(len(value)) for name, (flow, value) in self._ports.items()})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules[type(self._inner).__name__.lower()] = self._inner
        for name, (flow, value) in self._ports.items():
            port = getattr(self, name)
            m.d.comb += value.eq(port) if flow == In else port.eq(value)
        return m


def _fields(path: tuple[Any, ...], port: Any) -> Iterator[tuple[tuple[Any, ...], Value]]:
    if isinstance(port, data.View) and isinstance(port.shape(), data.StructLayout):
        for name, _ in port.shape():
            yield from _fields((*path, name), port[name])
    else:
        yield path, Value.cast(port)
