"""The host's part of a run: a workload becomes batches of steps, in a checked schedule's order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from dstc_model.config.design import MAX_TILE
from dstc_model.golden.plan import Plan
from dstc_model.workloads import Gemm, Matrix, Workload

from .batch import Batch, Packets, Side
from .im2col import FeatureMap, LoweredOperand
from .pairing import obeys_two_four, pair_steps
from .pieces import Indices, Operand, SparseOperand, matrix_operand
from .sums import DenseSums, SparseSums, Tiles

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
                if not obeys_two_four(side.pieces(np.array([strip])), self._when):
                    return False
        return True

    def parts(self, *, drop_empty: bool, two_four: bool = False) -> Iterator[Part]:
        """With `drop_empty`, no step has an empty side, unless the job has no other to send."""
        sent = False
        for group, tiles, share, counts, sides in self._paired(drop_empty):
            if counts.any():
                sent, kept = True, counts > 0
                yield self._part(group, tiles[:, kept], share, counts[kept], sides, two_four)
        if not sent:
            values = np.zeros(MAX_TILE, f"u{self.config.dtype.bits // 8}")
            empty = Side(np.zeros(1, np.uint64), np.zeros(1, np.int64), values)
            corner, one = np.zeros((2, 1), np.int64), np.ones(1, np.int64)
            yield self._part(0, corner, 1, one, [empty, empty], two_four)

    def output(self) -> Matrix:
        workload = self._workload
        if workload.sparse_output:
            return self._sparse.matrix()
        if isinstance(workload, Gemm):
            return self._dense
        images, filters, height, width = workload.output_shape
        by_pixel = self._dense.reshape(images, height, width, filters)
        return np.ascontiguousarray(by_pixel.transpose(0, 3, 1, 2))

    def _paired(self, drop_empty: bool) -> Iterator[tuple[int, Tiles, float, Indices, list[Side]]]:
        """For each batch: its group, tiles and share of the job, and its steps."""
        least = BATCH_STEPS * self.config.tile**2 // BATCH_SUMS
        for group, (a, b) in enumerate(operands(self._workload, self._plan)):
            tiles, most_steps = self._candidates(a, b, drop_empty)
            load = np.maximum(most_steps, least)
            whole = load.sum() * self._workload.groups
            cuts = np.flatnonzero(np.diff((np.cumsum(load) - load) // BATCH_STEPS)) + 1
            for start, end in pairwise([0, *cuts, len(load)] if len(load) else []):
                some, room = tiles[:, start:end], most_steps[start:end].sum()
                counts, sides = pair_steps(a, b, some, room, self._when, drop_empty)
                yield group, some, load[start:end].sum() / whole, counts, sides

    def _candidates(self, a: Operand, b: Operand, drop_empty: bool) -> tuple[Tiles, Indices]:
        """The tiles that may have steps, in the schedule's order, and the most that each has."""
        if drop_empty and isinstance(a, SparseOperand) and isinstance(b, SparseOperand):
            met = (a.occupancy() @ b.occupancy().T).tocoo()
            tiles, steps = np.array(met.coords, np.int64), met.data
        else:
            tiles = np.indices((a.strips.count, b.strips.count)).reshape(2, -1)
            steps = np.full(tiles.shape[1], self.depth)
        order = self._plan.tile_order(*tiles)
        return tiles[:, order], steps[order]

    def _part(
        self,
        group: int,
        tiles: Tiles,
        share: float,
        counts: Indices,
        sides: list[Side],
        two_four: bool,
    ) -> Part:
        a, b = sides[::-1] if self._plan.mapping.swap else sides
        sums = self._sums[group]
        batch = Batch(np.append(0, np.cumsum(counts)), a, b, sums.load(tiles), two_four)
        return Part(batch, share, sums, tiles)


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
