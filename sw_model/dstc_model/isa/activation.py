"""What a STORE can do to sums on their way out."""

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.workloads import Array

QUIET_HALF_NAN = 0x7E00


def relu(sums: Array) -> Array:
    """Negatives and -0 become +0; a NaN stays as it is."""
    return np.where(sums <= 0, sums.dtype.type(0), sums)


def narrow(sums: Array, dtype: DType, shift: int = 0) -> Array:
    """Round to the operand type, to nearest even. Only int8 is shifted, and it saturates."""
    if not dtype.floating:
        return np.asarray(np.clip(np.rint(sums / 2.0**shift), -128, 127), np.int8)
    with np.errstate(over="ignore", invalid="ignore"):
        halves = sums.astype(np.float16)
    halves.view(np.uint16)[np.isnan(halves)] = QUIET_HALF_NAN
    return halves
