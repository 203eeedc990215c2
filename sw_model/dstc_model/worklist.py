"""The host's part of a run: a workload becomes batches of steps, in a checked schedule's order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numba
import numpy as np

from .batch import Batch, Packets, Side
from .config import DOT_LENGTH
from .im2col import FeatureMap, LoweredOperand
from .pieces import Indices, Operand, Pieces, SparseOperand, matrix_operand
from .schedule import Plan
from .sums import DenseSums, SparseSums, Tiles
from .workloads import Array, Gemm, Matrix, Workload

BATCH_STEPS = 1 << 15
BATCH_SUMS = 1 << 20
"""A batch is whole tiles. It ends once it may have this many steps, or has this many sums."""


@dataclass(frozen=True, eq=False)
class Part:
    """A batch, and where its results belong."""

    batch: Batch
    progress: float
    """Its share of the whole job."""
    _sums: DenseSums | SparseSums
    _tiles: Tiles

    def store(self, results: Packets) -> None:
        self._sums.store(self._tiles, results)


class WorkList:
    """One run of a workload. Store the results of all its parts, then take the output."""

    def __init__(self, workload: Workload, plan: Plan) -> None:
        if not isinstance(plan, Plan) or plan.mnk != workload.mnk:
            raise TypeError("work is ordered only by a Plan for the workload's own sizes")
        self._workload, self._plan = workload, plan
        self._when = np.argsort(plan.k_order())  # each k's turn within a tile
        m, n, self.depth = plan.mnk
        c = workload.c if isinstance(workload, Gemm) else workload.bias
        self.config, self.has_c = plan.config, c is not None
        if workload.sparse_output:
            assert not isinstance(c, np.ndarray)
            self._sparse = SparseSums(plan, c)
            self._sums: list[DenseSums | SparseSums] = [self._sparse]
            return
        self._dense = np.zeros((m, n * workload.groups), plan.config.dtype.sum)
        if isinstance(c, np.ndarray):
            self._dense[:] = c
        elif c is not None:
            self._dense[c.row, c.col] = c.data
        groups = np.split(self._dense, workload.groups, axis=1)
        self._sums = [DenseSums(plan, d, self.has_c) for d in groups]

    @property
    def tiles(self) -> int:
        """With nothing dropped."""
        return self._workload.groups * self._plan.rows.count * self._plan.columns.count

    @cached_property
    def two_four(self) -> bool:
        """Whether, in the order of the steps, the operand on the array's B side obeys 2:4."""
        for a, b in operands(self._workload, self._plan):
            side = a if self._plan.mapping.swap else b
            for strip in range(side.strips.count):
                if not _obeys_two_four(side.pieces(np.array([strip])), self._when):
                    return False
        return True

    def parts(self, *, drop_empty: bool, two_four: bool = False) -> Iterator[Part]:
        """With `drop_empty`, no step has an empty side, unless the job has no other to send."""
        plan, workload, when = self._plan, self._workload, self._when
        sent = False
        for (a, b), sums in zip(operands(workload, plan), self._sums, strict=True):
            rows, cols, most_steps = self._candidates(a, b, drop_empty)
            load = np.maximum(most_steps, BATCH_STEPS * plan.config.tile**2 // BATCH_SUMS)
            before = np.cumsum(load) - load
            for chosen in np.split(np.arange(len(rows)), _changes(before // BATCH_STEPS)):
                tiles = rows[chosen], cols[chosen]
                counts, *sides = _steps(a, b, tiles, most_steps[chosen].sum(), when, drop_empty)
                if not sent and not counts.any() and sums is self._sums[-1]:
                    counts[-1:] = 1
                    sides = [
                        Side(np.zeros(1, np.uint64), np.zeros(1, np.int64), s[2]) for s in sides
                    ]
                if not counts.any():
                    continue
                sent, tiles = True, (tiles[0][counts > 0], tiles[1][counts > 0])
                starts = np.append(0, np.cumsum(counts[counts > 0]))
                first, second = sides[::-1] if plan.mapping.swap else sides
                share = load[chosen].sum() / (before[-1] + load[-1]) / workload.groups
                yield Part(
                    Batch(starts, first, second, sums.load(tiles), two_four), share, sums, tiles
                )

    def output(self) -> Matrix:
        workload = self._workload
        if workload.sparse_output:
            return self._sparse.matrix()
        if isinstance(workload, Gemm):
            return self._dense
        images, filters, height, width = workload.output_shape
        by_pixel = self._dense.reshape(images, height, width, filters)
        return np.ascontiguousarray(by_pixel.transpose(0, 3, 1, 2))

    def _candidates(self, a: Operand, b: Operand, drop_empty: bool) -> tuple[Array, Array, Array]:
        """The tiles that may have steps, in the schedule's order, and the most that each has."""
        plan = self._plan
        if drop_empty and isinstance(a, SparseOperand) and isinstance(b, SparseOperand):
            met = (a.occupancy() @ b.occupancy().T).tocoo()
            found = (met.row, met.col, met.data) if met.nnz else ([0], [0], [0])
            rows, cols, steps = (np.asarray(each, np.int64) for each in found)
        else:
            rows, cols = np.indices((a.strips.count, b.strips.count)).reshape(2, -1)
            steps = np.full(len(rows), plan.mnk[2])
        order = plan.tile_order(rows, cols)
        return rows[order], cols[order], steps[order]


def operands(workload: Workload, plan: Plan) -> Iterator[tuple[Operand, Operand]]:
    """A and B of each group's product."""
    dtype = plan.config.dtype
    if isinstance(workload, Gemm):
        yield (
            matrix_operand(workload.a, plan.rows, dtype),
            matrix_operand(workload.b.T, plan.columns, dtype),
        )
        return
    x = FeatureMap.encode(workload.x, dtype)
    filters = workload.w.transpose(0, 2, 3, 1).reshape(workload.groups, *plan.mnk[1:])
    for group, w in enumerate(filters):
        yield LoweredOperand(workload, x, group, plan.rows), matrix_operand(w, plan.columns, dtype)


def _changes(values: Indices) -> Indices:
    return np.flatnonzero(np.diff(values)) + 1


def _steps(
    a: Operand, b: Operand, tiles: Tiles, most: int, when: Indices, drop_empty: bool
) -> tuple[Indices, Side, Side]:
    """How many steps each tile has, and their pieces."""
    (a_strips, a_of), (b_strips, b_of) = (np.unique(each, return_inverse=True) for each in tiles)
    pieces = a.pieces(a_strips), b.pieces(b_strips)
    counts, chosen = _pair(*pieces, a_of, b_of, most, when, drop_empty)
    sides = []
    for own, index in zip(pieces, chosen, strict=True):
        side = Side(np.zeros(len(index), np.uint64), np.zeros(len(index), np.int64), own.values)
        there = index >= 0
        side.bitmap[there], side.offset[there] = own.bitmap[index[there]], own.offset[index[there]]
        sides.append(side)
    return counts, sides[0], sides[1]


@numba.njit(cache=True)
def _pair(
    a: Pieces, b: Pieces, a_of: Indices, b_of: Indices, most: int, when: Indices, drop_empty: bool
) -> tuple[Indices, Indices]:
    """For each step, the index of its piece on each side, or -1 for an empty one."""
    counts = np.zeros(len(a_of), np.int64)
    chosen = np.full((2, most), -1)
    start = 0
    for tile in range(len(a_of)):
        i, i_end = a.first[a_of[tile]], a.end[a_of[tile]]
        j, j_end = b.first[b_of[tile]], b.end[b_of[tile]]
        end = start
        if drop_empty:
            in_order = True
            while i < i_end and j < j_end:
                if a.k[i] == b.k[j]:
                    in_order &= end == start or when[a.k[chosen[0, end - 1]]] < when[a.k[i]]
                    chosen[0, end], chosen[1, end] = i, j
                    end += 1
                i, j = i + (a.k[i] <= b.k[j]), j + (b.k[j] <= a.k[i])
            if not in_order:
                order = start + np.argsort(when[a.k[chosen[0, start:end]]])
                chosen[:, start:end] = chosen[:, order]
        else:
            end += len(when)
            for piece in range(i, i_end):
                chosen[0, start + when[a.k[piece]]] = piece
            for piece in range(j, j_end):
                chosen[1, start + when[b.k[piece]]] = piece
        counts[tile] = end - start
        start = end
    return counts, chosen[:, :start]


def _obeys_two_four(strip: Pieces, when: Indices) -> bool:
    own = slice(strip.first[0], strip.end[0])
    quads, quad = np.unique(when[strip.k[own]] // DOT_LENGTH, return_inverse=True)
    bitmaps = np.zeros((DOT_LENGTH, len(quads)), np.uint64)
    bitmaps[when[strip.k[own]] % DOT_LENGTH, quad] = strip.bitmap[own]
    p, q, r, s = bitmaps
    return not (p & q & (r | s) | r & s & (p | q)).any()
