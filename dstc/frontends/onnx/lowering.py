"""ONNX's multiplying operators, as the core's products and convolutions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from dstc_model.errors import Unsuitable
from dstc_model.graph.operations import Geometry, Pair
from dstc_model.workloads import Array, Conv, Gemm, Workload

from .einsum import parse_einsum


class Operands(NamedTuple):
    first: Array
    second: Array
    bias: Array | None = None
    weights_first: bool = False
    """Weights belong in B, where they are pruned, so such a product is transposed."""


@dataclass(frozen=True)
class Lowered:
    workloads: dict[str, Workload]
    """They are independent, and their values are still the model's. The keys tell them apart."""
    assemble: Callable[[list[Array]], Array]
    """Makes the operator's result from theirs."""

    def then(self, step: Callable[[Array], Array]) -> "Lowered":
        return Lowered(self.workloads, lambda results: step(self.assemble(results)))


def lower(operator: str, operands: Operands, attributes: dict[str, Any]) -> Lowered:
    if not (operands.first.size and operands.second.size):
        raise Unsuitable("an operand is empty")
    return LOWERINGS[operator](operands, attributes)


def _conv(operands: Operands, attributes: dict[str, Any]) -> Lowered:
    x, w, bias, _ = operands
    _, stride, padding, dilation, _ = geometry_of(x.shape[2:], w.shape[2:], attributes)
    if one_row := x.ndim == 3:
        x, w = x[:, :, None], w[:, :, None]
    conv = Conv(x, w, bias, stride, padding, dilation, attributes.get("group", 1))
    return _alone(conv).then(lambda y: y[:, :, 0] if one_row else y)


