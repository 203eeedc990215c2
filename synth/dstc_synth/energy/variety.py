"""How much an operand's non-zeros differ from each other. Alike values make few gates switch."""

from statistics import fmean

import ml_dtypes
import numpy as np

from dstc_model.golden.plan import Plan
from dstc_model.workloads import Array, Workload


def varieties(workload: Workload, plan: Plan) -> list[float]:
    """Of the array's A side and its B side: 0 if the non-zeros are alike, 1 if they are random."""
    dtype = plan.config.dtype
    stored = (each if isinstance(each, np.ndarray) else each.data for each in workload.operands)
    sides = [
        _variety(values.astype(side, copy=False), dtype.floating)
        for values, side in zip(stored, dtype.sides, strict=True)
    ]
    return sides[::-1] if plan.mapping.swap else sides


def _variety(values: Array, floating: bool) -> float:
    """Twice the chance that two non-zeros differ in a bit of the fraction, or of an integer."""
    codes = values[values != 0].view(f"u{values.itemsize}")
    bits = ml_dtypes.finfo(values.dtype).nmant if floating else 8 * values.itemsize
    ones = (np.count_nonzero(codes & (1 << bit)) / max(len(codes), 1) for bit in range(bits))
    return fmean(4 * share * (1 - share) for share in ones)
