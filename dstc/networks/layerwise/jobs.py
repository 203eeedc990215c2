"""One workload of a model, fitted to a core's operand type, and its result made real again."""

import warnings
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from dstc.networks.result import in_turn
from dstc.running.facts import OperandFacts
from dstc.running.result import Run
from dstc_model.config.operand_types import DType
from dstc_model.errors import DstcWarning, Unsuitable
from dstc_model.golden.limits import (
    Breach,
    addend_of,
    underflowed,
    unrounded_product,
    with_arrays,
)
from dstc_model.graph.rounding.floats import LEAST_LOSS, MARGIN
from dstc_model.graph.rounding.ranges import finite_magnitudes
from dstc_model.operands import as_operand, as_sums, as_weights
from dstc_model.pruning import Pruner
from dstc_model.workloads import Array, Gemm, Matrix, Workload

Pair = tuple[Array, Array]


class Addend(NamedTuple):
    workload: Workload
    sign: int = 1
    useful: bool = True
    """False if another part multiplies the same positions, so that its products are overhead."""


@dataclass(frozen=True)
class FittedWorkload:
    """The workload's result is `bias + scale * (the signed sum of the parts' results)`."""

    workload: Workload
    parts: list[Addend]
    scale: Any = None
    """None if the one part has the bias in it, and gives the result as it is."""

    def result(self, outputs: list[Matrix]) -> Array:
        if self.scale is None:
            return np.asarray(outputs[0])
        sums = sum(
            part.sign * np.asarray(output, np.float64)
            for part, output in zip(self.parts, outputs, strict=True)
        )
        if (bias := addend_of(self.workload)) is None:
            return np.asarray(self.scale * sums)
        return np.asarray(self.scale * sums + (bias[:, None, None] if bias.ndim == 1 else bias))

    def layer(self, runs: list[Run]) -> Run:
        """The cycles of all the parts, beside the sizes and the products of the model's own."""
        if len(runs) == 1:
            return runs[0]
        useful = (run for part, run in zip(self.parts, runs, strict=True) if part.useful)
        note = "an operand less its zero point exceeds 8 bits; the cycles include the excess"
        total = in_turn(runs)
        return replace(
            total,
            **OperandFacts.of([self.workload])._asdict(),
            useful_macs=sum(run.useful_macs for run in useful),
            notes=(*total.notes, note),
        )


def float_job(workload: Workload, dtype: DType) -> FittedWorkload:
    (a, a_shift), (b, b_shift) = (_in_range(each, dtype) for each in _operands(workload))
    operands, bias, scale = (a, b), addend_of(workload), None
    if a_shift or b_shift:
        bias, scale = None, 2.0 ** -(a_shift + b_shift)
    names = "AB" if isinstance(workload, Gemm) else "XW"
    # Nearly every layer of a trained model has tiny weights; one warning counts them all.
    with warnings.catch_warnings(action="ignore", category=DstcWarning):
        a = np.asarray(as_operand(operands[0], dtype, names[0]))
        b = np.asarray(as_weights(operands[1], dtype, names[1]))
    sums = None if bias is None else np.asarray(as_sums(bias, dtype, "the bias"))
    return FittedWorkload(workload, [Addend(with_arrays(workload, a, b, sums))], scale)


def flushed(job: FittedWorkload) -> int:
    """How many of a float job's values rounded to zero."""
    given, rounded = _operands(job.workload), _operands(job.parts[0].workload)
    return int(sum(map(np.count_nonzero, given)) - sum(map(np.count_nonzero, rounded)))


def float_breaches(workload: Workload, dtype: DType) -> dict[Breach, int]:
    """Scaling rules out overflow. A few faint values among others are in nearly every layer."""
    found = {
        Breach.NAN: sum(int(np.count_nonzero(~np.isfinite(each))) for each in _operands(workload)),
        Breach.UNDERFLOW: sum(_faint_lines(each, dtype) for each in _operands(workload)),
    }
    return {breach: count for breach, count in found.items() if count}


def possible_breaches(workload: Workload, dtype: DType) -> dict[Breach, int]:
    """The range errors that any part of the workload could have, each counted once."""
    finite = all(np.isfinite(each).all() for each in _operands(workload))
    return dict.fromkeys([Breach.UNDERFLOW] if finite else [Breach.UNDERFLOW, Breach.NAN], 1)


def unrounded_result(workload: Workload, dtype: DType, underflows: bool) -> Array:
    a, b = (_underflowed(x, dtype) if underflows else x for x in _operands(workload))
    return unrounded_product(with_arrays(workload, a, b, addend_of(workload)))


