"""Thumbnails of where a workload's non-zeros are."""

from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dstc_model.workloads import Array, Gemm, Matrix, Workload

SIDE = 64
FULL = 255

Pattern: TypeAlias = NDArray[np.uint8]
"""Each block's share of non-zeros, from 0 to FULL. Only an empty block is 0."""


def patterns(workload: Workload) -> tuple[Pattern, Pattern]:
    """Of A and B; or of X, with a row for each plane, and of W, with a row for each filter."""
    if isinstance(workload, Gemm):
        return _pattern(workload.a), _pattern(workload.b)
    return plane_pattern(workload.x), _pattern(workload.w.reshape(len(workload.w), -1))


def plane_pattern(x: Array) -> Pattern:
    return _pattern(x.reshape(-1, x[0, 0].size))


def _pattern(matrix: Matrix) -> Pattern:
    rows, cols = (np.arange(min(n, SIDE) + 1) * n // min(n, SIDE) for n in matrix.shape)
    if isinstance(matrix, np.ndarray):
        bands = (np.count_nonzero(matrix[top:end] != 0, axis=0) for top, end in pairwise(rows))
        counts = np.array([np.add.reduceat(band, cols[:-1]) for band in bands])
    else:
        counts = np.histogram2d(*matrix.nonzero(), bins=(rows, cols))[0]
    shades: Pattern = np.ceil(FULL * counts / np.outer(np.diff(rows), np.diff(cols)))
    return shades.astype(np.uint8)
