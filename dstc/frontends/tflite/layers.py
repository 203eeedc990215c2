"""The operators that multiply matrices, or move a window over a map."""

from math import prod

import numpy as np
import tflite

from dstc_model.errors import Unsuitable

from .context import OperatorContext
from .writer import NCHW, OrderedValue, check_sides, plain

_SWAPPED_FILTERS = 3, 0, 1, 2
"""From a depthwise layer's 1HWO to O1HW, and from a transposed convolution's OHWI to IOHW."""


def conv(op: OperatorContext, depthwise: bool = False) -> OrderedValue:
    x, w = op.real(0, NCHW), _weights(op, 0, _SWAPPED_FILTERS if depthwise else NCHW)
    filters, depth = (w.shape[axis] for axis in w.order[:2])
    groups, left_over = divmod(x.shape[-1], depth)
    if left_over or filters % groups:
        raise ValueError(f"its weights do not suit {x.shape[-1]} channels")
    dilations = _pair(op, "DilationHFactor", "DilationWFactor")
    window = _window(op, x.shape, w.shape[1:3], dilations)
    bias = _bias(op, 0, 2, filters)
    return op.node("Conv", x, w, *bias, group=groups, dilations=dilations, **window)


def transpose_conv(op: OperatorContext) -> OrderedValue:
    """It is padded as the convolution from its output to its input would be."""
    shape, w, x = tuple(op.integers(0)), _weights(op, 2, _SWAPPED_FILTERS), op.real(2, NCHW)
    if w.shape[-1] != x.shape[-1]:
        raise ValueError(f"its weights do not suit {x.shape[-1]} channels")
    kernel, strides = w.shape[1:3], _pair(op, "StrideH", "StrideW")
    before = _window(op, shape, kernel)["pads"][:2]
    after = (np.subtract(x.shape[1:3], 1) * strides + kernel - before - shape[1:3]).tolist()
    return op.node(
        "ConvTranspose",
        x,
        w,
        *_bias(op, 2, 3, w.shape[0]),
        strides=strides,
        pads=[*before, *(max(each, 0) for each in after)],
        output_padding=[max(-each, 0) for each in after],
    )


def pool(op: OperatorContext, operator: str) -> OrderedValue:
    x, kernel = op.real(0, NCHW), _pair(op, "FilterHeight", "FilterWidth")
    return op.node(operator, x, kernel_shape=kernel, **_window(op, x.shape, kernel))


def fully_connected(op: OperatorContext) -> OrderedValue:
    if op.operator.options.get("WeightsFormat"):
        raise Unsuitable("its weights are shuffled")
    x, w, writer = op.real(0), _weights(op, 0, plain(2)), op.writer
    filters, depth = w.shape
    rows = writer.ordered(writer.reshaped(x, (prod(x.shape) // depth, depth)), plain(2))
    if rows != x:  # an integer product reads its operand straight from a DequantizeLinear
        how = op.tensor(0).quantisation
        rows = writer.dequantised(writer.quantised(rows, how), how)
    y = op.node("Gemm", rows, w, *_bias(op, 0, 2, filters), transB=1)
    kept = op.operator.options.get("KeepNumDims")
    return writer.reshaped(y, (*x.shape[:-1], filters)) if kept else y


def batch_matmul(op: OperatorContext) -> OrderedValue:
    def operand(place: int, adjoint: str) -> OrderedValue:
        *batch, rows, columns = plain(op.real(place).rank)
        swapped = op.operator.options.get(adjoint)
        return op.real(place, (*batch, *((columns, rows) if swapped else (rows, columns))))

    a, b = operand(0, "AdjX"), operand(1, "AdjY")
    return op.node("MatMul", a, b, order=plain(max(a.rank, b.rank)))


def _weights(op: OperatorContext, source: int, order: tuple[int, ...]) -> OrderedValue:
    if op.tensor(1).dtype == np.uint8 and op.tensor(source).dtype.kind == "f":
        raise Unsuitable("it is an early hybrid layer, whose int8 weights are marked as uint8")
    return op.real(1, order)


def _bias(op: OperatorContext, source: int, place: int, filters: int) -> list[OrderedValue]:
    """The bias, if any. An integer one is in the sums' unit, whatever scale it is marked with."""
    if not op.has(place):
        return []
    if (tensor := op.tensor(place)).dtype.kind == "f":
        return [op.writer.reshaped(op.real(place), (filters,))]
    x, w = op.tensor(source).quantisation, op.tensor(1).quantisation
    if not (x and w) or tensor.data is None:
        raise Unsuitable("its bias is whole, and is not a constant of a quantised layer")
    real = tensor.data.reshape(filters) * (float(x.scale) * w.scale.astype(np.float64))
    return [op.writer.constant(real.astype(np.float32))]


def _pair(op: OperatorContext, *names: str) -> tuple[int, ...]:
    if min(pair := tuple(map(op.option, names))) < 1:
        raise ValueError(f"its {' and '.join(names)} are {pair}")
    return pair


def _window(
    op: OperatorContext,
    shape: tuple[int, ...],
    kernel: tuple[int, ...],
    dilations: tuple[int, ...] = (1, 1),
) -> dict[str, list[int]]:
    """ONNX's strides and pads. SAME puts an odd pixel of padding at the end."""
    if (padding := op.option("Padding")) not in (tflite.Padding.SAME, tflite.Padding.VALID):
        raise ValueError("its padding is neither SAME nor VALID")
    sides, strides = np.array(shape[1:3]), np.array(_pair(op, "StrideH", "StrideW"))
    reach = np.subtract(kernel, 1) * dilations + 1
    overhang = np.maximum((sides - 1) // strides * strides + reach - sides, 0)
    total = overhang * (padding == tflite.Padding.SAME)
    check_sides([shape[0], *(padded := sides + total).tolist(), shape[3]])
    if (reach > padded).any():
        raise ValueError("its window is larger than its input")
    return {
        "strides": np.minimum(strides, padded).tolist(),  # any longer stride gives the same window
        "pads": [*(total // 2).tolist(), *(total - total // 2).tolist()],
    }
