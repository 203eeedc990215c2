"""What a STORE can do to sums on their way out."""

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.workloads import Array


def relu(sums: Array) -> Array:
    """Negatives and -0 become +0; a NaN stays as it is."""
    return np.where(sums <= 0, sums.dtype.type(0), sums)


def narrow(sums: Array, dtype: DType, shift: int = 0) -> Array:
    """Round to the type of A, to nearest even. Only integers are shifted, and they saturate.

    A float overflows to an infinity, or to a NaN in a type without one. Every NaN is the same.
    """
    if not dtype.floating:
        span = np.iinfo(dtype.operand)
        return np.asarray(np.clip(np.rint(sums / 2.0**shift), span.min, span.max), dtype.operand)
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = sums.astype(dtype.operand)
        rounded[np.isnan(rounded)] = np.nan
    return rounded
