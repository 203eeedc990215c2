"""What the core answers to a batch, in the host's own arithmetic."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dstc_model.config import Config
from dstc_model.jit import jit
from dstc_model.workloads import Array, Indices

from .batch import Batch, Packets, Side
from .bits import set_bits


def drained(batch: Batch, config: Config) -> NDArray[np.bool_]:
    """Each tile's beats of D: those that C or a product touched, or else beat 0."""
    beats = np.zeros((batch.tiles, config.beats), np.bool_)
    if len(batch.c.beat):
        beats[batch.c.tile_of_beat, batch.c.beat] = True
    grids = beats.reshape(-1, *config.beat_grid)
    _multiply_bitmaps(grids, batch.starts, *batch.bitmaps_sent, *config.beat_shape)
    return beats


def results(batch: Batch, config: Config) -> Packets:
    sums = np.zeros((batch.tiles, config.tile, config.tile), np.uint32)
    sums[batch.c.coordinates(config)] = batch.c.sums
    accumulate(sums, batch, config)
    return Packets.of(sums, config, keep=drained(batch, config))


def accumulate(sums: NDArray[np.uint32], batch: Batch, config: Config) -> None:
    """Add the products to whole tiles, which already hold C."""
    dtype = config.dtype
    a_numbers, b_numbers = (_numbers(kind, dtype.exact) for kind in dtype.sides)
    _multiply_values(
        sums.view(dtype.sum), batch.starts, batch.a, batch.b, a_numbers, b_numbers, dtype.nan
    )


@cache
def _numbers(kind: np.dtype[Any], exact: np.dtype[Any]) -> Array:
    """What each bit pattern of an operand stands for."""
    patterns = np.arange(256**kind.itemsize, dtype=f"u{kind.itemsize}")
    with np.errstate(invalid="ignore"):
        return patterns.view(kind).astype(exact)


@jit
def _multiply_bitmaps(
    beats: Array, starts: Indices, a: Indices, b: Indices, height: int, width: int
) -> None:
    for tile, down in np.ndindex(beats.shape[:2]):
        reached = 0
        for step in range(starts[tile], starts[tile + 1]):
            reached |= b[step] if a[step] >> down * height & (1 << height) - 1 else 0
        for across in range(beats.shape[2]):
            beats[tile, down, across] |= reached >> across * width & (1 << width) - 1 != 0
    for tile in range(len(beats)):
        beats[tile, 0, 0] |= not beats[tile].any()


@jit
def _multiply_values(
    sums: Array, starts: Indices, a: Side, b: Side, a_numbers: Array, b_numbers: Array, nan: Any
) -> None:
    side = sums.shape[1]
    rows, cols = np.empty(side, np.uint8), np.empty(side, np.uint8)
    b_values = np.empty(side, b_numbers.dtype)
    for tile in range(len(sums)):
        for step in range(starts[tile], starts[tile + 1]):
            a_count = set_bits(np.int64(a.bitmap[step]), rows)
            b_count = set_bits(np.int64(b.bitmap[step]), cols)
            for j in range(b_count):
                b_values[j] = b_numbers[b.values[b.offset[step] + j]]
            for i in range(a_count):
                a_value, row = a_numbers[a.values[a.offset[step] + i]], rows[i]
                for j in range(b_count):
                    total = sums[np.uint64(tile), row, cols[j]] + a_value * b_values[j]
                    sums[np.uint64(tile), row, cols[j]] = total if total == total else nan
