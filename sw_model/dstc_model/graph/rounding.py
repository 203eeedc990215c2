"""From a graph in real numbers to the same graph in the hardware's."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import ceil, frexp, log2

import ml_dtypes
import numpy as np

from dstc_model.config.design import MULTIPLIER_BITS
from dstc_model.config.operand_types import DType
from dstc_model.errors import DstcWarning, InputError
from dstc_model.operands import as_sums, as_weights
from dstc_model.workloads import Array

from .operations import AveragePool, Convolution, Graph, Operation, Scaling, Term, outputs_of

HEADROOM = 2
"""Between a sample's largest value and the largest that a float type holds."""
LARGEST_WEIGHT = 127
MAX_SHIFT = 60


def in_hardware(
    graph: Graph,
    dtype: DType,
    ranges: Sequence[tuple[float, float]] | None,
    note: Callable[[str, str], None],
) -> Graph:
    """`ranges` has each operation's least and greatest result on a sample, if there is one.

    `note` is told an operation's name, and what a user should know about its rounding.
    """
    if dtype.floating:
        scale = _float_scale(ranges or [], dtype)
        return [_in_floats(operation, dtype, scale, note) for operation in graph]
    rounded: list[Operation] = []
    outputs = set(outputs_of(graph))
    for number, operation in enumerate(graph):
        if ranges and number not in outputs and operation.step is None:
            operation = _calibrated(operation, *ranges[number], dtype)
        rounded.append(
            _in_integers(operation, dtype, [rounded[s].scale for s in operation.sources])
        )
        if number not in outputs and rounded[-1].zero and operation.bounds[0] == 0:
            note(operation.name, f"it needs an offset in {dtype}, so its zeros are not skipped")
    return rounded


def _float_scale(ranges: Sequence[tuple[float, float]], dtype: DType) -> float:
    """The power of two that keeps a sample's activations from overflowing, or 1."""
    ends = np.abs(np.ravel(ranges))
    peak = float(ends[np.isfinite(ends)].max(initial=0))
    excess = HEADROOM * peak / float(ml_dtypes.finfo(dtype.operand).max)
    return 2.0 ** ceil(log2(excess)) if excess > 1 else 1.0


def _in_floats(
    operation: Operation, dtype: DType, scale: float, note: Callable[[str, str], None]
) -> Operation:
    """Activations share one scale, so weights need no rescaling."""

    def rounded(real: Array) -> Array:
        with warnings.catch_warnings(action="ignore", category=DstcWarning):
            weights = np.asarray(as_weights(real, dtype, f"the weights of {operation.name!r}"))
        if np.count_nonzero(weights) < np.count_nonzero(real):
            note(operation.name, f"some weights round to zero in {dtype}")
        return weights

    match operation:
        case AveragePool():
            operation = replace(operation, weights=rounded(operation.weights))
        case Convolution():
            terms = tuple(term._replace(w=rounded(term.w), steps=None) for term in operation.terms)
            if (bias := operation.bias) is not None:
                bias = np.asarray(
                    as_sums(bias / scale + 0.0, dtype, f"the bias of {operation.name!r}")
                )
            operation = replace(operation, terms=terms, bias=bias)
    with np.errstate(over="ignore"):
        low, high = (np.array(operation.bounds) / scale + 0.0).astype(dtype.sum).tolist()
    return replace(operation, bounds=(low, high), scale=scale)


def _calibrated(operation: Operation, low: float, high: float, dtype: DType) -> Operation:
    """With the finest step that holds the range. int8 is symmetric, which keeps its zeros."""
    _check_finite(operation, "the values on this --input", np.array([low, high]))
    low, high, span = min(low, 0), max(high, 0), np.iinfo(dtype.operand)
    step = (max(high, -low) / span.max if span.min else (high - low) / span.max) or 1.0
    least = span.min or round(low / step)
    ends = least * step, (least + span.max - span.min) * step
    first, last = (min(max(each, ends[0]), ends[1]) for each in operation.bounds)
    return replace(operation, step=float(np.float32(step)), bounds=(first, last))


