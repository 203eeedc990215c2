"""Rounding to an integer type.

Each channel's sums count in a *unit* of their own, which its multiplier turns into *steps*.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import frexp

import numpy as np

from dstc_model.config.design import MULTIPLIER_BITS
from dstc_model.config.operand_types import DType
from dstc_model.errors import InputError
from dstc_model.graph.operations import (
    Activation,
    AveragePool,
    Convolution,
    Graph,
    Lookup,
    Operation,
    Scaling,
    Term,
    outputs_of,
)
from dstc_model.workloads import Array

from .ranges import Range, activated, bias_of, magnitudes

LARGEST_WEIGHT = 127
LARGEST_OPERAND = 255
"""Less its zero."""
LARGEST_SUM = 1 << 30
"""Of a bias, and of an output that keeps its 32 bits."""
LARGEST_MULTIPLIER = (1 << MULTIPLIER_BITS) - 1
MAX_SHIFT = 60
MAX_PARTS = 128
"""Into which a weight may be split, so that a small one beside it has bits enough."""
MAX_LAYER_PARTS = 8
"""The same within a layer's sums, for the sake of a residual or the bias."""


def in_integers(
    graph: Graph, dtype: DType, ranges: Sequence[Range], note: Callable[[str, str], None]
) -> Iterator[Operation]:
    sizes, outputs = magnitudes(graph, ranges), outputs_of(graph)
    done: list[Operation] = []
    for number, real in enumerate(graph):
        low, high, finite = ranges[number]
        if not (low.any() or high.any()):  # it is dead, and gets the size at which it would matter
            least = sizes[number].size.min()
            high = np.array(least if 0 < least < np.inf else 1)
        real = replace(real, calibrated=real.step is None or any(real.saturates))
        if real.step is None and (number not in outputs or real.activation):
            if not finite:
                raise _not_finite(real, "the values on this --input")
            real = _calibrated(real, low.min(), high.max(), dtype)
        resolution = real.step or (high.max() - low.min()) / LARGEST_OPERAND
        operation = _rounded(
            real, dtype, [done[source].scale for source in real.sources], resolution
        )
        if any(real.saturates) or any(done[source].calibrated for source in real.sources):
            _check_multipliers(operation)
        if real.activation:
            operation = _with_lookup(operation, real.activation, dtype)
        elif number not in outputs and operation.zero and real.bounds[0] == 0:
            note(real.name, f"it needs an offset in {dtype}, so its zeros are not skipped")
        done.append(operation)
        yield operation


def in_parts(whole: Array, dtype: DType) -> Iterator[Array]:
    """Whole numbers as a sum of weights that fit the type. Mostly one is enough."""
    span = np.iinfo(dtype.weight)
    while True:
        yield (part := np.clip(whole, span.min, span.max)).astype(dtype.weight)
        if not (whole := whole - part).any():
            return


def _calibrated(real: Operation, low: float, high: float, dtype: DType) -> Operation:
    step, ends = _finest_step(low, high, dtype)
    first, last = np.clip(real.bounds, *ends).tolist()
    saturates = real.bounds[0] < first - step / 2, real.bounds[1] > last + step / 2
    return replace(real, step=step, bounds=(first, last), saturates=saturates)


def _finest_step(low: float, high: float, dtype: DType) -> tuple[float, tuple[float, float]]:
    """The step that holds the range and 0, and its ends. int8 is symmetric, to keep its zeros."""
    low, high, span = min(low, 0), max(high, 0), np.iinfo(dtype.operand)
    step = _as_step((max(high, -low) if span.min else high - low) / span.max or 1)
    least = span.min or round(low / step)
    return step, (least * step, (least + LARGEST_OPERAND) * step)


def _rounded(real: Operation, dtype: DType, scales: list[float], resolution: float) -> Operation:
    """`scales` are its sources'. `resolution` is its step, or the one that its range would get.

    Only an output may lack a step. It then keeps all 32 bits.
    """
    operation, unit = real, np.full(real.shape[1], scales[0] if scales else real.step)
    reach = LARGEST_OPERAND * unit
    match real:
        case AveragePool():
            operation, share = _whole_shares(real)
            unit *= share
        case Convolution():
            operation, unit = _whole_weights(real, dtype, scales, resolution)
            reach = _reach(operation) * unit
    step = real.step or _output_step(unit, reach.max(), real.bounds)
    ends = np.clip(np.divide(real.bounds, step), *dtype.extremes)
    low, high = np.rint(ends).astype(int).tolist()
    zero = _zero(low, high, dtype) if real.step else 0
    scaling = _scaling(unit / step) if scales else None
    bounds = low + zero, high + zero
    return replace(operation, bounds=bounds, step=None, scaling=scaling, zero=zero, scale=step)


