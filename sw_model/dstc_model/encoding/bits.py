"""Bit tricks for the compiled loops. Bitmaps there are int64, to keep Numba's types simple."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from dstc_model.jit import inner, jit
from dstc_model.workloads import Array


def _population_count(context: Any, word: Any) -> Any:
    return numba.int64(numba.int64), lambda _, builder, __, words: builder.ctpop(words[0])


popcount: Any = intrinsic(_population_count)


@inner
def set_bits(bitmap: int | np.int64, positions: Array) -> int:
    """Write the positions of the set bits in ascending order, and return how many there are."""
    count = 0
    while bitmap:
        positions[count] = popcount(~bitmap & (bitmap - 1))
        bitmap &= bitmap - 1
        count += 1
    return count


@jit
def low_bits(count: int) -> int:
    """A mask of the lowest 0 to 64 bits."""
    return -1 if count >= 64 else (1 << count) - 1
