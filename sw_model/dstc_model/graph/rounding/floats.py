"""Rounding to a float type. Powers of two keep weights and activations within its range.

A stored number stands for itself times 2**exponent. Each filter's sums and each channel's results
have an exponent, and a store shifts by the difference. The readers' weights take up the rest.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf, log2
from typing import NamedTuple, Self

import ml_dtypes
import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.errors import DstcWarning
from dstc_model.graph.operations import (
    Activation,
    AveragePool,
    Convolution,
    Graph,
    Input,
    Lookup,
    Operation,
    Scaling,
    outputs_of,
)
from dstc_model.operands import as_sums, as_weights
from dstc_model.workloads import Array

from .ranges import (
    Magnitudes,
    Range,
    activated,
    bias_of,
    by_filter,
    finite_magnitudes,
    magnitudes,
    tap_peaks,
)

MARGIN = 64
"""Between the least normal number and a value that matters, and at most above a sample's peak."""
LEAST_LOSS = 2**-7
"""The share of a value that underflow must take before it counts."""
MAX_EXPONENT = 120
"""A scale is then an FP32, and a difference of two fits a store's shift."""
MAX_BIAS = 2.0**100
"""As a multiple of the type's largest weight, so that it is an FP32."""


class _Exponents(NamedTuple):
    """For each channel, the least at which nothing overflows, and the most that keeps its bits."""

    least: Array
    most: Array

    @classmethod
    def of(cls, peak: Array, size: Array, dtype: DType) -> Self:
        limits = ml_dtypes.finfo(dtype.operand)
        least = np.ceil(np.log2(peak / float(limits.max)))
        most = np.floor(np.log2(np.where(size > 0, size, inf) / (MARGIN * float(limits.tiny))))
        return cls(*np.clip([least, most], -MAX_EXPONENT, MAX_EXPONENT).astype(int))

    def shared_with(self, other: Self) -> Self:
        return type(self)(np.maximum(self.least, other.least), np.minimum(self.most, other.most))

    def allow(self, exponents: Array) -> bool:
        return bool(np.all((self.least <= exponents) & (exponents <= self.most)))

    def chosen(self, alike: bool) -> Array:
        """One for all if that can be, and near 0. Where nothing suits, nothing overflows."""
        common = np.full_like(self.least, max(min(0, self.most.min()), self.least.max()))
        return common if alike else np.maximum(self.least, np.minimum(common, self.most))


def in_floats(
    graph: Graph, dtype: DType, ranges: Sequence[Range], note: Callable[[str, str], None]
) -> Iterator[Operation]:
    sizes, outputs = magnitudes(graph, ranges), outputs_of(graph)
    # Only weights can bring sources with different exponents together.
    joining = (each for each in graph if each.sources[1:] and not isinstance(each, Convolution))
    unscaled = {source for each in joining for source in each.sources}
    exponents: list[Array] = []
    for number, operation in enumerate(graph):
        # A store has one pair of bounds and one table, and a port has one scale.
        alike = not {*operation.bounds} <= {-inf, 0, inf} or number in outputs
        alike |= operation.activation is not None
        allowed = _for_results(
            operation, sizes[number], dtype, alike, rounded=number not in outputs
        )
        if number in unscaled:
            allowed = _Exponents(0 * allowed.least, 0 * allowed.most)
        stored = allowed
        if operation.activation:
            stored = _Exponents.of(
                _headroom(dtype) * ranges[number].peak, ranges[number].peak, dtype
            )

        sources = [exponents[source] for source in operation.sources]
        weights = partial(_weights, operation.name, dtype, note)
        match operation:
            case Convolution():
                peaks = [sizes[source].peak for source in operation.sources]
                finest = np.minimum(sizes[number].sums_size, sizes[number].telling)
                filters = _for_filters(operation, sources, peaks, finest, dtype)
                both = filters.shared_with(stored)
                if not both.allow(sums := both.chosen(alike=True)):
                    sums = filters.chosen(alike=False)
                operation = _convolution(operation, sources, sums, weights, dtype)
            case AveragePool(weights=shares):
                extremes = shares.max(keepdims=True), shares.min(keepdims=True)
                own = _Exponents.of(*extremes, dtype).chosen(alike=True).item()
                operation = replace(operation, weights=weights(np.ldexp(shares, -own)))
                sums = sources[0] + own
            case Input():
                sums = stored.chosen(alike)
                operation = _with_gains(operation, np.ldexp(1.0, sums.max() - sums))
            case _:
                sums = sources[0]

        results = sums
        if not stored.allow(sums) or (alike and np.ptp(sums)):
            results = stored.chosen(alike)
        exponents.append(allowed.chosen(alike) if operation.activation else results)
        yield _finished(operation, results - sums, results.max(), exponents[-1].max(), dtype)


