"""What the tile control expects of an engine."""

from typing import Any

from amaranth import Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_model.config import Config

from .streams import beats_signature, step_layout


class EngineBase(wiring.Component):
    """`busy` is high from the cycle after a step is taken until a read of `sums` would see it."""

    step: stream.Interface
    sums: Any
    busy: Signal
    active: Signal

    def __init__(self, config: Config) -> None:
        self.config = config
        super().__init__(
            {
                "step": In(stream.Signature(step_layout(config))),
                "sums": In(beats_signature(config)),
                "busy": Out(1),
                "active": Out(1),
            }
        )
