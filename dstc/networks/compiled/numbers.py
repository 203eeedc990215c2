"""From drafts in real numbers to operations in the hardware's."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from math import frexp
from typing import NamedTuple

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.errors import DstcWarning, InputError
from dstc_model.isa.instructions import MULTIPLIER_BITS
from dstc_model.network import Operation, Scaling, Term
from dstc_model.operands import as_sums, as_weights
from dstc_model.workloads import Array

from .drafts import Draft, RealTerm

MOST = 127
"""Of a weight that is rounded here."""
MAX_SHIFT = 60


class Stored(NamedTuple):
    """Its results stand for `scale * (result - operation.zero)`."""

    operation: Operation
    scale: float


def in_floats(draft: Draft, dtype: DType, scale: float) -> Stored:
    """All of a network's values have one scale, so the weights do not feel it."""

    def rounded(real: Array) -> Array:
        with warnings.catch_warnings(action="ignore", category=DstcWarning):
            return np.asarray(as_weights(real, dtype, f"the weights that make {draft.makes!r}"))

    pooling = draft.pooling
    if pooling and pooling.weights is not None:
        pooling = replace(pooling, weights=rounded(pooling.weights))
    with np.errstate(over="ignore"):
        bounds = (np.array(draft.bounds) / scale + 0.0).astype(dtype.sum)
    real_bias = np.broadcast_to(draft.bias, draft.shape[1]) / scale + 0.0
    bias = np.asarray(as_sums(real_bias, dtype, f"the bias of {draft.makes!r}"))
    terms = tuple(_with(term, rounded(term.w)) for term in draft.terms)
    return Stored(Operation(draft.shape, bounds, terms, bias, pooling), scale)


def calibrated(draft: Draft, sample: Array, dtype: DType) -> Draft:
    """With the finest step that holds the sample. int8 is symmetric, which keeps its zeros."""
    _check_finite(draft, "the values on this --input", sample)
    low, high = float(sample.min(initial=0)), float(sample.max(initial=0))
    span = np.iinfo(dtype.operand)
    step = (max(high, -low) / span.max if span.min else (high - low) / span.max) or 1.0
    least = span.min or round(low / step)
    ends = least * step, (least + span.max - span.min) * step
    first, last = (min(max(each, ends[0]), ends[1]) for each in draft.bounds)
    return replace(draft, step=float(np.float32(step)), bounds=(first, last))


def in_integers(draft: Draft, dtype: DType, scale_of: Callable[[int], float]) -> Stored:
    """Each channel's sums count in a *unit* of their own, which its multiplier turns into steps.

    Only an output may lack a step. It then keeps the coarsest unit, and all 32 bits.
    """
    channels, pooling = draft.shape[1], draft.pooling
    terms: list[Term] = []
    bias = np.broadcast_to(draft.bias, channels)
    if pooling:
        unit = np.full(channels, scale_of(pooling.source))
        if (shares := pooling.weights) is not None:
            share = _common_unit(np.unique(shares)[:, None])
            pooling = replace(pooling, weights=np.rint(shares / share).astype(dtype.weight))
            unit *= share
    elif draft.terms:
        _check_finite(draft, "the weights", bias, *(term.w for term in draft.terms))
        unit = _unit(draft.terms, bias, scale_of)
        for term in draft.terms:
            whole = np.rint(term.w * (scale_of(term.source) / unit)[:, None, None, None])
            first, *excess = (_with(term, w) for w in _within(whole, dtype))
            terms += [first, *(replace(each, counted=False) for each in excess)]
    step = draft.step or float(np.float32(unit.max()))
    low, high = np.rint(np.clip(np.divide(draft.bounds, step), *dtype.extremes)).astype(int)
    span = np.iinfo(dtype.operand)
    zero = int(np.clip(0, span.min - low, span.max - high)) if draft.step else 0
    bounds = np.array([low + zero, high + zero], dtype.sum)
    if draft.given:
        return Stored(Operation(draft.shape, bounds, zero=zero), step)
    whole_bias, scaling = np.rint(bias / unit).astype(dtype.sum), _scaling(unit / step)
    operation = Operation(draft.shape, bounds, tuple(terms), whole_bias, pooling, scaling, zero)
    return Stored(operation, step)


def _check_finite(draft: Draft, what: str, *arrays: Array) -> None:
    if not all(np.isfinite(each).all() for each in arrays):
        raise InputError(f"at {draft.makes!r}, {what} are not all finite; use a float --dtype")


def _unit(terms: tuple[RealTerm, ...], bias: Array, scale_of: Callable[[int], float]) -> Array:
    """The model's own, if it has one. Otherwise the weights are rounded to eight bits."""
    first = terms[0]
    peaks = np.array([np.abs(t.w).max(axis=(1, 2, 3)) * scale_of(t.source) for t in terms])
    if first.steps is not None:
        unit = first.steps * scale_of(first.source)
    else:
        unit = peaks.max(axis=0) / MOST if first.counted else _common_unit(peaks)
    alive = peaks.any(axis=0)
    unit = np.where(alive, unit, unit[alive].max(initial=0) or 1)
    return np.asarray(np.maximum(unit, np.abs(bias) / (1 << 30)))


def _common_unit(numbers: Array) -> Array:
    """For each column, the finest of the units that come closest to dividing all its numbers."""
    largest, wholes = numbers.max(axis=0), np.arange(MOST, 0, -1)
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


def _with(term: Term, w: Array) -> Term:
    return Term(term.source, w, term.geometry, term.groups, term.counted)