def _in_integers(operation: Operation, dtype: DType, scales: list[float]) -> Operation:
    """Each channel's sums count in a *unit* of their own, which its multiplier turns into steps.

    `scales` are those of the sources. Only an output may lack a step. It then keeps the coarsest
    unit, and all 32 bits.
    """
    unit = np.full(operation.shape[1], scales[0] if scales else operation.step)
    match operation:
        case AveragePool(weights=shares):
            share = _common_unit(np.unique(shares)[:, None])
            operation = replace(operation, weights=np.rint(shares / share).astype(dtype.weight))
            unit *= share
        case Convolution():
            operation, unit = _whole_weights(operation, dtype, scales)
    step = operation.step or float(np.float32(unit.max()))
    ends = np.clip(np.divide(operation.bounds, step), *dtype.extremes)
    (low, high), span = np.rint(ends).astype(int).tolist(), np.iinfo(dtype.operand)
    zero = int(np.clip(0, span.min - low, span.max - high)) if operation.step else 0
    scaling = _scaling(unit / step) if scales else None
    bounds = low + zero, high + zero
    return replace(operation, bounds=bounds, step=None, scaling=scaling, zero=zero, scale=step)


def _whole_weights(real: Convolution, dtype: DType, scales: list[float]) -> tuple[Operation, Array]:
    """The operation with integer weights and bias, and the unit of each channel."""
    bias = np.zeros(real.shape[1]) if real.bias is None else real.bias
    _check_finite(real, "the weights", bias, *(term.w for term in real.terms))
    unit = _unit(real.terms, bias, scales)
    sources, terms = [], []
    for source, term, scale in zip(real.sources, real.terms, scales, strict=True):
        whole = np.rint(term.w * (scale / unit[term.filters])[:, None, None, None])
        for number, w in enumerate(_within(whole, dtype)):
            sources.append(source)
            terms.append(term._replace(w=w, counted=term.counted and not number, steps=None))
    whole_bias = np.rint(bias / unit).astype(dtype.sum)
    return replace(real, sources=tuple(sources), terms=tuple(terms), bias=whole_bias), unit


def _check_finite(operation: Operation, what: str, *arrays: Array) -> None:
    if not all(np.isfinite(each).all() for each in arrays):
        raise InputError(f"at {operation.name!r}, {what} are not all finite; use a float --dtype")


def _unit(terms: tuple[Term, ...], bias: Array, scales: list[float]) -> Array:
    """The model's own, if it has one. Otherwise the weights are rounded to eight bits."""
    first, peaks = terms[0], np.zeros((len(terms), len(bias)))
    for row, term, scale in zip(peaks, terms, scales, strict=True):
        row[term.filters] = np.abs(term.w).max(axis=(1, 2, 3)) * scale
    if first.steps is not None:
        unit = first.steps * scales[0]
    else:
        unit = peaks.max(axis=0) / LARGEST_WEIGHT if first.counted else _common_unit(peaks)
    alive = peaks.any(axis=0)
    unit = np.where(alive, unit, unit[alive].max(initial=0) or 1)
    return np.asarray(np.maximum(unit, np.abs(bias) / (1 << 30)))


def _common_unit(numbers: Array) -> Array:
    """For each column, the finest of the units that come closest to dividing all its numbers."""
    largest, wholes = numbers.max(axis=0), np.arange(LARGEST_WEIGHT, 0, -1)
    counts = wholes[:, None, None] * (numbers / np.where(largest > 0, largest, 1))
    errors = np.abs(counts - np.rint(counts)).max(axis=1) / wholes[:, None]
    return np.asarray(largest / wholes[errors.round(9).argmin(axis=0)])


def _within(whole: Array, dtype: DType) -> Iterator[Array]:
    """Weights less a zero point may not fit. They are then the sum of several that do."""
    span = np.iinfo(dtype.weight)
    while True:
        yield (part := np.clip(whole, span.min, span.max)).astype(dtype.weight)
        if not (whole := whole - part).any():
            return


def _scaling(factors: Array) -> Scaling:
    """A float32's 24 bits, so that such a factor is exact."""
    exponents = np.array([frexp(each)[1] for each in factors.astype(np.float32).tolist()])
    shift = np.clip(MULTIPLIER_BITS - exponents, 0, MAX_SHIFT)
    multiplier = np.minimum(np.rint(np.ldexp(factors, shift)), (1 << MULTIPLIER_BITS) - 1)
    return Scaling(multiplier.astype(np.int64), shift)
