"""From a product of slabs to the core's steps: the walk over the bitmaps, and im2col."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import Out

from dstc_hw.accelerator.scratchpad import look_signature
from dstc_hw.accelerator.streams import product_layout
from dstc_hw.core.streams import step_layout
from dstc_hw.pipeline import StreamBlock
from dstc_model.config import Config
from dstc_model.isa.instructions import Pad

from .block_finder import BlockFinder
from .packs import PackChooser, PackReader
from .steps import StepChooser, StepReader


class Walker(StreamBlock):
    """Gives a step, or a pack, a cycle. An absent block costs no cycle, and an empty one costs one.

    `finished` pulses when a product has read its last values.
    """

    pads: Any
    finished: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        ports = {"pads": Out(look_signature(config)).array(len(Pad)), "finished": Out(1)}
        super().__init__(product_layout(config), step_layout(config.inner), **ports)

    def elaborate(self, platform: object) -> Module:
        m, config, packs = Module(), self._config, self._config.pack > 1
        m.submodules.finder = finder = BlockFinder(config)
        m.submodules.chooser = chooser = PackChooser(config) if packs else StepChooser(config)
        m.submodules.reader = reader = PackReader(config) if packs else StepReader(config)
        wiring.connect(m, wiring.flipped(self.i), finder.i)
        wiring.connect(m, finder.o, chooser.i)
        wiring.connect(m, chooser.o, reader.i)
        wiring.connect(m, reader.o, wiring.flipped(self.o))
        for pad in Pad:
            wiring.connect(m, finder.slots[pad], wiring.flipped(self.pads[pad].slot))
            wiring.connect(m, finder.rows[pad], wiring.flipped(self.pads[pad].row))
            wiring.connect(m, reader.values[pad], wiring.flipped(self.pads[pad].value))
        m.d.comb += self.finished.eq(reader.finished)
        return m
