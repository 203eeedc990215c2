"""The core's three streams for a run of tiles, as arrays. Every back end takes and gives these."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dstc_model.config import Config
from dstc_model.jit import jit
from dstc_model.workloads import Array, Indices


class Side(NamedTuple):
    """One operand's piece for each step. What follows a piece's values is of no meaning."""

    bitmap: NDArray[np.uint64]
    offset: Indices
    values: Array


class Packets(NamedTuple):
    """Beats of C or D. Tile t has those from `starts[t]` to before `starts[t + 1]`."""

    starts: Indices
    beat: Indices
    sums: NDArray[np.uint32]

    @classmethod
    def of(cls, tiles: NDArray[np.uint32], config: Config, keep: Array | None = None) -> Self:
        """Cut whole tiles into beats, and `keep` some: by default, those that are not all +0."""
        (down, across), (height, width) = config.beat_grid, config.beat_shape
        beats = tiles.reshape(-1, down, height, across, width).swapaxes(2, 3)
        kept = beats.any(axis=(3, 4)) if keep is None else keep.reshape(-1, down, across)
        tile, row, col = np.nonzero(kept)
        starts = np.searchsorted(tile, np.arange(len(tiles) + 1))
        return cls(starts, row * across + col, beats[tile, row, col].reshape(-1, height * width))

    @classmethod
    def none(cls, tiles: int, config: Config) -> Self:
        sums = np.empty((0, config.multipliers // 2), np.uint32)
        return cls(np.zeros(tiles + 1, np.int64), np.empty(0, np.int64), sums)

    @property
    def tile_of_beat(self) -> Indices:
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def coordinates(self, config: Config) -> tuple[Indices, Indices, Indices]:
        """The tile, row and column of each sum, in arrays that broadcast to `sums`."""
        height, width = config.beat_shape
        down, across = np.divmod(self.beat[:, None], config.beat_grid[1])
        row, col = np.divmod(np.arange(height * width), width)
        return self.tile_of_beat[:, None], down * height + row, across * width + col


class Batch(NamedTuple):
    """Tile t has the steps from `starts[t]` to before `starts[t + 1]`, and at least one."""

    starts: Indices
    a: Side
    b: Side
    c: Packets
    two_four: bool = False
    """The promise that every column of B has at most two non-zeros in each four steps."""
    extents: Indices | None = None
    """If zeros are sent too: for A and for B, each step's bitmap of all that is not padding."""

    @property
    def bitmaps_sent(self) -> tuple[Indices, Indices]:
        if self.extents is None:
            return self.a.bitmap.view(np.int64), self.b.bitmap.view(np.int64)
        return self.extents[0], self.extents[1]

    def sides_sent(self, tile: int) -> tuple[Side, Side]:
        if self.extents is None:
            return self.a, self.b
        return _with_zeros(self.a, self.extents[0], tile), _with_zeros(
            self.b, self.extents[1], tile
        )

    @property
    def tiles(self) -> int:
        return len(self.starts) - 1

    @property
    def steps(self) -> int:
        return int(self.starts[-1])


def _with_zeros(side: Side, extent: Indices, tile: int) -> Side:
    values = np.zeros((len(extent) + 1) * tile, side.values.dtype)
    _spread(side.bitmap.view(np.int64), side.offset, side.values, extent, values.reshape(-1, tile))
    return Side(extent.view(np.uint64), np.arange(len(extent)) * tile, values)


@jit
def _spread(bitmap: Indices, offset: Indices, packed: Array, extent: Indices, out: Array) -> None:
    for step in range(len(extent)):
        taken, slot = offset[step], 0
        for position in range(out.shape[1]):
            if bitmap[step] >> position & 1:
                out[step, slot], taken = packed[taken], taken + 1
            slot += extent[step] >> position & 1


class Timing(NamedTuple):
    cycles: int
    active: int
    """Cycles in which the array starts products; on `condensed`, the blocks issued."""
