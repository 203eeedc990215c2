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

from .reference import Reference, convolution, images_last, reference, tap_slices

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
    sums, products = images_last(operation.shape, dtype.sum), 0
    if operation.bias is not None:
        sums[:] = operation.bias[:, None, None]
    for term, x in zip(operation.terms, operands, strict=True):
        sums[:, term.filters], count = convolution(term.on(x), dtype, sums[:, term.filters])
        products += term.counted * count
    return Reference(sums, products)


def _max_pool(operation: MaxPool, operands: list[Array], dtype: DType) -> Reference:
    sums, x = images_last(operation.shape, dtype.sum), operands[0] + 0  # which has no -0
    sums[:] = dtype.extremes[0]
    for outputs, inputs in _taps(operation, x, sums):
        sums[outputs] = np.maximum(sums[outputs], x[inputs])
    return Reference(np.where(np.isnan(sums), dtype.nan, sums), 0)


def _average_pool(operation: AveragePool, operands: list[Array], dtype: DType) -> Reference:
    """Every number here is exact as a double, so each total is rounded once."""
    sums, x = images_last(operation.shape, dtype.sum), operands[0].astype(np.float64)
    weights = np.broadcast_to(operation.weights.astype(np.float64), operation.shape[2:])
    for outputs, inputs in _taps(operation, x, sums):
        old, seen = sums[outputs], x[inputs]
        sums[outputs] = np.where(seen == 0, old, old + seen * weights[outputs])
    return Reference(np.where(np.isnan(sums), dtype.nan, sums), 0)


REFERENCES: dict[type[Operation], Callable[[Any, list[Array], DType], Reference]] = {
    Constant: lambda operation, operands, dtype: Reference(operation.values, 0),
    MatMul: lambda operation, operands, dtype: reference(Gemm(*operands), dtype),
    Convolution: _convolution,
    MaxPool: _max_pool,
    AveragePool: _average_pool,
}
"""For each kind of operation, its sums from its sources' values."""


def _taps(pool: MaxPool | AveragePool, x: Array, y: Array) -> Iterator[tuple[Any, Any]]:
    """Row by row, the outputs that each tap reaches, and the pixels that it sees."""
    kernel, stride, padding, dilation, _ = pool.geometry
    return (tap_slices(tap, stride, padding, dilation, x, y) for tap in np.ndindex(kernel))


def _finished(sums: Array, operation: Operation, dtype: DType) -> Array:
    if operation.scaling and dtype.floating:
        sums = _shifted(sums, operation.scaling.shift[:, None, None])
    elif operation.scaling:
        sums = _scaled(sums, operation.scaling) + operation.added_zero
    if operation.step:
        sums = np.rint(sums / operation.step) * operation.step
    low, high = np.clip(operation.bounds, *dtype.extremes).astype(dtype.sum)
    if dtype.floating:  # a NaN stays, and a zero takes the sign of a bound of zero
        sums = np.where(sums <= low, low, np.where(sums > high, high, sums))
    else:
        sums = np.clip(sums, low, high)
    sums = sums.astype(dtype.sum, copy=False)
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
    scaled = 2 * multiplier * sums
    scaled += (scaled >> (shift + 1)) & 1  # so that a tie goes up only from an odd number
    scaled += 2**shift - 1
    return np.asarray(scaled >> (shift + 1))


def _rounded(sums: Array, dtype: DType) -> Array:
    if dtype.operand == np.float16 and (sizes := np.abs(sums)).max() <= np.finfo(np.float16).max:
        # NumPy's cast is slow. Adding 2**13 times a value's power of two rounds off 13 bits too.
        powers = (np.maximum(sizes, 2.0**-14).view(np.uint32) & 0x7F800000).view(np.float32) * 2**13
        return np.asarray(np.copysign(sizes + powers - powers, sums))
    if dtype.floating:
        return sums.astype(dtype.operand).astype(dtype.sum)
    return np.asarray(np.clip(sums, np.iinfo(dtype.operand).min, np.iinfo(dtype.operand).max))
