"""What a STORE can do to sums on their way out."""

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.workloads import Array


def relu(sums: Array) -> Array:
    """Negatives and -0 become +0; a NaN stays as it is."""
    return np.where(sums <= 0, sums.dtype.type(0), sums)


def unbounded(dtype: DType) -> tuple[int, int]:
    """The bits of the two bounds that clip nothing."""
    low, high = np.array(dtype.extremes, dtype.sum).view(np.uint32).tolist()
    return low, high


def rank(sums: Array) -> Array:
    """Integers in the order of the sums. For floats that is IEEE 754's total order."""
    if sums.dtype.kind != "f":
        return sums
    bits = sums.view(np.int32)
    return np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


def larger(sums: Array, others: Array) -> Array:
    return np.where(rank(sums) < rank(others), others, sums)


def scaled(sums: Array, multiplier: Array, shift: Array, zero: Array) -> Array:
    """Exactly, in 64 bits. `zero` has nine."""
    product, shift = sums.astype(np.int64) * multiplier, np.minimum(shift, 60)
    whole = product >> shift
    twice_rest = 2 * (product - (whole << shift))
    return np.asarray(whole + (twice_rest + (whole & 1) > 1 << shift) + (zero ^ 256) - 256)


def times_power_of_two(sums: Array, exponent: Array) -> Array:
    """By adding to the exponent field. Unless that adds 0, subnormals in or out become zeros."""
    bits = sums.view(np.uint32)
    field = (bits >> 23 & 0xFF).astype(np.int64)
    moved = np.where(field == 0, 0, np.clip(field + exponent, 0, 0xFF))
    fraction = np.where((moved == 0) | (moved == 0xFF), 0, bits & 0x7FFFFF)
    scaled = (bits & 0x80000000 | moved << 23 | fraction).astype(np.uint32)
    return np.where((field == 0xFF) | (exponent == 0), bits, scaled).view(sums.dtype)


def outside(sums: Array, dtype: DType, low: int, high: int) -> tuple[Array, Array]:
    """Where a sum is below `low`, and where any other is above `high`. A NaN is neither."""
    least, most = rank(np.array([[low], [high]], np.uint32).view(dtype.sum))
    with np.errstate(invalid="ignore"):
        is_number = ~np.isnan(sums)
    below = is_number & (rank(sums) < least)
    return below, is_number & ~below & (rank(sums) > most)


def clip(sums: Array, dtype: DType, low: int, high: int) -> Array:
    """The bounds are bits. A NaN stays as it is."""
    least, most = np.array([[low], [high]], np.uint32).view(dtype.sum)
    below, above = outside(sums, dtype, low, high)
    return np.where(below, least, np.where(above, most, sums)).astype(dtype.sum)


def overflows(sums: Array, dtype: DType, shift: int = 0) -> Array:
    """Where `narrow` saturates an integer, or makes a finite float an infinity or a NaN."""
    rounded = narrow(sums, dtype, shift)
    if dtype.floating:
        return np.asarray(np.isfinite(sums) & ~np.isfinite(rounded))
    return np.asarray(np.rint(sums / 2.0**shift) != rounded)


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