def geometry_of(size: Sequence[int], kernel: Sequence[int], attributes: dict[str, Any]) -> Geometry:
    """The geometry of a convolution or a pool. One dimension makes a picture of one row."""
    if (axes := len(size)) > 2:
        raise Unsuitable(f"it convolves in {axes} dimensions")
    stride, dilation, span = _spans(kernel, attributes)
    if min(*kernel, *stride, *dilation) < 1:
        raise ValueError("its kernel, strides and dilations must be positive")
    same = np.maximum(0, np.subtract(size, 1) // stride * stride + span - size)
    before, after = _pads(attributes, same)

    def pair(values: Sequence[int], first: int) -> Pair:
        down, across = *[first] * (axes == 1), *values
        return down, across

    padding = *pair(before, 0), *pair(after, 0)
    return Geometry(pair(kernel, 1), pair(stride, 1), padding, pair(dilation, 1))


def transposed_cuts(
    size: Sequence[int], kernel: Sequence[int], attributes: dict[str, Any]
) -> tuple[Array, list[int], list[int]]:
    """A ConvTranspose's whole output, and how much it cuts off before each axis and after."""
    stride, _, span = _spans(kernel, attributes)
    whole = np.subtract(size, 1) * stride + span + attributes.get("output_padding", 0)
    if "output_shape" not in attributes:
        return whole, *_pads(attributes, np.maximum(0, whole - np.multiply(size, stride)))
    cut = whole - attributes["output_shape"][-len(size) :]
    more_after = attributes.get("auto_pad") == b"SAME_UPPER"
    return whole - np.minimum(cut, 0), *_halves(np.maximum(cut, 0), more_after)


def _conv_transpose(operands: Operands, attributes: dict[str, Any]) -> Lowered:
    """The core multiplies each pixel by every tap, and the host adds up the overlapping patches.

    Spreading the input with zeros instead would count those as skipped products.
    """
    x, w, bias, _ = operands
    (batch, channels, *size), kernel = x.shape, w.shape[2:]
    groups, axes = attributes.get("group", 1), len(size)
    stride, dilation, _ = _spans(kernel, attributes)
    reach = (np.array(size) - 1) * stride + 1
    whole, before, after = transposed_cuts(size, kernel, attributes)
    taps = w.reshape(groups, channels // groups, -1).mT.reshape(-1, channels // groups, 1, 1)

    def overlap(patches: Array) -> Array:
        patches = patches.reshape(batch, -1, prod(kernel), *size)
        y = np.zeros((*patches.shape[:2], *whole), patches.dtype)
        for index, tap in enumerate(np.ndindex(kernel)):
            start = np.multiply(tap, dilation)
            y[:, :, *map(slice, start, start + reach, stride)] += patches[:, :, index]
        y = y[:, :, *map(slice, before, whole - after)]
        return y if bias is None else y + bias.reshape(-1, *[1] * axes)

    return _alone(Conv(x.reshape(batch, channels, -1, size[-1]), taps, groups=groups)).then(overlap)


def _spans(kernel: Sequence[int], attributes: dict[str, Any]) -> tuple[list[int], list[int], Array]:
    """The strides, the dilations, and the pixels that the kernel spans along each axis."""
    stride, dilation = (attributes.get(key, [1] * len(kernel)) for key in ("strides", "dilations"))
    return stride, dilation, (np.array(kernel) - 1) * dilation + 1


def _pads(attributes: dict[str, Any], same: Array) -> tuple[list[int], list[int]]:
    """The padding before each axis, and after. `same` is the total that SAME asks for."""
    mode, none = attributes.get("auto_pad"), [0, 0] * len(same)
    if mode in (b"SAME_UPPER", b"SAME_LOWER"):
        return _halves(same, more_after=mode == b"SAME_UPPER")
    pads = none if mode == b"VALID" else attributes.get("pads", none)
    return pads[: len(same)], pads[len(same) :]


def _halves(total: Array, more_after: bool) -> tuple[list[int], list[int]]:
    before = (total + (not more_after)) // 2
    return before.tolist(), (total - before).tolist()


def _gemm(operands: Operands, attributes: dict[str, Any]) -> Lowered:
    a, b, bias, weights_first = operands
    if attributes.get("transA") and a.ndim > 1:
        a = a.mT
    if attributes.get("transB"):
        b = b.mT
    alpha, beta = (np.float32(attributes.get(key, 1)) for key in ("alpha", "beta"))
    c = None if bias is None or beta == 0 else beta * bias
    if alpha == 1:
        return _matmul(Operands(a, b, c, weights_first))
    # Scaling an operand instead would round it a second time.
    product = _matmul(Operands(a, b, None, weights_first))
    return product.then(lambda d: alpha * d if c is None else alpha * d + c)


def _matmul(operands: Operands, attributes: object = None) -> Lowered:
    """NumPy's `c + a @ b`."""
    a, b, c, weights_first = operands
    vector_axes = (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)
    a, b = np.atleast_2d(a), b[:, None] if b.ndim == 1 else b
    if c is not None:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        c = np.broadcast_to(c, (*batch, a.shape[-2], b.shape[-1]))
    if weights_first:  # transposing keeps the order of k
        product = _batched(b.mT, a.mT, None if c is None else c.mT).then(lambda d: d.mT)
    else:
        product = _batched(a, b, c)
    return product.then(lambda d: d.squeeze(vector_axes))


def _einsum(operands: Operands, attributes: dict[str, Any]) -> Lowered:
    a, b, _, weights_first = operands
    if not (contraction := parse_einsum(attributes["equation"].decode(), a.shape, b.shape)):
        raise Unsuitable("its equation is not that of a matrix product")
    a, b = contraction.matrices(a, b)
    return _matmul(Operands(a, b, None, weights_first)).then(contraction.result)


def _batched(a: Array, b: Array, c: Array | None) -> Lowered:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (m, k), n = a.shape[-2:], b.shape[-1]
    if prod(b.shape[:-2]) == 1:  # with one B, the batch is only more rows
        rows = Gemm(a.reshape(-1, k), b.reshape(-1, n), None if c is None else c.reshape(-1, n))
        return _alone(rows).then(lambda d: d.reshape(*batch, m, n))
    a, b = np.broadcast_to(a, (*batch, m, k)), np.broadcast_to(b, (*batch, k, n))
    parts: dict[str, Workload] = {
        str(list(index)): Gemm(a[index], b[index], None if c is None else c[index])
        for index in np.ndindex(batch)
    }
    return Lowered(parts, lambda results: np.reshape(results, (*batch, m, n)))


def _alone(workload: Workload) -> Lowered:
    return Lowered({"": workload}, lambda results: results[0])


LOWERINGS: dict[str, Callable[[Operands, dict[str, Any]], Lowered]] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "MatMul": _matmul,
}
