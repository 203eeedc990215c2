"""One workload of a model, fitted to a core's operand type, and its result made real again."""

import warnings
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from dstc.networks.result import totals
from dstc.running.facts import OperandFacts
from dstc.running.result import Run
from dstc_model.config.operand_types import DType
from dstc_model.errors import DstcWarning, Unsuitable
from dstc_model.operands import as_operand, as_sums, as_weights
from dstc_model.pruning import Pruning, prune
from dstc_model.workloads import Array, Gemm, Workload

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

    def result(self, runs: list[Run]) -> Array:
        if self.scale is None:
            return np.asarray(runs[0].output)
        sums = sum(
            part.sign * np.asarray(run.output, np.float64)
            for part, run in zip(self.parts, runs, strict=True)
        )
        if (bias := _bias(self.workload)) is None:
            return np.asarray(self.scale * sums)
        return np.asarray(self.scale * sums + (bias[:, None, None] if bias.ndim == 1 else bias))

    def layer(self, runs: list[Run]) -> Run:
        """The cycles of all the parts, beside the sizes and the products of the model's own."""
        if len(runs) == 1:
            return runs[0]
        useful = (run for part, run in zip(self.parts, runs, strict=True) if part.useful)
        note = "an operand less its zero point exceeds 8 bits; the cycles include the excess"
        return replace(
            runs[0],
            **OperandFacts.of([self.workload])._asdict(),
            cycles=sum(run.cycles for run in runs),
            useful_macs=sum(run.useful_macs for run in useful),
            dropped_steps=sum(run.dropped_steps for run in runs),
            breakdown=totals([run.breakdown for run in runs]),
            traffic=totals([run.traffic for run in runs]),
            lane_products=np.sum([run.lane_products for run in runs], axis=0),
            notes=(*dict.fromkeys(each for run in runs for each in run.notes), note),
        )


def float_job(workload: Workload, dtype: DType) -> FittedWorkload:
    """A type of less range than FP16 is made for scaling, so each operand is scaled to fill it."""
    operands, bias, scale = _operands(workload), _bias(workload), None
    if (largest := float(ml_dtypes.finfo(dtype.operand).max)) < float(np.finfo(np.float16).max):
        shifts = [_headroom(each, largest) for each in operands]
        a, b = (np.ldexp(x.astype(np.float64), n) for x, n in zip(operands, shifts, strict=True))
        operands, bias, scale = (a, b), None, 2.0 ** -sum(shifts)
    names = "AB" if isinstance(workload, Gemm) else "XW"
    # Nearly every layer of a trained model has tiny weights; one warning counts them all.
    with warnings.catch_warnings(action="ignore", category=DstcWarning):
        a = np.asarray(as_operand(operands[0], dtype, names[0]))
        b = np.asarray(as_weights(operands[1], dtype, names[1]))
    sums = None if bias is None else np.asarray(as_sums(bias, dtype, "the bias"))
    return FittedWorkload(workload, [Addend(_with(workload, a, b, sums))], scale)


def flushed(job: FittedWorkload) -> int:
    """How many of a float job's values rounded to zero."""
    given, rounded = _operands(job.workload), _operands(job.parts[0].workload)
    return int(sum(map(np.count_nonzero, given)) - sum(map(np.count_nonzero, rounded)))


def integer_job(workload: Workload, scales: Pair, dtype: DType) -> FittedWorkload:
    """An operand that does not fit is its clipped self less an excess. Both keep its zeros."""
    a_parts, b_parts = map(_split, _operands(workload), dtype.sides)
    parts = [
        Addend(_with(workload, a, b, None), a_sign * b_sign, a_useful and b_useful)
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


def pruned(workload: Workload, pruning: Pruning, scales: Pair | None = None) -> Workload:
    """Quantised weights are ranked by the real numbers that they stand for."""
    if scales is None:
        return prune(workload, pruning)
    a, b = _operands(workload)
    _, real = _operands(prune(_with(workload, a, b * scales[1], None), pruning))
    return _with(workload, a, b * (real != 0), _bias(workload))


def _split(values: Array, kind: np.dtype[Any]) -> list[tuple[Array, int, bool]]:
    """Each part with its sign, and whether it is the first to hold its non-zeros' positions."""
    clipped = _clipped(values, kind)
    parts = [(clipped.astype(kind), 1, True)]
    if (excess := clipped - values).any():
        parts.append((excess.astype(kind), -1, not clipped[excess != 0].any()))
    return parts


def _clipped(values: Array, kind: np.dtype[Any]) -> Array:
    return np.asarray(np.clip(values, np.iinfo(kind).min, np.iinfo(kind).max))


def _headroom(values: Array, largest: float) -> int:
    """The most doublings that keep every finite value in range. Doubling rounds nothing."""
    peak = float(np.abs(values[np.isfinite(values)]).max(initial=0))
    return int(np.floor(np.log2(largest) - np.log2(peak))) if peak else 0


def _operands(workload: Workload) -> Pair:
    a, b = map(np.asarray, workload.operands)
    return a, b


def _bias(workload: Workload) -> Any:
    return workload.c if isinstance(workload, Gemm) else workload.bias


def _with(workload: Workload, a: Array, b: Array, bias: Array | None) -> Workload:
    if isinstance(workload, Gemm):
        return Gemm(a, b, bias)
    return replace(workload, x=a, w=b, bias=bias)
