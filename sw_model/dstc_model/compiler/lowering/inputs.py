"""An input comes as tiles of sums, which a LOADC and an encoded store compress."""

from collections.abc import Collection, Mapping

import numpy as np

from dstc_model.compiler.emitter import Emitter
from dstc_model.compiler.layout import PIXELS, PLANES, Buffer, Form
from dstc_model.graph.operations import Input
from dstc_model.isa.instructions import LoadC

from .base import Lowering


class InputLowering(Lowering[Input]):
    port: Buffer
    """Where the host writes the sums."""

    def reads(self) -> dict[int, Form]:
        return {}

    def writes(self, wanted: Collection[Form]) -> Buffer:
        """The host can sort pixels into phases as it writes them."""
        form = next(iter(wanted)) if len(wanted) == 1 and PIXELS not in wanted else PLANES
        self.port = Buffer.of(self.config, self.operation.shape, form, encoded=False)
        return Buffer(self.config, self.port.layout)

    def emit(self, emitter: Emitter, buffers: Mapping[int, Buffer], target: Buffer) -> None:
        for strip, word in np.ndindex(target.layout.strips, target.layout.words):
            emitter.add(LoadC(self.port.place(strip, word)))
            emitter.end_tile(self.operation, target, strip, word)
