"""The reference of a graph, on plain arrays. It shares no code with the compiler."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from dstc_model.config.operand_types import FP16, DType
from dstc_model.graph.operations import (
    AveragePool,
    Constant,
    Convolution,
    Graph,
    MatMul,
    MaxPool,
    Operation,
    Scaling,
)
from dstc_model.workloads import Array, Gemm

from .reference import Reference, convolution, reference

REAL_NUMBERS = replace(FP16, name="real", bits=32, numpy_types=("float32",) * 3)
"""The type in which to evaluate a graph that is still in real numbers."""


class Evaluated(NamedTuple):
    operands: list[Array]
    """Its sources' results as it read them: rounded, and less their zeros."""
    sums: Array
    result: Array
    products: int
    """Of two non-zeros, among the model's own."""


Observer: TypeAlias = Callable[[int, Evaluated], None]
"""It is shown each operation of a graph, with its number."""


def evaluate_graph(graph: Graph, inputs: Mapping[int, Array], dtype: DType) -> Iterator[Evaluated]:
    """Each operation in turn. `inputs` has the sums of each `Input`."""
    last_reader = {source: n for n, each in enumerate(graph) for source in each.sources}
    values: dict[int, Array] = {}
    for number, operation in enumerate(graph):
        operands = [values[source] for source in operation.sources]
        with np.errstate(all="ignore"):
            if number in inputs:
                sums, products = Reference(inputs[number], 0)
            else:
                sums, products = REFERENCES[type(operation)](operation, operands, dtype)
            result = _finished(sums := np.asarray(sums), operation, dtype)
            values[number] = _rounded(result, dtype) - operation.zero
        values = {source: x for source, x in values.items() if last_reader.get(source, 0) > number}
        yield Evaluated(operands, sums, result, products)


def _convolution(operation: Convolution, operands: list[Array], dtype: DType) -> Reference:
    sums, products = np.zeros(operation.shape, dtype.sum), 0
    if operation.bias is not None:
        sums[:] = operation.bias[:, None, None]
    for term, x in zip(operation.terms, operands, strict=True):
        sums[:, term.filters], count = convolution(term.on(x), dtype, sums[:, term.filters])
        products += term.counted * count
    return Reference(sums, products)


def _max_pool(operation: MaxPool, operands: list[Array], dtype: DType) -> Reference:
    sums = np.full(operation.shape, -np.inf)
    for seen in _taps(operation, operands[0], outside=-np.inf):
        sums = np.maximum(sums, seen + 0.0)  # which has no -0
    return Reference(np.where(np.isnan(sums), dtype.nan, sums.astype(dtype.sum)), 0)


def _average_pool(operation: AveragePool, operands: list[Array], dtype: DType) -> Reference:
    """Every number here is exact as a double, so each total is rounded once."""
    sums, weights = np.zeros(operation.shape, dtype.sum), operation.weights.astype(np.float64)
    for seen in _taps(operation, operands[0], outside=0):
        sums = np.where(seen == 0, sums, sums + seen * weights).astype(dtype.sum)
    return Reference(np.where(np.isnan(sums), dtype.nan, sums), 0)


REFERENCES: dict[type[Operation], Callable[[Any, list[Array], DType], Reference]] = {
    Constant: lambda operation, operands, dtype: Reference(operation.values, 0),
    MatMul: lambda operation, operands, dtype: reference(Gemm(*operands), dtype),
    Convolution: _convolution,
    MaxPool: _max_pool,
    AveragePool: _average_pool,
}
"""For each kind of operation, its sums from its sources' values."""


def _taps(pool: MaxPool | AveragePool, x: Array, outside: float) -> Iterator[Array]:
    """What each tap sees, row by row."""
    kernel, stride, (top, left, bottom, right), dilation, _ = pool.geometry
    margins = (0, 0), (0, 0), (top, bottom), (left, right)
    padded = np.pad(x.astype(np.float64), margins, constant_values=outside)
    for r, s in np.ndindex(kernel):
        seen = padded[:, :, r * dilation[0] :: stride[0], s * dilation[1] :: stride[1]]
        yield seen[:, :, : pool.shape[2], : pool.shape[3]]


def _finished(sums: Array, operation: Operation, dtype: DType) -> Array:
    if operation.scaling and dtype.floating:
        sums = _shifted(sums, operation.scaling.shift[:, None, None])
    elif operation.scaling:
        sums = _scaled(sums, operation.scaling) + operation.added_zero
    if operation.step:
        sums = np.rint(sums / operation.step) * operation.step
    low, high = np.clip(operation.bounds, *dtype.extremes).astype(dtype.sum)
    sums = np.where(sums <= low, low, np.where(sums > high, high, sums)).astype(dtype.sum)
    if operation.activation:
        function, bounds, step = operation.activation
        sums = np.rint(function(sums) / step) * step if step else function(sums)
        return np.asarray(np.clip(sums, *bounds), dtype.sum)
    if operation.lookup:
        bits = _rounded(sums, dtype).astype(dtype.operand).view(np.uint8)
        return operation.lookup.entries[bits].astype(dtype.sum)
    return sums


def _shifted(sums: Array, shift: Array) -> Array:
    """A shift flushes subnormal sums and results to zero."""
    exact, least = np.ldexp(sums.astype(np.float64), -shift), np.finfo(sums.dtype).tiny
    flushed = np.where(np.minimum(np.abs(sums), np.abs(exact)) < least, np.copysign(0, sums), exact)
    return np.where((shift == 0) | np.isnan(sums), sums, flushed.astype(sums.dtype))


def _scaled(sums: Array, scaling: Scaling) -> Array:
    multiplier, shift = (each.astype(np.int64)[:, None, None] for each in scaling)
    nearest, rest = np.divmod(2 * multiplier * sums + 2**shift, 2 ** (shift + 1))
    return np.asarray(np.where(rest == 0, nearest // 2 * 2, nearest))


def _rounded(sums: Array, dtype: DType) -> Array:
    if dtype.floating:
        return sums.astype(dtype.operand).astype(dtype.sum)
    return np.asarray(np.clip(sums, np.iinfo(dtype.operand).min, np.iinfo(dtype.operand).max))
