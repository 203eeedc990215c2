"""The golden model: what the core must answer to a batch, in the host's own arithmetic."""

from functools import cache

import numba
import numpy as np

from dstc_model.config import Config
from dstc_model.config.operand_types import DType
from dstc_model.workloads import Array

from .batch import Batch, Packets, Side
from .bits import set_bits
from .pieces import Indices

QUIET_NAN = 0x7FC00000


def results(batch: Batch, config: Config) -> Packets:
    """D's beats: those that C or a product touched, or beat 0 of a tile with none."""
    sums = np.zeros((batch.tiles, config.tile, config.tile), np.uint32)
    touched = np.zeros((batch.tiles, *config.beat_grid), np.bool_)
    tile, row, col = batch.c.coordinates(config)
    sums[tile, row, col] = batch.c.sums
    beats = touched.reshape(batch.tiles, -1)
    beats[tile[:, 0], batch.c.beat] = True

    nan = np.array([QUIET_NAN], np.uint32).view(config.dtype.sum)[0]
    numbers = _numbers(config.dtype)
    _accumulate(sums.view(config.dtype.sum), touched, batch.starts, batch.a, batch.b, numbers, nan)
    beats[:, 0] |= ~beats.any(axis=1)
    return Packets.of(sums, config, keep=beats)


@cache
def _numbers(dtype: DType) -> Array:
    """What each bit pattern of an operand stands for, in the type of the sums."""
    patterns = np.arange(1 << dtype.bits, dtype=f"u{dtype.bits // 8}")
    with np.errstate(invalid="ignore"):
        return patterns.view(dtype.operand).astype(dtype.sum)


@numba.njit(cache=True)
def _accumulate(
    sums: Array, touched: Array, starts: Indices, a: Side, b: Side, numbers: Array, nan: float
) -> None:
    side = sums.shape[1]
    beat_row = np.arange(side) // (side // touched.shape[1])
    beat_col = np.arange(side) // (side // touched.shape[2])
    rows, cols = np.empty(side, np.uint8), np.empty(side, np.uint8)
    b_values = np.empty(side, numbers.dtype)
    reached = np.zeros(side, np.int64)
    for tile in range(len(sums)):
        reached[:] = 0
        for step in range(starts[tile], starts[tile + 1]):
            # Multiply bitmaps: the products belong at the crossings of these rows and columns.
            b_bitmap = np.int64(b.bitmap[step])
            a_count, b_count = set_bits(np.int64(a.bitmap[step]), rows), set_bits(b_bitmap, cols)
            for j in range(b_count):
                b_values[j] = numbers[b.values[b.offset[step] + j]]
            for i in range(a_count):
                reached[rows[i]] |= b_bitmap
                a_value = numbers[a.values[a.offset[step] + i]]
                for j in range(b_count):
                    # Multiply values, which is exact; then gather, accumulate and scatter.
                    total = sums[tile, rows[i], cols[j]] + a_value * b_values[j]
                    sums[tile, rows[i], cols[j]] = total if total == total else nan
        for row in range(side):
            for j in range(set_bits(reached[row], cols)):
                touched[tile, beat_row[row], beat_col[cols[j]]] = True
