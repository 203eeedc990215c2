"""The operators that can be translated. Each makes its results in real numbers."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from dstc_model.errors import Unsuitable

from . import layers, movement
from .context import OperatorContext
from .writer import OnnxWriter, OrderedValue

Translate: TypeAlias = Callable[[OperatorContext], OrderedValue | list[OrderedValue]]

CLIPS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
"""The activations that are bounds. Only these can be fused into another operator."""


def clipped(writer: OnnxWriter, x: OrderedValue, kind: str, main: bool = False) -> OrderedValue:
    if kind == "RELU":
        return writer.node("Relu", x, main=main)
    return writer.node("Clip", x, *np.array(CLIPS[kind], x.dtype), main=main)


def _clip(op: OperatorContext) -> OrderedValue:
    return clipped(op.writer, op.real(0), op.operator.kind, main=True)


def _unary(op: OperatorContext, operator: str) -> OrderedValue:
    return op.node(operator, op.real(0))


def _binary(op: OperatorContext, operator: str) -> OrderedValue:
    a, b = op.aligned(0, 1)
    if a.dtype.kind != "f" and operator in ("Div", "Pow"):
        raise Unsuitable(f"it computes with {a.dtype} values")
    return op.node(operator, a, b)


def _squared_difference(op: OperatorContext) -> OrderedValue:
    return op.node("Mul", *[op.writer.node("Sub", *op.aligned(0, 1))] * 2)


def _gelu(op: OperatorContext) -> OrderedValue:
    form = "tanh" if op.operator.options.get("Approximate") else "none"
    return op.node("Gelu", op.real(0), approximate=form)


def _softmax(op: OperatorContext) -> OrderedValue:
    x, beta = op.real(0), op.option("Beta")
    x = x if beta == 1 else op.writer.node("Mul", x, np.float32(beta))
    return op.node("Softmax", x, axis=x.axis(-1))


def _along_channels(op: OperatorContext, operator: str) -> OrderedValue:
    return op.node(operator, x := op.real(0), axis=x.axis(-1))


def _reduce(op: OperatorContext, operator: str) -> OrderedValue:
    [x] = op.aligned(0)
    if not (axes := sorted({*map(x.axis, op.integers(1))})):
        return x
    if op.option("KeepDims"):
        return op.node(operator, x, np.array(axes), keepdims=1)
    return op.node(operator, x, np.array(axes), keepdims=0, order=_order_without(x, axes))


def _arg(op: OperatorContext, operator: str) -> OrderedValue:
    x = op.real(0)
    [axis] = map(x.axis, op.integers(1))
    place = op.node(operator, x, axis=axis, keepdims=0, order=_order_without(x, [axis]))
    return op.writer.cast(place, op.operator.outputs[0].dtype)


def _order_without(x: OrderedValue, axes: list[int]) -> tuple[int, ...]:
    left = [own for axis, own in enumerate(x.order) if axis not in axes]
    return tuple(map(sorted(left).index, left))


def _cast(op: OperatorContext) -> OrderedValue:
    """It converts the stored numbers, and ignores their scale."""
    [output], writer = op.operator.outputs, op.writer
    stored = writer.cast(op.values.stored(op.tensor(0)), output.dtype)
    return writer.dequantised(stored, output.quantisation)


class Translation(NamedTuple):
    translate: Translate
    keeps_scale: bool = False
    """The interpreter works on its integers as they are, so they must all have one scale."""


_UNARY = {
    **{name.upper(): name for name in ("Abs", "Elu", "Exp", "Log", "Neg", "Sqrt", "Tanh")},
    "HARD_SWISH": "HardSwish",
    "LOGISTIC": "Sigmoid",
}
_BINARY = {name.upper(): name for name in ("Add", "Div", "Mul", "Pow", "PRelu", "Sub")}
_RESCALING: dict[str, Translate] = {
    "CONV_2D": layers.conv,
    "DEPTHWISE_CONV_2D": partial(layers.conv, depthwise=True),
    "TRANSPOSE_CONV": layers.transpose_conv,
    "FULLY_CONNECTED": layers.fully_connected,
    "BATCH_MATMUL": layers.batch_matmul,
    **dict.fromkeys(CLIPS, _clip),
    **{kind: partial(_unary, operator=name) for kind, name in _UNARY.items()},
    **{kind: partial(_binary, operator=name) for kind, name in _BINARY.items()},
    "LEAKY_RELU": lambda op: op.node("LeakyRelu", op.real(0), alpha=op.option("Alpha")),
    "GELU": _gelu,
    "RSQRT": lambda op: op.node("Reciprocal", op.writer.node("Sqrt", op.real(0))),
    "SQUARE": lambda op: op.node("Mul", op.real(0), op.real(0)),
    "SQUARED_DIFFERENCE": _squared_difference,
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": partial(_along_channels, operator="LogSoftmax"),
    "L2_NORMALIZATION": partial(_along_channels, operator="LpNormalization"),
    "MEAN": partial(_reduce, operator="ReduceMean"),
    "SUM": partial(_reduce, operator="ReduceSum"),
    "ARG_MAX": partial(_arg, operator="ArgMax"),
    "ARG_MIN": partial(_arg, operator="ArgMin"),
    "CONCATENATION": movement.concatenation,
    "SHAPE": movement.shape,
    "CAST": _cast,
    **dict.fromkeys(("QUANTIZE", "DEQUANTIZE"), lambda op: op.real(0)),
}
_KEEPING_SCALE: dict[str, Translate] = {
    "AVERAGE_POOL_2D": partial(layers.pool, operator="AveragePool"),
    "MAX_POOL_2D": partial(layers.pool, operator="MaxPool"),
    "MAXIMUM": partial(_binary, operator="Max"),
    "MINIMUM": partial(_binary, operator="Min"),
    "REDUCE_MAX": partial(_reduce, operator="ReduceMax"),
    "REDUCE_MIN": partial(_reduce, operator="ReduceMin"),
    "RESHAPE": movement.reshape,
    "SQUEEZE": movement.squeeze,
    "EXPAND_DIMS": movement.expand_dims,
    "TRANSPOSE": movement.transpose,
    "PACK": movement.pack,
    "UNPACK": movement.unpack,
    "SPLIT": movement.split,
    "SPLIT_V": movement.split_v,
    "SLICE": movement.slice_by_size,
    "STRIDED_SLICE": movement.strided_slice,
    "GATHER": movement.gather,
    **dict.fromkeys(("PAD", "PADV2"), movement.pad),
    "MIRROR_PAD": movement.mirror_pad,
    "RESIZE_BILINEAR": movement.resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": movement.resize_nearest,
    "DEPTH_TO_SPACE": partial(movement.blocks, operator="DepthToSpace"),
    "SPACE_TO_DEPTH": partial(movement.blocks, operator="SpaceToDepth"),
}
TRANSLATIONS = {
    **{kind: Translation(each) for kind, each in _RESCALING.items()},
    **{kind: Translation(each, keeps_scale=True) for kind, each in _KEEPING_SCALE.items()},
}
