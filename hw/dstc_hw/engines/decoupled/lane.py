"""One lane of `decoupled`: it finds its own products in the window and adds them to its bank."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.arithmetic import multiplied
from dstc_hw.core.merger import Merger
from dstc_hw.core.router import bank_depth
from dstc_hw.core.streams import sums_signature
from dstc_model.config import Config

from .collector import window_signature
from .picker import Picker


class Lane(wiring.Component):
    window: Any
    sums: Any
    busy: Signal
    active: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "window": In(window_signature(config)),
                "sums": In(sums_signature(bank_depth(config))),
                "busy": Out(1),
                "active": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.picker = picker = Picker(self._config)
        product = multiplied(m, self._config.dtype, picker.a, picker.b)
        m.submodules.merger = merger = Merger(self._config.dtype, bank_depth(self._config))
        wiring.connect(m, wiring.flipped(self.window), picker.window)
        wiring.connect(m, wiring.flipped(self.sums), merger.sums)
        m.d.comb += [
            merger.valid.eq(picker.valid),
            merger.index.eq(picker.index),
            merger.product.eq(product),
            self.busy.eq(self.window.needed.any() | merger.busy),
            self.active.eq(picker.valid),
        ]
        return m