def _headroom(dtype: DType) -> float:
    """For inputs that are larger than the samples. It takes a fifth of the type's range."""
    limits = ml_dtypes.finfo(dtype.operand)
    return float(min(2 ** (log2(float(limits.max) / float(limits.tiny)) // 5), MARGIN))


def _for_results(
    operation: Operation, sizes: Magnitudes, dtype: DType, alike: bool, rounded: bool
) -> _Exponents:
    if not (rounded or operation.activation):
        return _Exponents.of(0 * sizes.peak, 0 * sizes.peak, dtype)
    peak = _headroom(dtype) * sizes.peak
    if isinstance(operation, Input) and not alike:
        # Otherwise its weights could round to zero, and hide an input far beyond the samples.
        peak = np.maximum(peak, finite_magnitudes(sizes.size))
    return _Exponents.of(peak, np.minimum(sizes.size, sizes.telling), dtype)


def _for_filters(
    operation: Convolution, sources: list[Array], peaks: list[Array], sizes: Array, dtype: DType
) -> _Exponents:
    """A filter may lose its weights to underflow if it does not matter, but not a whole layer."""
    weight, operand = np.zeros((2, len(sizes)))
    for term, exponents, peak in zip(operation.terms, sources, peaks, strict=True):
        w, own = np.ldexp(tap_peaks(term), by_filter(term, exponents)), term.filters
        read = by_filter(term, np.ldexp(peak, -exponents)) * (w > 0)
        weight[own] = np.maximum(weight[own], w.max(axis=1))
        operand[own] = np.maximum(operand[own], read.max(axis=1))
    peak = np.maximum(weight, finite_magnitudes(bias_of(operation)) / MAX_BIAS)
    return _Exponents.of(peak, np.fmin(sizes / operand, weight.max()), dtype)


def _weights(name: str, dtype: DType, note: Callable[[str, str], None], real: Array) -> Array:
    with warnings.catch_warnings(action="ignore", category=DstcWarning):
        weights = np.asarray(as_weights(real, dtype, f"the weights of {name!r}"))
    if np.count_nonzero(weights) < np.count_nonzero(real):
        note(name, f"some weights round to zero in {dtype}")
    return weights


def _convolution(
    real: Convolution,
    sources: list[Array],
    sums: Array,
    weights: Callable[[Array], Array],
    dtype: DType,
) -> Convolution:
    terms = []
    for term, exponents in zip(real.terms, sources, strict=True):
        shift = by_filter(term, exponents) - sums[term.filters, None]
        rounded = weights(exact := np.ldexp(term.w, shift[..., None, None]))
        terms.append(term._replace(w=rounded, steps=None, underflow=_underflow(exact, rounded)))
    if (bias := real.bias) is not None:
        bias = np.asarray(as_sums(np.ldexp(bias, -sums) + 0.0, dtype, f"the bias of {real.name!r}"))
    return replace(real, terms=tuple(terms), bias=bias)


def _underflow(exact: Array, rounded: Array) -> Array | None:
    """A weight that is lost beside larger ones on the samples may matter on another input."""
    places = np.flatnonzero(abs(exact) < float(ml_dtypes.finfo(rounded.dtype).tiny))
    faint = exact.flat[places]
    lost = faint - rounded.flat[places].astype(np.float64)
    counts = abs(lost) > LEAST_LOSS * abs(faint)
    return np.array([places[counts], lost[counts]]) if counts.any() else None


def _with_gains(real: Input, gains: Array) -> Input:
    if (gains == 1).all():
        return real
    return replace(real, line=gains * (np.array([[1], [0]]) if real.line is None else real.line))


def _finished(real: Operation, shift: Array, before: int, after: int, dtype: DType) -> Operation:
    """`before` and `after` are the exponents on the two sides of its table, if it has one."""
    low, high = (np.ldexp(real.bounds, -before) + 0.0).astype(dtype.sum).tolist()
    return replace(
        real,
        bounds=(low, high),
        scaling=Scaling(np.ones_like(shift), shift) if shift.any() else None,
        activation=None,
        lookup=real.activation and _lookup(real.activation, before, after, dtype),
        scale=float(2.0**after),
    )


def _lookup(activation: Activation, before: int, after: int, dtype: DType) -> Lookup:
    x = np.ldexp(np.arange(256, dtype=np.uint8).view(dtype.operand).astype(np.float32), before)
    entries = np.ldexp(activated(activation, x), -after).astype(dtype.operand)
    entries[np.isnan(x) | np.isnan(entries)] = np.nan
    return Lookup(entries, zero=0)
