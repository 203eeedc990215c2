"""How a product is laid over the core, and the proof that this keeps its result.

An `Arrangement` is what a user or the tuner asks for. Only a `Plan` of it can order work.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, final

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding.pieces import NOBODY, Indices, Strips
from dstc_model.errors import InputError
from dstc_model.polyhedral import CheckedSchedule, box_nest, parse_schedule, prove
from dstc_model.workloads import MAX_DIMENSION

GEMM = box_nest("the product", {"i": "M", "j": "N", "k": "K"}, "pass", "D[i, j]")


@dataclass(frozen=True, eq=False)
class Arrangement:
    """Rows and columns are those of the user's D; a convolution's are its pixels and filters."""

    order: Literal["rows", "columns"] = "rows"
    """Whether tiles follow each other along D's rows or down its columns."""
    block: tuple[int, int] | None = None
    """Tiles, down and across, that are finished before the next such block begins."""
    swap: bool = False
    """Whether B takes the array's A side, so that the core computes D transposed."""
    rows: Indices | None = None
    """The row for each slot of each strip in turn, or NOBODY. Without it, rows are in order."""
    columns: Indices | None = None
    reverse_k: bool = False

    def times(self, config: Config) -> str:
        """The schedule of `GEMM`, where i and j count slots. Equal times fill the array."""
        tile = config.tile
        levels = [(f"i//{tile}", f"j//{tile}")]
        if self.block:
            levels.insert(0, (f"i//{tile * self.block[0]}", f"j//{tile * self.block[1]}"))
        tiles = [each for level in levels for each in level[:: 1 if self.order == "rows" else -1]]
        down, across = "ji" if self.swap else "ij"
        blocks = f"{down}%{tile}//{config.rows}", f"{across}%{tile}//{config.cols}"
        return "S0: " + ", ".join([*tiles, "-k" if self.reverse_k else "k", *blocks])


@final
class Plan:
    """A mapping of an M x N x K product that is proved legal, or else `IllegalSchedule`."""

    def __init__(self, mapping: Arrangement, config: Config, mnk: tuple[int, int, int]) -> None:
        if mapping.order not in ("rows", "columns"):
            raise InputError(f"the tile order is {mapping.order!r}; use 'rows' or 'columns'")
        if mapping.block and not all(1 <= side <= MAX_DIMENSION for side in mapping.block):
            raise InputError(
                f"the block is {mapping.block}; give 1 to {MAX_DIMENSION} tiles a side"
            )
        # Wrapping integer sums are the same in any order; rounded ones are not.
        self._schedule = _proved(mapping.times(config), not config.dtype.floating)
        if mapping.rows is not None or mapping.columns is not None:
            _proved("S0: k", False)  # if all (i, j) may run at once, they may be renumbered
        self.mapping, self.config, self.mnk = mapping, config, mnk
        self.rows = _strips(mnk[0], config.tile, mapping.rows, "row")
        self.columns = _strips(mnk[1], config.tile, mapping.columns, "column")

    def tile_order(self, row_strips: Indices, column_strips: Indices) -> Indices:
        """The order in which these tiles of D run."""
        tile = self.config.tile
        return self._sort(i=row_strips * tile, j=column_strips * tile, k=0)

    def k_order(self) -> Indices:
        """Every k, in the order in which a tile takes them."""
        return self._sort(i=0, j=0, k=np.arange(self.mnk[2]))

    def _sort(self, **indices: Indices | int) -> Indices:
        return np.lexsort(self._schedule.times("S0", **indices)[::-1])


@lru_cache
def _proved(times: str, reorder_sums: bool) -> CheckedSchedule:
    return prove(parse_schedule(GEMM, [times]), reorder_sums)


def _strips(length: int, tile: int, placement: Indices | None, name: str) -> Strips:
    if placement is not None:
        placement = np.asarray(placement, np.int64)
        placed = np.sort(placement[placement != NOBODY])
        if placement.ndim != 1 or not np.array_equal(placed, np.arange(length)):
            raise InputError(
                f"the schedule does not place each of the {length} {name}s exactly once; "
                "tune this workload again"
            )
    return Strips(length, tile, placement)
