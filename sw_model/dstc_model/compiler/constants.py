"""The part of a program's image that is not code: weights, biases and other known operands."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding.pieces import Operand
from dstc_model.isa.instructions import LoadAll, Pad
from dstc_model.isa.memory import (
    HEADER,
    LINE_BITS,
    LINE_BYTES,
    SLAB_BLOCKS,
    Size,
    block_steps,
    condense,
    lines_for,
    pack_slab,
    padded,
)
from dstc_model.workloads import Array, check_memory

from .work import Slab, Weights, slab_room

_Key = TypeVar("_Key")


class Constants:
    """They lie one after another, from the address `origin`."""

    def __init__(self, config: Config, origin: int) -> None:
        self.config, self._origin = config, origin
        self.image = bytearray()
        self._slabs: dict[tuple[bytes, int], Slab] = {}
        self._sums: dict[bytes, int] = {}

    def strips(self, operand: Operand, depth: int) -> list[dict[int, Slab]]:
        """For each strip, its non-empty slabs of `depth` steps, by their number along k."""
        pieces = operand.pieces(np.arange(operand.strips.count))
        ends = pieces.offset + np.bitwise_count(pieces.bitmap)
        strips = []
        for first, end in zip(pieces.first, pieces.end, strict=True):
            numbers, starts = np.unique(pieces.k[first:end] // depth, return_index=True)
            bounds = [*(first + starts), end]
            slabs = {}
            for number, start, stop in zip(numbers.tolist(), bounds, bounds[1:], strict=False):
                values = pieces.values[pieces.offset[start] : ends[stop - 1]]
                steps, bitmaps = pieces.k[start:stop] % depth, pieces.bitmap[start:stop]
                slabs[number] = self._place_slab(pack_slab(self.config, steps, bitmaps, values))
            strips.append(slabs)
        return strips

    def slab(self, pieces: Array) -> Slab:
        """From a row of operands for each step. Equal slabs share one copy."""
        bitmaps, values = condense(self.config, pieces)
        steps = np.flatnonzero(bitmaps)
        periods = [1 << n for n in range(self.config.tile.bit_length())]
        on_diagonal = (n for n in periods if (bitmaps[steps] == 1 << steps % n).all())
        period = next(on_diagonal, 0)
        key = pack_slab(self.config, steps, bitmaps[steps], values, bool(period)), period
        if key not in self._slabs:
            self._slabs[key] = self._place_slab(*key)
        return self._slabs[key]

    def weights(self, matrices: Iterable[tuple[_Key, Array]]) -> list[tuple[_Key, Weights]]:
        """Place those that hold anything, each with a row for each step, in slabs of B.

        Each starts on a block and lies within one slab.
        """
        placed = []
        for group in self._by_slab(matrices):
            *starts, _ = np.cumsum([0, *(len(matrix) for _, matrix in group)]).tolist()
            slab = self.slab(np.concatenate([matrix for _, matrix in group]))
            for (key, _), start in zip(group, starts, strict=True):
                placed.append((key, Weights(slab, start // block_steps(self.config))))
        return placed

    def sums(self, sums: Array) -> int:
        """Their address. Equal ones, as the bias of a strip's tiles, share a copy."""
        if (data := padded(sums.tobytes())) not in self._sums:
            self._sums[data] = self._place(data)
        return self._sums[data]

    def _by_slab(
        self, matrices: Iterable[tuple[_Key, Array]]
    ) -> Iterator[list[tuple[_Key, Array]]]:
        """As many together as have room, by what they really hold."""
        config, block = self.config, block_steps(self.config)
        rows, lines = slab_room(config, Pad.B)
        room = np.array([SLAB_BLOCKS * block, rows, LINE_BITS * lines // config.dtype.bits])
        group: list[tuple[_Key, Array]] = []
        left = room
        for key, matrix in matrices:
            # Up to a power of two, the taps of a depthwise layer stay on one diagonal.
            unit = min(max(block, 1 << (len(matrix) - 1).bit_length()), config.tile)
            if len(matrix) % unit:
                matrix = np.pad(matrix, ((0, -len(matrix) % unit), (0, 0)))
            counts = (matrix != 0).reshape(-1, block * config.tile).sum(axis=1)
            if not counts.any():
                continue
            need = np.array([len(matrix), np.count_nonzero(counts), counts.sum()])
            if group and (need > left).any():
                yield group
                group, left = [], room
            group.append((key, matrix))
            left = left - need
        if group:
            yield group

    def _place_slab(self, data: bytes, period: int = 0) -> Slab:
        blocks, count = HEADER.unpack_from(data)
        size = Size(blocks.bit_count(), lines_for(count * self.config.dtype.bits))
        lines, diagonal = len(data) // LINE_BYTES, period.bit_length()
        return Slab(
            LoadAll(lines=lines, diagonal=diagonal, address=self._place(data)), blocks, size
        )

    def _place(self, data: bytes) -> int:
        self.image += data
        check_memory(self._origin + len(self.image))
        return self._origin + len(self.image) - len(data)
