"""One lowering for each kind of operation, which turns it into work on tiles."""

from typing import Any

from dstc_model.graph.operations import AveragePool, Convolution, Input, MatMul, MaxPool, Operation

from .base import Lowering
from .convolution import ConvolutionLowering
from .inputs import InputLowering
from .matmul import MatMulLowering
from .pooling import AveragePoolLowering, MaxPoolLowering

LOWERINGS: dict[type[Operation], type[Lowering[Any]]] = {
    Input: InputLowering,
    Convolution: ConvolutionLowering,
    MatMul: MatMulLowering,
    MaxPool: MaxPoolLowering,
    AveragePool: AveragePoolLowering,
}
"""A `Constant` needs none: the lowering that reads it encodes it."""