def integer_job(workload: Workload, scales: Pair, dtype: DType) -> FittedWorkload:
    """Fit a workload to an integer core, splitting an operand that does not fit into two."""
    a_parts, b_parts = map(_split, _operands(workload), dtype.sides)
    parts = [
        Addend(with_arrays(workload, a, b, None), a_sign * b_sign, a_useful and b_useful)
        for (a, a_sign, a_useful), (b, b_sign, b_useful) in product(a_parts, b_parts)
    ]
    a_scale, b_scale = scales
    b_scale = b_scale if isinstance(workload, Gemm) else b_scale[:, 0]
    return FittedWorkload(workload, parts, a_scale.astype(np.float64) * b_scale)


def misfits(workload: Workload, dtype: DType) -> int:
    """How many whole numbers are out of the range of an integer core."""
    pairs = zip(_operands(workload), dtype.sides, strict=True)
    return sum(int(np.count_nonzero(values != _clipped(values, kind))) for values, kind in pairs)


def outer_scales(scales: Workload) -> Pair:
    """Of a workload of scales, those of its rows or images and of its columns or filters."""
    a, b = _operands(scales)
    outer = (a[:, :1], b[:1]) if isinstance(scales, Gemm) else (a[:, :1, :1, :1], b[:, :1, :1, :1])
    if np.any(a != outer[0]) or np.any(b != outer[1]):
        raise Unsuitable("its scales differ within a sum")
    return outer


def pruned(workload: Workload, pruner: Pruner, layer: str, scales: Pair) -> Workload:
    """Quantised weights are ranked by the real numbers that they stand for."""
    if pruner.of(layer) is None:
        return workload
    a, b = _operands(workload)
    _, real = _operands(pruner(with_arrays(workload, a, b * scales[1], None), layer))
    return with_arrays(workload, a, b * (real != 0), addend_of(workload))


def _split(values: Array, kind: np.dtype[Any]) -> list[tuple[Array, int, bool]]:
    """Each part with its sign, and whether it is the first to hold its non-zeros' positions."""
    clipped = _clipped(values, kind)
    parts = [(clipped.astype(kind), 1, True)]
    if (excess := clipped - values).any():
        parts.append((excess.astype(kind), -1, not clipped[excess != 0].any()))
    return parts


def _clipped(values: Array, kind: np.dtype[Any]) -> Array:
    return np.asarray(np.clip(values, np.iinfo(kind).min, np.iinfo(kind).max))


def _in_range(values: Array, dtype: DType) -> tuple[Array, int]:
    """The values scaled into range by a power of two, and the exponent of that power."""
    shift = range_shift(values, dtype)
    return (np.ldexp(values.astype(np.float64), shift) if shift else values), shift


def range_shift(values: Array, dtype: DType) -> int:
    """FP8 is always filled. A type of more range is scaled only if the values lie near its ends."""
    limits, peak = ml_dtypes.finfo(dtype.operand), float(np.abs(values).max(initial=0))
    if not np.isfinite(peak):
        peak = float(finite_magnitudes(values).max())
    if not peak or (dtype.bits > 8 and MARGIN * float(limits.tiny) <= peak <= float(limits.max)):
        return 0
    largest = min(float(limits.max), float(np.finfo(np.float16).max))  # sums must stay FP32s
    return int(np.floor(np.log2(largest) - np.log2(peak)))


def _underflowed(values: Array, dtype: DType) -> Array:
    scaled, shift = _in_range(values, dtype)
    return np.asarray(np.ldexp(underflowed(scaled.astype(np.float64), dtype), -shift))


def _faint_lines(values: Array, dtype: DType) -> int:
    """How many values underflow in rows, columns, images, channels or filters that all do."""
    sizes = finite_magnitudes(scaled := _in_range(values, dtype)[0])
    tiny, faint = float(ml_dtypes.finfo(dtype.operand).tiny), np.False_
    for across in 0, 1:
        faint = faint | (sizes.max((across, *range(2, sizes.ndim)), keepdims=True) < tiny)
    lines = scaled[np.broadcast_to(faint, scaled.shape)].astype(np.float64)
    return int(np.count_nonzero(abs(underflowed(lines, dtype) - lines) > LEAST_LOSS * abs(lines)))


def _operands(workload: Workload) -> Pair:
    a, b = map(np.asarray, workload.operands)
    return a, b
