"""The bitmap encoder, and the one- and two-level encodings of whole matrices."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dstc_model.errors import InputError
from dstc_model.workloads import Array, Indices, for_scipy

Order = Literal["rows", "columns"]


def encode(places: Indices, width: int) -> tuple[Indices, NDArray[np.uint64]]:
    """Cut a long bitmap, given as the ascending places of its set bits, into words of `width`.

    Return the numbers of the words that hold anything, and those words.
    """
    number, bit = np.divmod(places, width)
    starts = np.flatnonzero(np.diff(number, prepend=-1))
    return number[starts], np.add.reduceat(np.uint64(1) << bit.astype(np.uint64), starts)


def nonzeros(array: Array) -> tuple[Indices, Array]:
    """Their places, with the last axis counting fastest, and their values."""
    flat = array.ravel()
    places = np.flatnonzero(flat != 0)
    return places, flat[places]


class _Encoded(ABC):
    shape: tuple[int, int]
    values: Array

    def to_numpy(self) -> Array:
        matrix = np.zeros(self.shape, self.values.dtype)
        matrix[self._coordinates()] = self.values
        return matrix

    def to_scipy(self) -> "sparse.coo_array[Any, Any]":
        return sparse.coo_array((for_scipy(self.values), self._coordinates()), shape=self.shape)

    @abstractmethod
    def _coordinates(self) -> tuple[Array, Array]: ...


@dataclass(frozen=True, eq=False)
class Bitmap(_Encoded):
    """A bit for each element, lowest bit first, and the non-zeros in the same order.

    The core wants A `by` columns and B `by` rows.
    """

    shape: tuple[int, int]
    by: Order
    bits: NDArray[np.uint8]
    values: Array

    @classmethod
    def encode(cls, matrix: Any, by: Order = "rows") -> Self:
        matrix = _checked(matrix, by)
        places, values = _ascending(matrix)
        shape = _oriented(matrix.shape, by)
        return cls(shape, by, _pack(places, shape[0] * shape[1]), values)

    @property
    def nbytes(self) -> int:
        return self.bits.nbytes + self.values.nbytes

    def _coordinates(self) -> tuple[Array, Array]:
        major, minor = np.divmod(_unpack(self.bits), _oriented(self.shape, self.by)[1])
        return _oriented((major, minor), self.by)


@dataclass(frozen=True, eq=False)
class TwoLevelBitmap(_Encoded):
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
        matrix = _checked(matrix, by)
        places, values = _ascending(matrix)
        k, fibre = np.divmod(places, max(matrix.shape[1], 1))
        depth, strips = (-(-side // tile) for side in matrix.shape)
        tiles, rank = np.unique(fibre // tile * depth + k // tile, return_inverse=True)
        places = (rank * tile + k % tile) * tile + fibre % tile
        order = np.argsort(places)
        levels = _pack(tiles, strips * depth), _pack(places[order], len(tiles) * tile**2)
        return cls(_oriented(matrix.shape, by), by, tile, *levels, values[order])

    @property
    def nbytes(self) -> int:
        return self.tile_bits.nbytes + self.bits.nbytes + self.values.nbytes

    def _coordinates(self) -> tuple[Array, Array]:
        tile = self.tile
        rank, within = np.divmod(_unpack(self.bits), tile**2)
        depth = -(-_oriented(self.shape, self.by)[0] // tile)
        strip, k_tile = np.divmod(_unpack(self.tile_bits)[rank], depth)
        return _oriented((k_tile * tile + within // tile, strip * tile + within % tile), self.by)


def _oriented(pair: tuple[Any, Any], by: Order) -> tuple[Any, Any]:
    """(row, column) as (major, minor), or back."""
    return pair if by == "rows" else (pair[1], pair[0])


def _checked(matrix: Any, by: Order) -> Any:
    """The matrix, turned so that it is to be stored by rows."""
    if by not in ("rows", "columns"):
        raise InputError(f"cannot store a matrix by {by!r}; use 'rows' or 'columns'")
    is_sparse = bool(sparse.issparse(matrix))
    matrix = sparse.coo_array(matrix, copy=True) if is_sparse else np.asarray(matrix)
    if matrix.ndim != 2:
        raise InputError(f"the array has {matrix.ndim} dimensions; give a matrix")
    return matrix if by == "rows" else matrix.T


def _ascending(matrix: Any) -> tuple[Indices, Array]:
    if isinstance(matrix, np.ndarray):
        return nonzeros(matrix)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    places = matrix.row.astype(np.int64) * matrix.shape[1] + matrix.col
    order = np.argsort(places)
    return places[order], matrix.data[order]


def _pack(places: Indices, length: int) -> NDArray[np.uint8]:
    bits = np.zeros(-(-length // 8), np.uint8)
    used, filled = encode(places, 8)
    bits[used] = filled
    return bits


def _unpack(bits: NDArray[np.uint8]) -> Array:
    """The places of the set bits, without spending a byte on each clear one."""
    used = np.flatnonzero(bits)
    byte, bit = np.nonzero(np.unpackbits(bits[used, None], axis=1, bitorder="little"))
    places: Array = used[byte] * 8 + bit
    return places