def _check_multipliers(operation: Operation) -> None:
    """One that stops at its largest would hide from the watch what is clipped, or underflows."""
    if operation.scaling:
        multiplier, shift = operation.scaling
        if ((multiplier == LARGEST_MULTIPLIER) & (shift == 0)).any():
            raise _too_wide(operation)


def _output_step(unit: Array, reach: float, bounds: tuple[float, float]) -> float:
    """As fine as every channel's unit and a clip need, if results up to `reach` then fit."""
    ends = np.abs(bounds)
    needed = min(unit.min(), ends[ends > 0].min(initial=np.inf) / 2**16)
    # A multiplier that stops at its largest must still take a sum of 1 past the bounds.
    least = min(reach / LARGEST_SUM, unit.max(), ends.max() / 2 ** (MULTIPLIER_BITS - 1))
    return _as_step(max(needed, least))


def _as_step(size: float) -> float:
    return float(max(np.float32(size), np.finfo(np.float32).tiny))


def _zero(low: int, high: int, dtype: DType) -> int:
    """The least offset with which the type holds these steps."""
    span = np.iinfo(dtype.operand)
    return int(np.clip(0, span.min - low, span.max - high))


def _with_lookup(operation: Operation, activation: Activation, dtype: DType) -> Operation:
    """A missing step is one that holds the whole table, so that the table clips nothing."""
    codes = np.clip(
        np.arange(256, dtype=np.uint8).view(dtype.operand).astype(int), *operation.bounds
    )
    y = activated(activation, (codes - operation.zero).astype("f") * np.float32(operation.scale))
    if not np.isfinite(y).all():
        raise _not_finite(operation, "the values of the activation")
    step, ends = activation.step, activation.bounds
    if step is None:
        step, ends = _finest_step(float(y.min()), float(y.max()), dtype)
    whole = np.rint(np.clip(y, *ends) / np.float32(step)).astype(int)
    zero = _zero(whole.min(initial=0), whole.max(initial=0), dtype)
    lookup = Lookup((whole + zero).astype(dtype.operand), operation.zero)
    return replace(operation, activation=None, lookup=lookup, zero=zero, scale=step)


def _whole_shares(real: AveragePool) -> tuple[Operation, float]:
    """The pool with whole weights, which may need several parts, and their unit."""
    shares = np.unique(real.weights)

    def error(units: Array) -> Array:
        return np.asarray((_miss(shares, units) / shares).max(axis=1, keepdims=True))

    unit = _common_unit(real, shares[-1:], error, 0.5 / LARGEST_OPERAND).item()
    return replace(real, weights=np.rint(real.weights / unit).astype(np.int16)), unit


def _whole_weights(
    real: Convolution, dtype: DType, scales: list[float], resolution: float
) -> tuple[Convolution, Array]:
    """The operation with integer weights and bias, and the unit of each channel."""
    bias = bias_of(real)
    if not all(np.isfinite(each).all() for each in (bias, *(term.w for term in real.terms))):
        raise _not_finite(real, "the weights")
    first_steps = real.terms[0].steps
    by_step = [term._replace(w=term.w * s) for term, s in zip(real.terms, scales, strict=True)]
    real = _saturating(replace(real, terms=tuple(by_step)))
    unit = _unit(real, None if first_steps is None else first_steps * scales[0], resolution)
    sources, terms = [], []
    for source, term in zip(real.sources, real.terms, strict=True):
        whole = np.rint(term.w / unit[term.filters, None, None, None])
        for number, w in enumerate(in_parts(whole, dtype)):
            sources.append(source)
            terms.append(term._replace(w=w, counted=term.counted and not number, steps=None))
    whole_bias = np.rint(bias / unit).astype(dtype.sum)
    return replace(real, sources=tuple(sources), terms=tuple(terms), bias=whole_bias), unit


