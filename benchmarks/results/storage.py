"""The bytes of an FP16 matrix in four formats."""

import numpy as np

from dstc import Bitmap, TwoLevelBitmap
from dstc_model.workloads import Array

from .densities import random_matrix

SIDE, TILE = 1024, 32
DENSITIES = [1, 0.95, 0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.07, 0.05, 0.02, 0.01, 0.003, 0.001]
CLUSTER = 0.5
"""The density within the tiles that hold anything, where the non-zeros are clustered."""


def storage() -> dict[str, dict[float, dict[str, int]]]:
    """By pattern, density and format."""
    scattered = {each: random_matrix((SIDE, SIDE), each, seed=0) for each in DENSITIES}
    clustered = {each: _clustered(each) for each in DENSITIES}
    return {
        pattern: {density: sizes(matrix) for density, matrix in matrices.items()}
        for pattern, matrices in (("scattered", scattered), ("clustered", clustered))
    }


def sizes(matrix: Array) -> dict[str, int]:
    """CSR gets the narrowest indices that suit: 16-bit columns and 32-bit row offsets."""
    return {
        "dense": matrix.nbytes,
        "CSR": int(np.count_nonzero(matrix)) * (matrix.itemsize + 2) + 4 * (len(matrix) + 1),
        "bitmap": Bitmap.encode(matrix).nbytes,
        "two-level bitmap": TwoLevelBitmap.encode(matrix, tile=TILE).nbytes,
    }


def _clustered(density: float) -> Array:
    across, within = SIDE // TILE, max(density, CLUSTER)
    chosen = np.random.default_rng(1).permutation(across**2) < round(across**2 * density / within)
    used = chosen.reshape(across, across).repeat(TILE, 0).repeat(TILE, 1)
    matrix: Array = random_matrix((SIDE, SIDE), within, seed=0) * used
    return matrix
