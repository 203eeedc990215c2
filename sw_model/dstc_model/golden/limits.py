"""Where values leave their type's range, and what the results would have been if none had."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from enum import Enum
from math import prod
from typing import Any

import ml_dtypes
import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.graph.operations import AveragePool, Convolution, Graph, Operation, Term, outputs_of
from dstc_model.graph.rounding.floats import LEAST_LOSS
from dstc_model.workloads import Array, Gemm, Matrix, Workload

from .graph import REAL_NUMBERS, REFERENCES, Evaluated
from .reference import reference

FEWEST_STEPS = 8
"""An integer channel underflows if all of it is below this, and so has only three bits."""
WRAP = 1 << 31


class Breach(Enum):
    """A way to leave a type's range. It completes "3 value(s) of 'conv1' ..."."""

    OVERFLOW = "overflow"
    UNDERFLOW = "underflow"
    WEIGHT_UNDERFLOW = "underflow among its weights"
    CLIP = "are clipped to the calibrated range"
    NAN = "are not finite, which the core does not pass on"
    WRAP = "wrap round in 32-bit sums"

    @property
    def gradual(self) -> bool:
        """Whether ordinary inputs have a few of these, which do no harm."""
        return self in (Breach.UNDERFLOW, Breach.WEIGHT_UNDERFLOW, Breach.CLIP)


@np.errstate(all="ignore")
def breaches(
    operation: Operation, evaluated: Evaluated, dtype: DType, is_output: bool
) -> dict[Breach, int]:
    """How many of its values have each. An input's sums must be those before any rounding."""
    values = _scaled(evaluated.sums, operation)
    found = {} if operation.sources else {Breach.NAN: ~np.isfinite(values)}
    if any(operation.saturates):
        low, high = _bounds(operation, clips=True)
        found[Breach.CLIP] = (values < low - 0.5) & operation.saturates[0]
        found[Breach.CLIP] |= (values > high + 0.5) & operation.saturates[1]
    values = np.clip(values, *_bounds(operation, clips=True))
    if _may_underflow(operation, dtype, is_output):
        faint = values[_faint(values, dtype)]
        found[Breach.UNDERFLOW] = abs(_rounded(faint, dtype) - faint) > LEAST_LOSS * abs(faint)
    if isinstance(operation, Convolution):
        losses = (term.underflow[1] for term in operation.terms if term.underflow is not None)
        found[Breach.WEIGHT_UNDERFLOW] = np.concatenate([[], *losses])
    if dtype.floating and operation.lookup:
        found[Breach.OVERFLOW] = ~np.isfinite(evaluated.result) & ~np.isnan(values)
    elif dtype.floating and not is_output:
        large = values[abs(values) > float(ml_dtypes.finfo(dtype.operand).max)]
        found[Breach.OVERFLOW] = ~np.isfinite(held := _rounded(large, dtype)) & (held != large)
    elif not dtype.floating and _largest_sum(operation) >= WRAP:
        real = REFERENCES[type(operation)](operation, evaluated.operands, REAL_NUMBERS).output
        found[Breach.WRAP] = abs(real - evaluated.sums) > WRAP
    return {breach: n for breach, where in found.items() if (n := int(np.count_nonzero(where)))}


def evaluate_unrounded(
    graph: Graph, inputs: Mapping[int, Array], dtype: DType, suffers: Callable[[int, Breach], bool]
) -> Iterator[tuple[int, Array]]:
    """Each output of a graph in the hardware's numbers, with FP32 between its operations.

    Values leave no range, but for the gradual breaches that an operation `suffers`.
    """
    outputs, results = outputs_of(graph), dict[int, Array]()
    last_reader = {source: n for n, each in enumerate(graph) for source in each.sources}
    for number, operation in enumerate(graph):
        operands = [results[source] for source in operation.sources]
        if isinstance(operation, Convolution) and not suffers(number, Breach.WEIGHT_UNDERFLOW):
            operation = replace(operation, terms=tuple(map(_without_underflow, operation.terms)))
        with np.errstate(all="ignore"):
            sums = inputs[number] if number in inputs else _unrounded_sums(operation, operands)
            bounds = _bounds(operation, suffers(number, Breach.CLIP))
            values = np.clip(_scaled(sums, operation), *bounds)
            if suffers(number, Breach.UNDERFLOW):
                values = underflowed(values, dtype)
            results[number] = (
                _interpolated(values, operation, dtype) if operation.lookup else values
            )
        if number in outputs:
            yield number, results[number] + operation.zero
        results = {n: x for n, x in results.items() if last_reader.get(n, 0) > number}


def underflowed(values: Array, dtype: DType) -> Array:
    """Only what is too small for the type's full precision is rounded."""
    with np.errstate(all="ignore"):
        return np.where(_faint(values, dtype), _rounded(values, dtype), values)


def unrounded_product(workload: Workload) -> Array:
    """In FP32, and as a dense array computes it: zero times an infinity or a NaN is a NaN."""
    return np.asarray(reference(workload, REAL_NUMBERS).output + _skipped_nans(workload))


