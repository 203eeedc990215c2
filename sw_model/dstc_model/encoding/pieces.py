"""The form in which operands reach the core.

A *piece* is what a strip holds at one k: a bitmap of its non-zeros, and their values, packed.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from dstc_model.config.design import MAX_TILE
from dstc_model.config.operand_types import DType
from dstc_model.schedule.strips import NOBODY, Strips
from dstc_model.workloads import Array, Indices, Matrix

from .bitmap import encode, nonzeros

ELEMENTS_AT_ONCE = 1 << 20


class Pieces(NamedTuple):
    """The non-empty pieces of some strips, each strip's in ascending k."""

    first: Indices
    """Strip s has the pieces from `first[s]` to before `end[s]`."""
    end: Indices
    k: Indices
    bitmap: NDArray[np.uint64]
    offset: Indices
    """Where each piece's values start."""
    values: Array
    """Their bits, with MAX_TILE more behind, so that a whole piece can be read at any offset."""

    @classmethod
    def of(cls, numbers: Indices, bitmaps: Array, values: Array, strips: int, depth: int) -> Self:
        """Piece `strip * depth + k` of each of these ascending numbers has that bitmap."""
        starts = np.searchsorted(numbers, np.arange(strips + 1) * depth)
        padded = np.pad(bits_of(values), (0, MAX_TILE))
        return cls(
            starts[:-1], starts[1:], numbers % depth, bitmaps, value_offsets(bitmaps), padded
        )


class Operand(Protocol):
    """One side of a product."""

    strips: Strips

    def pieces(self, strips: Indices) -> Pieces: ...


class MatrixOperand:
    """A matrix of fibres by k, encoded once, in memory that follows its non-zeros."""

    @np.errstate(invalid="ignore")  # narrowing a signalling NaN
    def __init__(self, matrix: Matrix, strips: Strips, dtype: DType) -> None:
        # A sparse matrix's floats were widened for SciPy. An integer keeps its bits in this cast.
        parts = [
            (*encode(places, strips.tile), values.astype(dtype.operand, copy=False))
            for places, values in _by_piece(matrix, strips)
        ]
        numbers, bitmaps, values = map(np.concatenate, zip(*parts, strict=True))
        self.strips = strips
        self.whole = Pieces.of(numbers, bitmaps, values, strips.count, matrix.shape[1])

    def pieces(self, strips: Indices) -> Pieces:
        return self.whole._replace(first=self.whole.first[strips], end=self.whole.end[strips])


def _by_piece(matrix: Matrix, strips: Strips) -> Iterator[tuple[Indices, Array]]:
    """Runs of non-zeros, with their places in an array of strips by k by slots."""
    depth, tile = matrix.shape[1], strips.tile
    if not isinstance(matrix, np.ndarray):
        stored = np.flatnonzero(matrix.data)
        strip, slot = strips.locate(matrix.row[stored])
        places = (strip * depth + matrix.col[stored]) * tile + slot
        order = np.argsort(places)
        yield places[order], matrix.data[stored[order]]
        return
    steps = ELEMENTS_AT_ONCE // tile
    some = max(steps // depth, 1)
    for first in range(0, strips.count, some):
        fibres = strips.fibres(np.arange(first, min(first + some, strips.count)))
        for k in range(0, depth, steps):
            block = matrix[fibres, k : k + steps]
            block[fibres == NOBODY] = 0
            places, values = nonzeros(block.swapaxes(1, 2))
            yield places + (first * depth + k) * tile, values


def value_offsets(bitmaps: NDArray[np.uint64]) -> Indices:
    """How many values come before those of each bitmap."""
    counts = np.bitwise_count(bitmaps).astype(np.int64)
    return np.cumsum(counts) - counts


def bits_of(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")
