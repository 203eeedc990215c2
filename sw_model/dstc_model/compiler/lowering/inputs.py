"""An input takes no work: the host writes it as a plain array, which its readers load."""

from collections.abc import Collection, Mapping

from dstc_model.compiler.buffers import Form, OperandBuffer, PlainBuffer
from dstc_model.compiler.emitter import Emitter
from dstc_model.compiler.layout import Layout
from dstc_model.graph.operations import Input

from .base import Lowering


class InputLowering(Lowering[Input]):
    def reads(self) -> dict[int, Form]:
        return {}

    def writes(self, wanted: Collection[Form]) -> PlainBuffer:
        layout, bounds = Layout.of(self.operation.shape, self.config.tile), self.operation.bounds
        return PlainBuffer(
            self.config, layout, all(form.by_pixel for form in wanted), bounds=bounds
        )

    def emit(
        self, emitter: Emitter, buffers: Mapping[int, OperandBuffer], target: PlainBuffer
    ) -> None:
        pass