def _reach(operation: Convolution) -> Array:
    """For each channel, the largest magnitude that its sums can have."""
    reach = np.abs(bias_of(operation), dtype=np.float64)
    for term in operation.terms:
        reach[term.filters] += LARGEST_OPERAND * np.abs(term.w, dtype=np.float64).sum(
            axis=(1, 2, 3)
        )
    return reach


def _saturating(real: Convolution) -> Convolution:
    """An addend of which one step takes any sum past the bounds gets no more weight than that.

    A quantiser gives a dead branch a step of 1, whatever the step of the branch beside it.
    """
    reach, bound = _reach(real), np.abs(real.bounds).max() + (real.step or np.inf)

    def limited(term: Term) -> Term:
        if term.counted or term.w[0].size > 1:
            return term
        most = bound + reach[term.filters, None, None, None] - LARGEST_OPERAND * np.abs(term.w)
        return term._replace(w=np.clip(term.w, -most, most))

    return replace(real, terms=tuple(map(limited, real.terms)))


def _unit(real: Convolution, own: Array | None, resolution: float) -> Array:
    """The model's `own`, if it has one. A layer's weights are otherwise rounded to eight bits."""
    peaks = [(term.filters, np.abs(term.w).max(axis=(1, 2, 3))) for term in real.terms]
    bias, largest = bias_of(real), np.zeros(real.shape[1])
    for filters, peak in peaks:
        largest[filters] = np.maximum(largest[filters], peak)
    alive = largest > 0

    def error(units: Array) -> Array:
        total = _miss(bias * alive, units)
        for filters, peak in peaks:
            total[:, filters] += LARGEST_OPERAND * _miss(peak, units[:, filters])
        return total

    if own is not None:
        unit, first = largest / LARGEST_WEIGHT, real.terms[0].filters
        unit[first] = np.maximum(own, unit[first] / MAX_LAYER_PARTS)
    elif real.terms[0].counted:
        unit = largest / LARGEST_WEIGHT
    else:
        unit = _common_unit(real, np.where(alive, largest, 1), error, resolution / 2)
    # A filter of zeros has only its bias. It shares the others' unit, if that is fine enough.
    shared = unit[alive].max(initial=0)
    unit = np.where(alive, unit, shared if shared <= resolution / 2 else 0)
    if (lost := _miss(bias, unit) > resolution).any():  # one product spans several steps
        unit = np.where(lost, unit / np.ceil(unit / resolution), unit)
        if (largest[lost] > MAX_LAYER_PARTS * LARGEST_WEIGHT * unit[lost]).any():
            raise _too_wide(real)
    unit = np.maximum(unit, np.abs(bias) / LARGEST_SUM)
    return np.where(unit > 0, unit, unit.max() or resolution)


def _common_unit(
    real: Operation, largest: Array, error: Callable[[Array], Array], tolerance: float
) -> Array:
    """For each `largest` weight, the unit with the least error, of those with the fewest parts.

    `error` gets a row of units for each whole number that those weights could become.
    """
    unit = np.zeros(len(largest))
    for parts in range(MAX_PARTS):
        units = largest / (parts * LARGEST_WEIGHT + 1 + np.arange(LARGEST_WEIGHT))[:, None]
        errors = (error(units) / tolerance).round(6)
        best = units[errors.argmin(axis=0), np.arange(len(unit))]
        unit = np.where((unit == 0) & (errors.min(axis=0) <= 1), best, unit)
        if unit.all():
            return unit
    raise _too_wide(real)


def _miss(values: Array, units: Array) -> Array:
    return np.asarray(np.abs(np.rint(values / units) * units - values))


def _too_wide(operation: Operation) -> InputError:
    return InputError(
        f"at {operation.name!r}, the scales differ too widely for integers; use a float --dtype"
    )


def _not_finite(operation: Operation, what: str) -> InputError:
    return InputError(f"at {operation.name!r}, {what} are not all finite; use a float --dtype")


def _scaling(factors: Array) -> Scaling:
    """A float32's 24 bits, so that such a factor is exact."""
    exponents = np.array([frexp(each)[1] for each in factors.astype(np.float32).tolist()])
    shift = np.clip(MULTIPLIER_BITS - exponents, 0, MAX_SHIFT)
    multiplier = np.minimum(np.rint(np.ldexp(factors, shift)), LARGEST_MULTIPLIER)
    return Scaling(multiplier.astype(np.int64), shift)
