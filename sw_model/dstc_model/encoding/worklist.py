"""A workload as batches of steps, in a checked schedule's order."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dstc_model.config.design import MAX_TILE
from dstc_model.schedule.plan import Plan
from dstc_model.workloads import Gemm, Indices, Workload

from .batch import Batch, Side
from .im2col import FeatureMap, LoweredOperand
from .pairing import obeys_two_four, pair_steps
from .pieces import MatrixOperand, Operand
from .sums import InitialSums, Tiles

BATCH_STEPS = 1 << 14
BATCH_SUMS = 1 << 19
"""A batch is whole tiles. It ends once it may have this many steps, or has this many sums."""


class Part(NamedTuple):
    """A batch, and where its results belong."""

    batch: Batch
    group: int
    tiles: Tiles
    progress: float
    """Its share of the whole job."""


class WorkList:
    """It is only read, so any number of back ends may go through it.

    Its `workload` and `plan` are the hardware's: folded, if the plan that it is given folds.
    """

    def __init__(self, workload: Workload, plan: Plan) -> None:
        self._fold = plan.fold
        workload, plan = plan.on_hardware(workload)
        self.workload, self.plan, self.config = workload, plan, plan.config
        self.initial = InitialSums(workload, plan)
        self.tiles = plan.tiles
        """With nothing dropped."""

    @cached_property
    def operands(self) -> list[tuple[Operand, Operand]]:
        """A and B of each group's product."""
        workload, plan, dtype = self.workload, self.plan, self.config.dtype
        if isinstance(workload, Gemm):
            a = MatrixOperand(workload.a, plan.rows, dtype)
            return [(a, MatrixOperand(workload.b.T, plan.columns, dtype))]
        x = FeatureMap.encode(workload.x)
        filters = workload.w.transpose(0, 2, 3, 1).reshape(plan.groups, *plan.mnk[1:])
        return [
            (LoweredOperand(workload, x, group, plan.rows), MatrixOperand(w, plan.columns, dtype))
            for group, w in enumerate(filters)
        ]

    @cached_property
    def two_four(self) -> bool:
        """Whether the engine is promised that, step by step, its B side obeys 2:4."""
        sides = (a if self.plan.mapping.swap else b for a, b in self.operands)
        return self.config.engine.two_four and all(
            obeys_two_four(side.pieces(np.array([strip])), self.plan)
            for side in sides
            for strip in range(side.strips.count)
        )

    def parts(self, *, drop_empty: bool) -> Iterator[Part]:
        """With `drop_empty`, no step has an empty side, unless the job has no other to send."""
        least, sent = BATCH_STEPS * self.config.tile**2 // BATCH_SUMS, False
        for group in self.plan.group_order():
            a, b = self.operands[group]
            tiles, most_steps = self.candidates(a, b, drop_empty and self.workload.sparse_operands)
            load = np.maximum(most_steps, least)
            cuts = np.flatnonzero(np.diff((np.cumsum(load) - load) // BATCH_STEPS)) + 1
            whole = load.sum() * self.plan.groups
            for start, end in pairwise([0, *cuts, len(load)] if len(load) else []):
                some, room = tiles[:, start:end], most_steps[start:end].sum()
                counts, sides = pair_steps(a, b, some, room, self.plan, drop_empty)
                if (kept := counts > 0).any():
                    sent, share = True, load[start:end].sum() / whole
                    part = self._part(group, some[:, kept], share, counts[kept], sides)
                    yield part if drop_empty else self._whole(part, self.plan.mnk[2])
        if not sent:
            yield self._zeros(np.zeros((2, 1), np.int64), 1)

    def blanks(self, depth: int) -> Iterator[tuple[Batch, int]]:
        """A tile of zeros for each shape that tiles have, and how many have that shape."""
        for (row, down), (col, across) in product(
            self.plan.rows.kinds(), self.plan.columns.kinds()
        ):
            blank = self._whole(self._zeros(np.array([[row], [col]]), depth), depth)
            yield blank.batch, self.plan.groups * down * across

    def non_zeros(self) -> Indices:
        """How many reach the core's A side, and its B side, if no step is dropped."""
        met = np.array([self.plan.columns.count, self.plan.rows.count])
        sent: Indices = met * np.sum(
            [list(map(_non_zeros, each)) for each in self.operands], axis=0
        )
        return sent[::-1] if self.plan.mapping.swap else sent

    @property
    def turns(self) -> int:
        """How many parts of a fold take turns at the steps."""
        return self._fold.parts if self._fold else 1

    def candidates(self, a: Operand, b: Operand, only_met: bool) -> tuple[Tiles, Indices]:
        """In the schedule's order, all tiles or those with steps; and the most that each has."""
        if only_met:
            assert isinstance(a, MatrixOperand) and isinstance(b, MatrixOperand)
            ks = np.union1d(a.whole.k, b.whole.k)  # so that no array is as long as K
            met = (_occupancy(a, ks) @ _occupancy(b, ks).T).tocoo()
            tiles, steps = np.array(met.coords, np.int64), met.data
        else:
            tiles = np.indices((a.strips.count, b.strips.count)).reshape(2, -1)
            steps = np.full(tiles.shape[1], self.plan.mnk[2])
        order = self.plan.tile_order(*tiles)
        return tiles[:, order], steps[order]

    def _zeros(self, tile: Tiles, depth: int) -> Part:
        values = np.zeros(MAX_TILE, f"u{self.config.dtype.bits // 8}")
        empty = Side(np.zeros(depth, np.uint64), np.zeros(depth, np.int64), values)
        return self._part(0, tile, 1, np.array([depth]), [empty, empty])

    def _whole(self, part: Part, depth: int) -> Part:
        """With its extents, if the engine takes zeros. What a fold adds is padding too."""
        if not self.config.engine.uncompressed:
            return part
        strips = self.plan.rows, self.plan.columns
        inside = [each.inside(at) for each, at in zip(strips, part.tiles, strict=True)]
        own = np.full((2, 1, self.turns), -1)
        if self._fold:
            slots = np.arange(self._fold.narrow.length * self.turns).reshape(-1, self.turns)
            own[0 if self._fold.narrow_rows else 1] = (1 << slots).sum(axis=0)
        extents = np.array(inside)[:, :, None] & own[:, :, np.arange(depth) % self.turns]
        extents = np.ascontiguousarray(extents[::-1] if self.plan.mapping.swap else extents)
        return part._replace(batch=part.batch._replace(extents=extents.reshape(2, -1)))

    def _part(
        self, group: int, tiles: Tiles, share: float, counts: Indices, sides: list[Side]
    ) -> Part:
        a, b = sides[::-1] if self.plan.mapping.swap else sides
        starts, c = np.append(0, np.cumsum(counts)), self.initial.load(tiles, group)
        return Part(Batch(starts, a, b, c, self.two_four), group, tiles, share)


def _non_zeros(operand: Operand) -> int:
    if isinstance(operand, MatrixOperand):
        return int(np.bitwise_count(operand.whole.bitmap).sum())
    strips = (operand.pieces(np.array([strip])) for strip in range(operand.strips.count))
    return sum(int(np.bitwise_count(s.bitmap[s.first[0] : s.end[0]]).sum()) for s in strips)


def _occupancy(operand: MatrixOperand, ks: Indices) -> "sparse.csr_array[np.int64]":
    """Strips by these k, with a one for each non-empty piece."""
    pieces = operand.whole
    ones, starts = np.ones(len(pieces.k), np.int64), np.append(pieces.first, len(pieces.k))
    layout = ones, np.searchsorted(ks, pieces.k), starts
    return sparse.csr_array(layout, shape=(operand.strips.count, len(ks)))
