"""The reference of a whole network, on plain arrays. It shares no code with the compiler."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.network import Network, Operation, Pooling, Scaling
from dstc_model.workloads import Array, Conv

from .reference import convolution


class NetworkReference(NamedTuple):
    outputs: dict[int, Array]
    """The sums of each operation that no other reads."""
    products: int
    dense_products: int
    """Of the model's own products: those of two non-zeros, and all."""


@np.errstate(all="ignore")
def network_reference(network: Network, inputs: dict[int, Array], dtype: DType) -> NetworkReference:
    """`inputs` has the sums of each operation that reads no other."""
    last_reader = {source: n for n, each in enumerate(network) for source in each.sources}
    values: dict[int, Array] = {}
    outputs, products, dense_products = {}, 0, 0
    for number, operation in enumerate(network):
        if operation.pooling:
            sums = _pool(values[operation.pooling.source], operation, operation.pooling, dtype)
        elif operation.terms:
            bias = np.zeros(1, dtype.sum) if operation.bias is None else operation.bias
            sums = np.broadcast_to(bias[:, None, None], operation.shape)
        else:
            sums = inputs[number]
        for term in operation.terms:
            _, stride, padding, dilation = term.geometry
            conv = Conv(values[term.source], term.w, None, stride, padding, dilation, term.groups)
            result = convolution(conv, dtype, start=sums)
            sums = np.asarray(result.output)
            products += term.counted * result.products
            dense_products += term.counted * conv.groups * prod(conv.mnk)
        if operation.scaling:
            sums = _scale(sums, operation.scaling) + operation.zero
        low, high = operation.bounds
        sums = np.where(sums <= low, low, np.where(sums > high, high, sums)).astype(dtype.sum)
        if number in last_reader:
            values[number] = _rounded(sums, dtype) - operation.zero
        else:
            outputs[number] = sums
        values = {source: x for source, x in values.items() if last_reader[source] > number}
    return NetworkReference(outputs, products, dense_products)


def _pool(x: Array, operation: Operation, pooling: Pooling, dtype: DType) -> Array:
    """Every number here is exact as a double, so each total is rounded once."""
    if pooling.weights is None:
        sums = np.full(operation.shape, -np.inf)
        for seen in _taps(x, pooling, operation.shape[2:], outside=-np.inf):
            sums = np.maximum(sums, seen + 0.0)  # which has no -0
    else:
        sums, weights = np.zeros(operation.shape), pooling.weights.astype(np.float64)
        for seen in _taps(x, pooling, operation.shape[2:], outside=0):
            sums = np.where(seen == 0, sums, sums + seen * weights).astype(dtype.sum)
    return np.where(np.isnan(sums), dtype.nan, sums.astype(dtype.sum))


def _taps(x: Array, pooling: Pooling, sides: tuple[int, ...], outside: float) -> Iterator[Array]:
    """What each tap sees, row by row."""
    kernel, stride, (top, left, bottom, right), dilation = pooling.geometry
    margins = (0, 0), (0, 0), (top, bottom), (left, right)
    padded = np.pad(x.astype(np.float64), margins, constant_values=outside)
    for r, s in np.ndindex(kernel):
        seen = padded[:, :, r * dilation[0] :: stride[0], s * dilation[1] :: stride[1]]
        yield seen[:, :, : sides[0], : sides[1]]


def _scale(sums: Array, scaling: Scaling) -> Array:
    multiplier, shift = (each.astype(np.int64)[:, None, None] for each in scaling)
    nearest, rest = np.divmod(2 * multiplier * sums + 2**shift, 2 ** (shift + 1))
    return np.asarray(np.where(rest == 0, nearest // 2 * 2, nearest))


def _rounded(sums: Array, dtype: DType) -> Array:
    if dtype.floating:
        return sums.astype(dtype.operand).astype(dtype.sum)
    return np.asarray(np.clip(sums, np.iinfo(dtype.operand).min, np.iinfo(dtype.operand).max))
