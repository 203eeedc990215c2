"""One- and two-level bitmap encodings of whole matrices."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dstc_model.errors import InputError
from dstc_model.workloads import Array

Order = Literal["rows", "columns"]


@dataclass(frozen=True, eq=False)
class Bitmap:
    """A bit for each element, lowest bit first, and the non-zeros in the same order.

    The core wants A `by` columns and B `by` rows.
    """

    shape: tuple[int, int]
    by: Order
    bits: NDArray[np.uint8]
    values: Array

    @classmethod
    def encode(cls, matrix: Any, by: Order = "rows") -> Self:
        shape, major, minor, values = _nonzeros(matrix, by)
        place = major * _oriented(shape, by)[1] + minor
        return cls(shape, by, _pack(place, shape[0] * shape[1]), values[np.argsort(place)])

    @property
    def nbytes(self) -> int:
        return self.bits.nbytes + self.values.nbytes

    def to_numpy(self) -> Array:
        return _dense(self.shape, self._coordinates(), self.values)

    def to_scipy(self) -> "sparse.coo_array[Any, Any]":
        return _sparse(self.shape, self._coordinates(), self.values)

    def _coordinates(self) -> tuple[Array, Array]:
        major, minor = np.divmod(_unpack(self.bits), _oriented(self.shape, self.by)[1])
        return _oriented((major, minor), self.by)


@dataclass(frozen=True, eq=False)
class TwoLevelBitmap:
    """A bit for each tile, then a bitmap for each tile that holds anything, then the non-zeros.

    `by` columns, tiles go along the matrix's rows and each is stored column by column; `by` rows is
    the transpose. Either way one strip's pieces follow each other in ascending k.
    """

    shape: tuple[int, int]
    by: Order
    tile: int
    tile_bits: NDArray[np.uint8]
    bits: NDArray[np.uint8]
    values: Array

    @classmethod
    def encode(cls, matrix: Any, by: Order = "rows", tile: int = 32) -> Self:
        if tile < 1:
            raise InputError(f"tile is {tile}; give 1 or more")
        shape, k, line, values = _nonzeros(matrix, by)
        depth, strips = (-(-side // tile) for side in _oriented(shape, by))
        tiles, rank = np.unique(line // tile * depth + k // tile, return_inverse=True)
        place = (rank * tile + k % tile) * tile + line % tile
        levels = _pack(tiles, strips * depth), _pack(place, len(tiles) * tile**2)
        return cls(shape, by, tile, *levels, values[np.argsort(place)])

    @property
    def nbytes(self) -> int:
        return self.tile_bits.nbytes + self.bits.nbytes + self.values.nbytes

    def to_numpy(self) -> Array:
        return _dense(self.shape, self._coordinates(), self.values)

    def to_scipy(self) -> "sparse.coo_array[Any, Any]":
        return _sparse(self.shape, self._coordinates(), self.values)

    def _coordinates(self) -> tuple[Array, Array]:
        tile = self.tile
        rank, within = np.divmod(_unpack(self.bits), tile**2)
        depth = -(-_oriented(self.shape, self.by)[0] // tile)
        strip, k_tile = np.divmod(_unpack(self.tile_bits)[rank], depth)
        return _oriented((k_tile * tile + within // tile, strip * tile + within % tile), self.by)


def _oriented(pair: tuple[Any, Any], by: Order) -> tuple[Any, Any]:
    """(row, column) as (major, minor), or back."""
    return pair if by == "rows" else (pair[1], pair[0])


def _nonzeros(matrix: Any, by: Order) -> tuple[tuple[int, int], Array, Array, Array]:
    """The shape, and each non-zero's major index, minor index and value."""
    if by not in ("rows", "columns"):
        raise InputError(f"cannot store a matrix by {by!r}; use 'rows' or 'columns'")
    is_sparse = bool(sparse.issparse(matrix))
    matrix = sparse.coo_array(matrix, copy=True) if is_sparse else np.asarray(matrix)
    if matrix.ndim != 2:
        raise InputError(f"the array has {matrix.ndim} dimensions; give a matrix")
    if is_sparse:
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    rows, cols = matrix.nonzero()
    values = matrix.data if is_sparse else matrix[rows, cols]
    major, minor = _oriented((rows.astype(np.int64), cols.astype(np.int64)), by)
    return matrix.shape, major, minor, values


def _pack(places: Array, length: int) -> NDArray[np.uint8]:
    bits = np.zeros(-(-length // 8), np.uint8)
    np.bitwise_or.at(bits, places >> 3, (1 << (places & 7)).astype(np.uint8))
    return bits


def _unpack(bits: NDArray[np.uint8]) -> Array:
    """The places of the set bits, without spending a byte on each clear one."""
    used = np.flatnonzero(bits)
    byte, bit = np.nonzero(np.unpackbits(bits[used, None], axis=1, bitorder="little"))
    places: Array = used[byte] * 8 + bit
    return places


def _dense(shape: tuple[int, int], coordinates: tuple[Array, Array], values: Array) -> Array:
    matrix = np.zeros(shape, values.dtype)
    matrix[coordinates] = values
    return matrix


def _sparse(
    shape: tuple[int, int], coordinates: tuple[Array, Array], values: Array
) -> "sparse.coo_array[Any, Any]":
    if values.dtype == np.float16:  # which SciPy does not have
        values = values.astype(np.float32)
    return sparse.coo_array((values, coordinates), shape=shape)
