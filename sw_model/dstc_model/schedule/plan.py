"""How a workload is laid over the core, and the proof that this keeps its result.

An `Arrangement` is what a user or the tuner asks for. Only its checked form, a `Plan`, orders work.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import prod
from typing import Literal, NamedTuple, final

import numpy as np

from dstc_model.config import Config, Top, choose
from dstc_model.errors import InputError
from dstc_model.polyhedral import CheckedSchedule, Nest, parse_schedule, prove
from dstc_model.polyhedral.limits import budget
from dstc_model.workloads import MAX_DIMENSION, Gemm, Indices, Matrix, Workload

from .folds import FOLDS, Fold
from .nests import nest_of
from .strips import NOBODY, Strips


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
    schedule: str | None = None
    """Any schedule of the workload's nest, in the place of `order`, `block` and `reverse_k`."""
    fold: str | None = None
    """One of `FOLDS`. It comes after the placements, and leaves tiles and k only one order."""
    parts: int = 1
    overlay: bool = False
    """Whether the accelerator may run tiles that share no sum as one, a little out of order."""


class _Folded(NamedTuple):
    workload: Workload
    plan: "Plan"


@final
class Plan:
    """An arrangement that is proved legal for a workload's nest, or else `IllegalSchedule`.

    In its schedule, i and j count slots. All of it speaks of the user's own problem, folded or not.
    """

    made_by: Fold | None = None
    """The fold whose rewritten workload this plan orders."""

    def __init__(
        self, workload: Workload, config: Config, mapping: Arrangement | None = None
    ) -> None:
        self.mapping = mapping = mapping or Arrangement()
        if mapping.swap and config.dtype.holds_both and config.top is Top.CORE:
            a, b = config.dtype.sides
            raise InputError(
                f"the {config.dtype} core reads its A side as {a} and its B side as {b}, so the "
                "schedule cannot swap them; tune this workload again, or add --top accelerator"
            )
        self.config, self.mnk, self.groups = config, workload.mnk, workload.groups
        self.nest, outer, self._depths = nest_of(workload)
        self.sizes = outer | self._depths
        self._g = ["g"] * ("G" in outer)
        self._k = [size.lower() for size in self._depths]
        self.rows = _strips(self.mnk[0], config.tile, mapping.rows, "row")
        self.columns = _strips(self.mnk[1], config.tile, mapping.columns, "column")
        self.fold = None if mapping.fold is None else self._checked_fold(workload, mapping.fold)
        times = self._own_times() if mapping.schedule is None else mapping.schedule
        # Wrapping integer sums are the same in any order; rounded ones are not.
        self.schedule = _proved(self.nest, times, not config.dtype.floating)
        if mapping.overlay and (self.fold or not can_overlay(workload)):
            raise InputError(
                "the schedule overlays tiles, which needs sparse operands, no C and no fold; "
                "tune this workload again, or add --no-fold"
            )
        if mapping.rows is not None or mapping.columns is not None or mapping.overlay:
            _proved(self.nest, ", ".join(self._k), False)  # what may run at once may be renumbered
        if self.fold:
            folded, rest = (
                self.fold.folded(),
                Arrangement(swap=mapping.swap, rows=self.fold.kept_rows),
            )
            self._folded = _Folded(folded, Plan(folded, config, rest))
            self._folded.plan.made_by = self.fold

    @property
    def steps(self) -> int:
        """With none dropped. The zeros with which a fold fills its last tile are no steps."""
        plain = self.groups, self.rows.count * self.columns.count
        return prod(self.fold.shares if self.fold else plain) * self.mnk[2]

    @property
    def tiles(self) -> int:
        """Of the work that the hardware is to run, with none dropped."""
        return (
            self._folded.plan.tiles
            if self.fold
            else self.groups * self.rows.count * self.columns.count
        )

    def on_hardware(self, workload: Workload) -> tuple[Workload, "Plan"]:
        """What the hardware is to run, under a plan that has no fold left."""
        self._check_followable(workload)
        if self.fold is None:
            return workload, self
        if workload is not self.fold.workload:
            raise TypeError("a Plan that folds orders only the workload that it was made for")
        return self._folded

    def restored(self, output: Matrix) -> Matrix:
        """The user's output, from that of the workload that the hardware ran."""
        return self.fold.restored(output) if self.fold else output

    def _check_followable(self, workload: Workload) -> None:
        """Refuse a schedule that the hardware cannot keep to. Within a step it keeps no order."""
        if (self.nest, self.mnk) != (nest_of(workload)[0], workload.mnk):
            raise TypeError("work is ordered only by a Plan for the workload's own sizes")
        if self.mapping.schedule is None:
            return
        tile, k = self.config.tile, ", ".join(self._k)
        rules = {"g": "finishes each group before it starts another"} if self._g else {}
        rules[f"i//{tile}, j//{tile}"] = (
            f"finishes each {tile}x{tile} tile before it starts another"
        )
        rules[k] = f"takes one ({k}) at a time for a whole tile, in the same order for every tile"
        if broken := _first_interleaved(self.schedule, tuple(rules)):
            raise InputError(
                f"the schedule {self.mapping.schedule!r} is legal, but the hardware "
                f"{rules[broken]}; use one such as '{', '.join(rules)}', or --backend golden"
            )

    def group_order(self) -> Indices:
        return self._sort(self.groups, g=np.arange(self.groups))

    def tile_order(self, row_strips: Indices, column_strips: Indices) -> Indices:
        """The order in which these tiles of D run."""
        tile = self.config.tile
        return self._sort(len(row_strips), i=row_strips * tile, j=column_strips * tile)

    @cached_property
    def turns(self) -> Callable[[Indices], Indices] | None:
        """The turn of each k within a tile; None if k ascends, as rounded sums were proved to."""
        mapping, depth = self.mapping, self.mnk[2]
        if self.config.dtype.floating or depth == 1:
            return None
        if mapping.schedule is None:  # which needs no table, though K be very long
            return (lambda k: depth - 1 - k) if mapping.reverse_k else None
        every = np.arange(depth)
        parts = np.unravel_index(every, tuple(self._depths.values()))
        order = self._sort(len(every), **dict(zip(self._k, parts, strict=True)))
        return None if np.array_equal(order, every) else np.argsort(order).take

    def _sort(self, count: int, **indices: Indices) -> Indices:
        others = dict.fromkeys(self.nest.statements[0].scope.indices, np.broadcast_to(0, count))
        return np.lexsort(self.schedule.times("S0", **self.sizes, **others | indices)[::-1])

    def _checked_fold(self, workload: Workload, name: str) -> Fold:
        mapping = self.mapping
        fold = FOLDS[choose(FOLDS, name, "fold")](workload, self.rows, self.columns, mapping.parts)
        if not fold.fits or mapping.reverse_k or mapping.schedule is not None:
            raise InputError(
                f"the schedule folds {name} into {mapping.parts} parts, which does not suit this "
                f"workload on tile {self.config.tile}; tune it again, or add --no-fold"
            )
        return fold

    def _own_times(self) -> str:
        """Equal times fill the array."""
        mapping, config, tile = self.mapping, self.config, self.config.tile
        if mapping.order not in ("rows", "columns"):
            raise InputError(f"the tile order is {mapping.order!r}; use 'rows' or 'columns'")
        if self.fold:
            return self.fold.times(", ".join(self._k))
        levels = [(f"i//{tile}", f"j//{tile}")]
        if block := mapping.block:
            if not all(1 <= side <= MAX_DIMENSION for side in block):
                raise InputError(f"the block is {block}; give 1 to {MAX_DIMENSION} tiles a side")
            levels.insert(0, (f"i//{tile * block[0]}", f"j//{tile * block[1]}"))
        tiles = [
            each for level in levels for each in level[:: 1 if mapping.order == "rows" else -1]
        ]
        steps = [f"-{index}" if mapping.reverse_k else index for index in self._k]
        down, across = "ji" if mapping.swap else "ij"
        blocks = f"{down}%{tile}//{config.rows}", f"{across}%{tile}//{config.cols}"
        return ", ".join([*self._g, *tiles, *steps, *blocks])


def can_overlay(workload: Workload) -> bool:
    return isinstance(workload, Gemm) and workload.sparse_output and workload.c is None


@lru_cache
def _proved(nest: Nest, times: str, reorder_sums: bool) -> CheckedSchedule:
    return prove(parse_schedule(nest, [times]), reorder_sums)


@lru_cache
def _first_interleaved(checked: CheckedSchedule, levels: tuple[str, ...]) -> str | None:
    """The first level with two values of which each, somewhere, comes no later than the other.

    Iterations are compared at a level if they agree on the levels before it.
    """
    nest = checked.schedule.nest
    with budget(nest.name):
        time = checked.schedule.time_map(nest.statements[0])
        pairs = time.lex_le_map(time)
        for level in levels:
            value = parse_schedule(nest, [level]).time_map(nest.statements[0])
            order = pairs.apply_domain(value).apply_range(value)
            if not order.intersect(order.reverse()).is_identity():
                return level
            pairs = pairs.intersect(value.apply_range(value.reverse()))
    return None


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