def wrapped_sums(workload: Workload, dtype: DType) -> int:
    """How many of an integer product's sums do not fit 32 bits."""
    (a, b), c = workload.operands, addend_of(workload)
    if dtype.floating or workload.mnk[2] * _peak(a) * _peak(b) + _peak(c) < WRAP:
        return 0
    in_floats = with_arrays(workload, a, b, None if c is None else c.astype(np.float32))
    real, whole = reference(in_floats, REAL_NUMBERS), reference(workload, dtype)
    return int(np.count_nonzero(abs(_stored(real.output) - _stored(whole.output)) > WRAP))


def addend_of(workload: Workload) -> Any:
    return workload.c if isinstance(workload, Gemm) else workload.bias


def with_arrays(workload: Workload, a: Any, b: Any, addend: Any) -> Workload:
    if isinstance(workload, Gemm):
        return Gemm(a, b, addend)
    return replace(workload, x=a, w=b, bias=addend)


def _scaled(sums: Array, operation: Operation) -> Array:
    """Without any zero, and not rounded."""
    if not operation.scaling:
        return sums
    multiplier, shift = (each[:, None, None] for each in operation.scaling)
    return np.asarray(sums * np.ldexp(multiplier.astype(np.float64), -shift), np.float32)


def _bounds(operation: Operation, clips: bool) -> tuple[float, float]:
    """Without any zero. Unless it `clips`, they are only the model's own."""
    bounds = np.subtract(operation.bounds, operation.added_zero)
    free = np.logical_and(operation.saturates, not clips)
    low, high = np.where(free, (-np.inf, np.inf), bounds).tolist()
    return low, high


def _may_underflow(operation: Operation, dtype: DType, is_output: bool) -> bool:
    """The rounding of a quantised model is the model's own."""
    return (not is_output or bool(operation.lookup)) if dtype.floating else operation.calibrated


def _faint(values: Array, dtype: DType) -> Array:
    if dtype.floating:
        return np.asarray(
            (abs(values) < float(ml_dtypes.finfo(dtype.operand).tiny)) & (values != 0)
        )
    return np.broadcast_to(abs(values).max((2, 3), keepdims=True) < FEWEST_STEPS, values.shape)


def _rounded(values: Array, dtype: DType) -> Array:
    return values.astype(dtype.operand).astype(values.dtype) if dtype.floating else np.rint(values)


def _largest_sum(operation: Operation) -> int:
    """A bound, for integer operands of nine bits."""
    match operation:
        case Convolution(terms=terms, bias=bias):
            return 255 * 128 * sum(term.w[0].size for term in terms) + _peak(bias)
        case AveragePool(geometry=geometry, weights=weights):
            return 255 * _peak(weights) * prod(geometry.kernel)
    return 0


def _without_underflow(term: Term) -> Term:
    if term.underflow is None:
        return term
    (places, lost), w = term.underflow, term.w.astype(np.float32)
    w.flat[places.astype(np.int64)] += lost
    return term._replace(w=w)


def _unrounded_sums(operation: Operation, operands: list[Array]) -> Array:
    sums = np.asarray(REFERENCES[type(operation)](operation, operands, REAL_NUMBERS).output)
    if isinstance(operation, Convolution):
        for term, x in zip(operation.terms, operands, strict=True):
            if term.counted:
                sums[:, term.filters] += _skipped_nans(term.on(x))
    return sums


def _skipped_nans(workload: Workload) -> Any:
    """NaN for each sum in which a zero meets a value that is not finite, and 0 for the others."""
    operands = [np.asarray(each) for each in workload.operands]
    total: Any = np.float32(0)
    for side, values in enumerate(operands):
        if not (finite := np.isfinite(values)).all():
            nans, zeros = np.where(finite, 0, np.nan), operands[1 - side] == 0
            a, b = (zeros, nans) if side else (nans, zeros)
            total += reference(with_arrays(workload, a, b, None), REAL_NUMBERS).output
    return total


def _interpolated(values: Array, operation: Operation, dtype: DType) -> Array:
    """A table as a continuous function. Past each end, it keeps the slope of its last eighth."""
    assert operation.lookup
    codes = np.arange(256, dtype=np.uint8).view(dtype.operand).astype(float)
    x, y = codes - operation.added_zero, operation.lookup.entries.astype(float) - operation.zero
    low, high = _bounds(operation, clips=True)
    known = np.isfinite(x + y) & (low <= x) & (x <= high)
    x, first = np.unique(x[known], return_index=True)
    y, reach = y[known][first], np.ptp(x) / 8 or 1
    below, above = (
        (y[end] - np.interp(x[end] + d, x, y)) / -d for end, d in ((0, reach), (-1, -reach))
    )
    beyond = below * np.minimum(values - x[0], 0) + above * np.maximum(values - x[-1], 0)
    return np.asarray(np.interp(values, x, y) + beyond, np.float32)


def _stored(values: Matrix) -> Array:
    return values if isinstance(values, np.ndarray) else values.data


def _peak(values: "Matrix | None") -> int:
    if values is None:
        return 0
    return max(-int(_stored(values).min(initial=0)), int(_stored(values).max(initial=0)))
