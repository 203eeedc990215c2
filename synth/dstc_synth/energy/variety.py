"""How much a job's non-zeros differ from each other. Alike values make few gates switch."""

from statistics import fmean

import ml_dtypes
import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.workloads import Array, Matrix

from .events import Variety


@np.errstate(all="ignore")
def variety(operands: tuple[Matrix, Matrix], dtype: DType, swapped: bool = False) -> Variety:
    stored = (each if isinstance(each, np.ndarray) else each.data for each in operands)
    sides = [
        values[values != 0].astype(side, copy=False)
        for values, side in zip(stored, dtype.sides, strict=True)
    ]
    of_a, of_b = (_of_bits(each, dtype.floating) for each in sides)
    if swapped:
        of_a, of_b = of_b, of_a
    minus_a, minus_b = (_share(each < 0) for each in sides)
    return Variety(of_a, of_b, sign=_of_bit(minus_a + minus_b - 2 * minus_a * minus_b))


def _of_bits(values: Array, floating: bool) -> float:
    """Of the fraction, or of the whole of an integer."""
    codes = values.view(f"u{values.itemsize}")
    bits = ml_dtypes.finfo(values.dtype).nmant if floating else 8 * values.itemsize
    return fmean(_of_bit(_share(codes & (1 << bit))) for bit in range(bits))


def _of_bit(ones: float) -> float:
    """Twice the chance that two draws differ."""
    return 4 * ones * (1 - ones)


def _share(flags: Array) -> float:
    return int(np.count_nonzero(flags)) / max(len(flags), 1)
