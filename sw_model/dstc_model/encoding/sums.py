"""C on its way into tiles, and D on its way back into the user's order. Both are kept as bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dstc_model.golden.plan import Plan
from dstc_model.workloads import Array, Matrix

from .batch import Packets
from .pieces import NOBODY, Indices, bits_of

Tiles = Indices
"""Some tiles of D, as two rows: the row strip of each, and its column strip."""


class DenseSums:
    """One product's D in a dense array, which holds C to begin with."""

    def __init__(self, plan: Plan, d: Array, has_c: bool) -> None:
        self._plan, self._bits, self._has_c = plan, bits_of(d), has_c

    def load(self, tiles: Tiles) -> Packets:
        if not self._has_c:
            return Packets.none(len(tiles[0]), self._plan.config)
        rows = self._plan.rows.lines(tiles[0])[:, :, None]
        cols = self._plan.columns.lines(tiles[1])[:, None, :]
        inside = (rows != NOBODY) & (cols != NOBODY)
        return _packets(self._plan, np.where(inside, self._bits[rows, cols], np.uint32(0)))

    def store(self, tiles: Tiles, results: Packets) -> None:
        rows, cols, sums = _entries(self._plan, tiles, results)
        self._bits[rows, cols] = sums


class SparseSums:
    """A sparse D. Tiles of C that are never loaded pass into it as they are."""

    def __init__(self, plan: Plan, c: "sparse.coo_array[Any, Any] | None") -> None:
        self._plan = plan
        if c is None:
            c = sparse.coo_array(plan.mnk[:2], dtype=plan.config.dtype.sum)
        self._c = c.row, c.col, bits_of(c.data)
        (row_strip, row), (col_strip, col) = plan.rows.locate(c.row), plan.columns.locate(c.col)
        tile = plan.config.tile
        self._keys, self._tile_of_entry = np.unique(
            self._key(np.array([row_strip, col_strip])), return_inverse=True
        )
        # A row for each tile that C has entries in, and an empty one for all other tiles.
        self._c_tiles = sparse.csr_array(
            (self._c[2], (self._tile_of_entry, row * tile + col)),
            shape=(len(self._keys) + 1, tile**2),
        )
        self._loaded = np.zeros(len(self._keys) + 1, np.bool_)
        self._results: list[tuple[Array, Array, Array]] = []

    def load(self, tiles: Tiles) -> Packets:
        if not len(self._keys):
            return Packets.none(len(tiles[0]), self._plan.config)
        keys = self._key(tiles)
        found = np.searchsorted(self._keys, keys)
        found[self._keys.take(found, mode="clip") != keys] = len(self._keys)
        self._loaded[found] = True
        tile = self._plan.config.tile
        return _packets(self._plan, self._c_tiles[found].toarray().reshape(-1, tile, tile))

    def store(self, tiles: Tiles, results: Packets) -> None:
        rows, cols, sums = _entries(self._plan, tiles, results)
        kept = sums != 0
        self._results.append((rows[kept].astype(np.int32), cols[kept].astype(np.int32), sums[kept]))

    def matrix(self) -> Matrix:
        passed = ~self._loaded[self._tile_of_entry]
        parts = [*self._results, tuple(each[passed] for each in self._c)]
        rows, cols, sums = map(np.concatenate, zip(*parts, strict=True))
        values = sums.view(self._plan.config.dtype.sum)
        return sparse.coo_array((values, (rows, cols)), shape=self._plan.mnk[:2])

    def _key(self, tiles: Tiles) -> Indices:
        keys: Indices = tiles[0] * self._plan.columns.count + tiles[1]
        return keys


def _packets(plan: Plan, tiles: NDArray[np.uint32]) -> Packets:
    return Packets.of(tiles.swapaxes(1, 2) if plan.mapping.swap else tiles, plan.config)


def _entries(plan: Plan, tiles: Tiles, results: Packets) -> tuple[Array, Array, Array]:
    """The user's row and column of each sum in these beats that lies within D, and its bits."""
    tile, row, col = results.coordinates(plan.config)
    if plan.mapping.swap:
        row, col = col, row
    rows, cols = plan.rows.lines(tiles[0])[tile, row], plan.columns.lines(tiles[1])[tile, col]
    inside = (rows != NOBODY) & (cols != NOBODY)
    return rows[inside], cols[inside], results.sums[inside]
