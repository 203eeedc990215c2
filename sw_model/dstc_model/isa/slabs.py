"""A slab in a scratchpad: which of its values a load reads, and the steps of a product."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dstc_model.config import Config
from dstc_model.encoding.bits import popcount
from dstc_model.jit import inner, jit
from dstc_model.workloads import Array, Indices

from .memory import LINE_BITS, SLAB_BLOCKS, block_steps, condense, dense_size


class Loaded(NamedTuple):
    blocks: int
    """A bit for each block that is stored."""
    bitmaps: Indices
    """One for each step that a slab can have."""
    offsets: Indices
    """Where each step's values start, and then where the last one's end."""
    values: Array

    @classmethod
    def of(
        cls, config: Config, blocks: int = 0, stored: Array | None = None, period: int = 0
    ) -> Self:
        """From its `stored` bitmaps, with a `period` if diagonal. It has no values yet."""
        bitmaps = np.zeros(SLAB_BLOCKS * block_steps(config), np.int64)
        offsets = np.zeros(len(bitmaps) + 1, np.int64)
        if stored is not None:
            width = 1 if period else config.tile
            _spread(np.uint64(blocks), stored.view("<i8"), width, bitmaps, offsets)
        if period:
            bitmaps <<= np.arange(len(bitmaps)) % period
        return cls(blocks, bitmaps, offsets, np.empty(0, f"<u{config.dtype.operand.itemsize}"))

    @classmethod
    def of_pieces(cls, config: Config, pieces: Array) -> Self:
        """From a row of operands for each step. Every block that they reach is stored."""
        bitmaps, values = condense(config, pieces)
        bitmaps = np.pad(bitmaps, (0, SLAB_BLOCKS * block_steps(config) - len(bitmaps)))
        offsets = np.append(0, np.bitwise_count(bitmaps).cumsum(dtype=np.int64))
        blocks = (1 << dense_size(config, len(pieces)).rows) - 1
        return cls(blocks, bitmaps.view(np.int64), offsets, values)

    def needed_lines(self, config: Config, wanted: NDArray[np.bool_]) -> Indices:
        """For each stored block, where the lines of values that are read for it start and stop.

        They are those from its first wanted step to its last, less what an earlier block has read.
        """
        per_line = LINE_BITS // config.dtype.bits
        return _needed_lines(np.uint64(self.blocks), self.offsets, wanted, per_line)

    def from_block(self, block: int) -> "Loaded":
        if not block:
            return self
        step = block * len(self.bitmaps) // SLAB_BLOCKS
        return Loaded(self.blocks >> block, self.bitmaps[step:], self.offsets[step:], self.values)


class Packed(NamedTuple):
    """One side's pieces, with their values one after another."""

    bitmaps: NDArray[np.uint64]
    values: Array


class Walk(NamedTuple):
    """What a product goes through. A's window takes `head` from bit `start` on, and then `tail`."""

    head: Loaded
    tail: Loaded
    b: Loaded
    start: int

    @property
    def blocks(self) -> int:
        """Those that both sides have."""
        return (self.head.blocks | self.tail.blocks) & self.b.blocks

    def steps(self, mask: int, tile: int) -> tuple[Indices, Packed, Packed]:
        """Those with a non-zero on both sides, and their pieces of A and of B."""
        live, *sides = _steps(self.head[1:], self.tail[1:], self.b[1:], self.start, mask, tile)
        return live, Packed(*sides[0]), Packed(*sides[1])


_Pieces = tuple[Indices, Indices, Array]
"""A slab without its `blocks`, which may not fit a compiled loop's integers."""


def gathered(bitmaps: NDArray[np.uint64], mask: int, rows: int) -> NDArray[np.uint64]:
    """The n-th bit under `mask` moves to the n-th place under `rows`."""
    return np.asarray(_gathered(bitmaps.view(np.int64), mask, rows).view(np.uint64))


@jit
def _gathered(bitmaps: Indices, mask: int, rows: int) -> Indices:
    moved = np.zeros_like(bitmaps)
    while mask:
        for step, bitmap in enumerate(bitmaps):
            moved[step] |= rows & -rows if bitmap & mask & -mask else 0
        mask, rows = mask & (mask - 1), rows & (rows - 1)
    return moved


@jit
def _spread(blocks: np.uint64, words: Indices, tile: int, bitmaps: Array, offsets: Array) -> None:
    depth, bit = len(bitmaps) // SLAB_BLOCKS, 0
    for step in range(len(bitmaps)):
        if np.int64(blocks) >> step // depth & 1:
            bitmaps[step] = words[bit // 64] >> bit % 64 & (1 << tile) - 1
            bit += tile
        offsets[step + 1] = offsets[step] + popcount(bitmaps[step])


@jit
def _needed_lines(blocks: np.uint64, offsets: Indices, wanted: Array, per_line: int) -> Indices:
    depth, stored = len(wanted) // SLAB_BLOCKS, np.int64(blocks)
    spans, rank, stop = np.empty((popcount(stored), 2), np.int64), 0, 0
    for block in range(SLAB_BLOCKS):
        if stored >> block & 1:
            first, end = block * depth, (block + 1) * depth
            while first < end and not wanted[first]:
                first += 1
            while first < end and not wanted[end - 1]:
                end -= 1
            start = stop
            if offsets[first] < offsets[end]:
                start, stop = max(offsets[first] // per_line, stop), -(-offsets[end] // per_line)
            spans[rank], rank = (start, stop), rank + 1
    return spans


@jit
def _steps(
    head: _Pieces, tail: _Pieces, b: _Pieces, start: int, mask: int, tile: int
) -> tuple[Indices, tuple[Array, Array], tuple[Array, Array]]:
    live, (of_a, of_b) = np.empty(len(b[0]), np.int64), np.empty((2, len(b[0])), np.uint64)
    count = in_a = in_b = 0
    for step, b_bitmap in enumerate(b[0]):
        a_bitmap = (head[0][step] >> start | tail[0][step] << tile - start) & mask
        if a_bitmap and b_bitmap:
            live[count], of_a[count], of_b[count] = step, a_bitmap, b_bitmap
            count, in_a, in_b = count + 1, in_a + popcount(a_bitmap), in_b + popcount(b_bitmap)
    a_values, b_values, whole = (
        np.empty(in_a, b[2].dtype),
        np.empty(in_b, b[2].dtype),
        (1 << tile) - 1,
    )
    in_a = in_b = 0
    for step in live[:count]:
        in_a = _copy(head, step, mask << start & whole, a_values, in_a)
        in_a = _copy(tail, step, mask >> tile - start, a_values, in_a)
        in_b = _copy(b, step, whole, b_values, in_b)
    return live[:count], (of_a[:count], a_values), (of_b[:count], b_values)


@inner
def _copy(slab: _Pieces, step: int, mask: int, target: Array, place: int) -> int:
    """Append a piece's values that lie under the mask. Return where they end."""
    bitmaps, offsets, values = slab
    wanted = bitmaps[step] & mask
    while wanted:
        below = ~wanted & (wanted - 1)
        target[np.uint64(place)] = values[
            np.uint64(offsets[step] + popcount(bitmaps[step] & below))
        ]
        wanted, place = wanted & (wanted - 1), place + 1
    return place
