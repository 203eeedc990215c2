"""C on its way into tiles, and D on its way back into the user's order. Both move as bits."""

import numpy as np
from scipy import sparse

from dstc_model.schedule.plan import Plan
from dstc_model.schedule.strips import NOBODY
from dstc_model.workloads import Array, Gemm, Indices, Matrix, Workload, to_dense

from .batch import Packets
from .pieces import bits_of

Tiles = Indices
"""Some tiles of D, as two rows: the row strip of each, and its column strip."""


class InitialSums:
    """C, or a bias, by tile."""

    def __init__(self, workload: Workload, plan: Plan) -> None:
        self._plan, self.c = plan, _initial(workload)
        if isinstance(c := self.c, sparse.coo_array):
            (row_strip, row), (col_strip, col) = plan.rows.locate(c.row), plan.columns.locate(c.col)
            tile, keys = plan.config.tile, _keys(plan, np.array([row_strip, col_strip]))
            self._keys, tile_of_entry = np.unique(np.append(keys, -1), return_inverse=True)
            # Row 0 stays empty, for the tiles in which C has no entry.
            entries = bits_of(c.data), (tile_of_entry[:-1], row * tile + col)
            self._tiles = sparse.csr_array(entries, shape=(len(self._keys), tile**2))

    def load(self, tiles: Tiles, group: int = 0) -> Packets:
        plan, tile = self._plan, self._plan.config.tile
        if self.c is None:
            return Packets.none(len(tiles[0]), plan.config)
        if isinstance(self.c, np.ndarray):
            rows = plan.rows.fibres(tiles[0])[:, :, None]
            cols = plan.columns.fibres(tiles[1])[:, None, :]
            inside = (rows != NOBODY) & (cols != NOBODY)
            sums = np.where(inside, bits_of(self.c)[rows, cols + group * plan.mnk[1]], np.uint32(0))
        else:
            keys = _keys(plan, tiles)
            found = np.searchsorted(self._keys, keys, "right") - 1
            found[self._keys[found] != keys] = 0
            sums = self._tiles[found].toarray().reshape(-1, tile, tile)
        return Packets.of(sums.swapaxes(1, 2) if plan.mapping.swap else sums, plan.config)


class Output:
    """Gathers the results of tiles. Where a tile gave none, C passes into D as it is."""

    def __init__(self, workload: Workload, plan: Plan) -> None:
        self._restored = plan.restored
        workload, plan = plan.on_hardware(workload)
        self._workload, self._plan, self._c = workload, plan, _initial(workload)
        self._entries: list[tuple[Array, Array, Array]] = []
        self._stored = [np.empty(0, np.int64)]
        if not workload.sparse_output:
            self._dense = np.zeros((plan.mnk[0], plan.mnk[1] * plan.groups), plan.config.dtype.sum)
            if self._c is not None:
                self._dense[:] = to_dense(self._c)

    def store(self, tiles: Tiles, results: Packets, group: int = 0) -> None:
        plan = self._plan
        tile, row, col = results.coordinates(plan.config)
        if plan.mapping.swap:
            row, col = col, row
        rows, cols = plan.rows.fibres(tiles[0])[tile, row], plan.columns.fibres(tiles[1])[tile, col]
        kept = (rows != NOBODY) & (cols != NOBODY)
        if self._workload.sparse_output:
            kept &= results.sums != 0
            where = rows[kept].astype(np.int32), cols[kept].astype(np.int32)
            self._entries.append((*where, results.sums[kept]))
            self._stored.append(_keys(plan, tiles))
        else:
            bits_of(self._dense)[rows[kept], cols[kept] + group * plan.mnk[1]] = results.sums[kept]

    def finished(self) -> Matrix:
        return self._restored(self._gathered())

    def _gathered(self) -> Matrix:
        workload, plan = self._workload, self._plan
        if not isinstance(workload, Gemm):
            images, filters, height, width = workload.output_shape
            by_pixel = self._dense.reshape(images, height, width, filters)
            return np.ascontiguousarray(by_pixel.transpose(0, 3, 1, 2))
        if not workload.sparse_output:
            return self._dense
        kind = plan.config.dtype.sum
        c = sparse.coo_array(plan.mnk[:2] if self._c is None else self._c, dtype=kind)
        tiles = np.array([plan.rows.locate(c.row)[0], plan.columns.locate(c.col)[0]])
        passed = ~np.isin(_keys(plan, tiles), np.concatenate(self._stored))
        parts = [*self._entries, (c.row[passed], c.col[passed], bits_of(c.data)[passed])]
        rows, cols, sums = map(np.concatenate, zip(*parts, strict=True))
        return sparse.coo_array((sums.view(kind), (rows, cols)), shape=c.shape)


def _initial(workload: Workload) -> "Matrix | None":
    """With the groups' columns side by side."""
    if isinstance(workload, Gemm):
        return workload.c
    bias = workload.bias
    return None if bias is None else np.broadcast_to(bias, (workload.mnk[0], len(bias)))


def _keys(plan: Plan, tiles: Tiles) -> Indices:
    keys: Indices = tiles[0] * plan.columns.count + tiles[1]
    return keys
