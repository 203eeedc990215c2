"""One lowering for each kind of operation, which turns it into work on tiles."""

from collections.abc import Callable, Sequence
from typing import Any

from dstc_model.graph.operations import AveragePool, Convolution, Input, MatMul, MaxPool, Operation

from .base import Lowering, Settings
from .convolution import ConvolutionLowering
from .inputs import InputLowering
from .matmul import MatMulLowering
from .one_row import OneRowLowering, is_one_row
from .pooling import AveragePoolLowering, MaxPoolLowering


def _convolution(
    operation: Convolution, sources: Sequence[Operation], settings: Settings
) -> Lowering[Convolution]:
    kind = OneRowLowering if is_one_row(operation, sources) else ConvolutionLowering
    return kind(operation, sources, settings)


LOWERINGS: dict[type[Operation], Callable[[Any, Sequence[Operation], Settings], Lowering[Any]]] = {
    Input: InputLowering,
    Convolution: _convolution,
    MatMul: MatMulLowering,
    MaxPool: MaxPoolLowering,
    AveragePool: AveragePoolLowering,
}
"""A `Constant` needs none: the lowering that reads it encodes it."""
