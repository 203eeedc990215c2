"""Bitmap-encoded pieces: the form in which operands reach the core.

A *line* is a row of A or a column of B. A *strip* is `tile` lines, and a *piece* is what a strip
holds at one k: a bitmap of its non-zeros, and their values, packed.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dstc_model.config.design import MAX_TILE
from dstc_model.config.operand_types import DType
from dstc_model.workloads import Array, Matrix

Indices = NDArray[np.int64]
NOBODY = -1
"""In place of a line, in a slot of a strip that stays empty."""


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


@dataclass(frozen=True, eq=False)
class Strips:
    """How `length` lines are dealt to strips: in order, or as `placement` lists them."""

    length: int
    tile: int
    placement: Indices | None = None

    @property
    def count(self) -> int:
        return -(-(self.length if self.placement is None else len(self.placement)) // self.tile)

    def lines(self, strips: Indices) -> Indices:
        """The line in each slot of each of these strips."""
        slots = strips[:, None] * self.tile + np.arange(self.tile)
        if self.placement is None:
            return np.where(slots < self.length, slots, NOBODY)
        return np.where(
            slots < len(self.placement), self.placement.take(slots, mode="clip"), NOBODY
        )

    def locate(self, lines: Array) -> tuple[Indices, Indices]:
        """The strip of each of these lines, and its slot there."""
        if self.placement is not None:
            lines = np.argsort(self.placement)[-self.length :][lines]
        return np.divmod(lines.astype(np.int64), self.tile)


class Operand(Protocol):
    """One side of a product, which encodes strips when asked."""

    strips: Strips

    def pieces(self, strips: Indices) -> Pieces: ...


class DenseOperand:
    """From an array of lines by k."""

    def __init__(self, lines: Array, strips: Strips, dtype: DType) -> None:
        self.strips, self._bits, self._dtype = strips, bits_of(lines), dtype

    def pieces(self, strips: Indices) -> Pieces:
        lines = self.strips.lines(strips)
        return gather_pieces(*_encode(self._bits, lines, magnitude_mask(self._dtype)))


class SparseOperand:
    """From a sparse matrix of lines by k, in time and memory that follow its non-zeros."""

    def __init__(self, lines: "sparse.coo_array[Any, Any]", strips: Strips, dtype: DType) -> None:
        self.strips, self._depth = strips, lines.shape[1]
        stored = np.flatnonzero(lines.data)
        strip, slot = strips.locate(lines.row[stored])
        piece = strip * self._depth + lines.col[stored]
        order = np.lexsort((slot, piece))
        keys, offset = np.unique(piece[order], return_index=True)
        bitmap = np.add.reduceat(np.uint64(1) << slot[order].astype(np.uint64), offset)
        starts = np.searchsorted(keys, np.arange(strips.count + 1) * self._depth)
        values = np.pad(bits_of(lines.data[stored][order].astype(dtype.operand)), (0, MAX_TILE))
        self.whole = Pieces(starts[:-1], starts[1:], keys % self._depth, bitmap, offset, values)

    def pieces(self, strips: Indices) -> Pieces:
        return self.whole._replace(first=self.whole.first[strips], end=self.whole.end[strips])

    def occupancy(self) -> "sparse.csr_array[Any, Any]":
        """Strips by k, with a one for each non-empty piece."""
        whole = self.whole
        layout = np.ones(len(whole.k), np.int64), whole.k, np.append(whole.first, len(whole.k))
        return sparse.csr_array(layout, shape=(self.strips.count, self._depth))


def matrix_operand(lines: Matrix, strips: Strips, dtype: DType) -> DenseOperand | SparseOperand:
    if isinstance(lines, np.ndarray):
        return DenseOperand(lines, strips, dtype)
    return SparseOperand(lines, strips, dtype)


def bits_of(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")


def magnitude_mask(dtype: DType) -> int:
    """The bits of an operand of which one is set unless it is +0 or -0."""
    return 0x7FFF if dtype.floating else 0xFF


def gather_pieces(bitmaps: NDArray[np.uint64], values: Array) -> Pieces:
    """From a bitmap for every strip and k, and the values in that order."""
    strip, k = np.nonzero(bitmaps)
    bitmap = bitmaps[strip, k]
    counts = np.bitwise_count(bitmap).astype(np.int64)
    starts = np.searchsorted(strip, np.arange(len(bitmaps) + 1))
    offset, padded = np.cumsum(counts) - counts, np.pad(values, (0, MAX_TILE))
    return Pieces(starts[:-1], starts[1:], np.ascontiguousarray(k), bitmap, offset, padded)


@numba.njit(cache=True)
def _encode(bits: Array, lines: Indices, magnitude: int) -> tuple[NDArray[np.uint64], Array]:
    bitmaps = np.zeros((len(lines), bits.shape[1]), np.uint64)
    values = np.empty((lines != NOBODY).sum() * bits.shape[1] + 1, bits.dtype)
    count = 0
    for strip in range(len(lines)):
        for k in range(bits.shape[1]):
            bitmap = 0
            for slot in range(lines.shape[1]):
                if lines[strip, slot] != NOBODY:
                    values[count] = bits[lines[strip, slot], k]
                    present = int(values[count] & magnitude != 0)
                    bitmap |= present << slot
                    count += present
            bitmaps[strip, k] = bitmap
    return bitmaps, values[:count]
