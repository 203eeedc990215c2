"""Tiles of a very sparse D that share no sum, laid over each other so that one STORE writes all.

A tile takes as long to write however little it holds. Each sum still gets its own products alone,
in their order, so the bits stay. The host must know where D has entries, but computes no value.
"""

from typing import Any

import numpy as np
from scipy import sparse

from dstc_model.encoding.sums import Tiles
from dstc_model.schedule.plan import Plan
from dstc_model.workloads import Array, Gemm, Indices, Matrix

OPEN_STACKS = 64
"""A tile joins only one of the latest, so that it runs near the slabs of its neighbours."""


class Overlay:
    """`stacks` lists the tiles, by their numbers, that each STORE writes."""

    def __init__(self, gemm: Gemm, plan: Plan, tiles: Tiles, steps: Indices) -> None:
        config, self._shape = plan.config, gemm.output_shape
        self._entries = rows, columns = _reached(gemm.a, gemm.b)
        (row_strip, row), (column_strip, column) = (
            plan.rows.locate(rows),
            plan.columns.locate(columns),
        )
        keys = tiles[0] * plan.columns.count + tiles[1]
        order = np.argsort(keys)
        tile = order[keys[order].searchsorted(row_strip * plan.columns.count + column_strip)]
        place = column * config.tile + row if plan.mapping.swap else row * config.tile + column

        footprints = np.zeros((len(keys), config.tile**2 // 8), np.uint8)
        np.bitwise_or.at(footprints, (tile, place // 8), (1 << place % 8).astype(np.uint8))
        stack_of = _stacked(footprints, steps, enough=config.tile**2 // config.cols)
        self.stacks: list[list[int]] = [[] for _ in range(stack_of.max(initial=-1) + 1)]
        for number, stack in enumerate(stack_of.tolist()):
            self.stacks[stack].append(number)
        self._places = stack_of[tile] * config.tile**2 + place

    def output(self, stored: Array) -> Matrix:
        """D, from the sums of all the stacks."""
        sums = stored[self._places]
        kept = sums.view(np.uint32) != 0
        where = tuple(axis[kept].astype(np.int32) for axis in self._entries)
        return sparse.coo_array((sums[kept], where), shape=self._shape)


def _reached(a: Any, b: Any) -> tuple[Indices, Indices]:
    """The rows and columns of the sums that get a product. Only what is used is numbered."""
    (a_row, a_k), (b_k, b_column) = a.nonzero(), b.nonzero()
    rows, row = np.unique(a_row, return_inverse=True)
    columns, column = np.unique(b_column, return_inverse=True)
    ks, k = np.unique(np.append(a_k, b_k), return_inverse=True)

    def pattern(down: Array, across: Array, height: int, width: int) -> Any:
        return sparse.csr_array((np.ones(len(down), np.bool_), (down, across)), (height, width))

    left = pattern(row, k[: len(a_k)], len(rows), len(ks))
    down, across = (left @ pattern(k[len(a_k) :], column, len(ks), len(columns))).tocoo().coords
    return rows[down], columns[across]


def _stacked(footprints: Array, steps: Indices, enough: int) -> Indices:
    """Each tile's stack: the first that it fits, and whose steps do not yet hide a STORE."""
    covered: list[int] = []
    work: list[int] = []
    stack_of = np.empty(len(steps), np.int64)
    for tile, own_steps in enumerate(steps.tolist()):
        own, new = int.from_bytes(footprints[tile]), len(covered)
        latest = range(max(new - OPEN_STACKS, 0), new)
        stack = next((n for n in latest if work[n] < enough and not covered[n] & own), new)
        if stack == new:
            covered.append(0)
            work.append(0)
        covered[stack] |= own
        work[stack] += own_steps
        stack_of[tile] = stack
    return stack_of
