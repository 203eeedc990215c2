"""The core's cycles and counts, exactly, from the positions of the non-zeros alone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import DOT_LENGTH
from dstc_model.config.engines import Lanes
from dstc_model.encoding.answers import drained
from dstc_model.encoding.batch import Batch, Timing
from dstc_model.encoding.bits import popcount
from dstc_model.encoding.packing import group_masks
from dstc_model.encoding.worklist import Part, WorkList
from dstc_model.jit import inner, jit
from dstc_model.workloads import Array, Indices

from .engines import CycleModel


def timing(batch: Batch, config: Config) -> Timing:
    """What the core takes for a batch when no stream ever keeps it waiting."""
    busy, active = _cycle_model(config)(batch, config)
    return Timing(busy + batch.tiles + _transfer_cycles(batch, config), active)


@dataclass
class Counts:
    """What a run adds up as its batches go by."""

    config: Config
    cycles: int = 0
    active_cycles: int = 0
    transfer_cycles: int = 0
    tiles: int = 0
    steps: int = 0
    values: Indices = field(default_factory=lambda: np.zeros(2, np.int64))
    """A's non-zeros and B's."""
    lane_products: Indices = field(init=False)
    """How many products each multiplier made."""

    def __post_init__(self) -> None:
        self.lane_products = np.zeros((self.config.rows, self.config.cols), np.int64)

    def add(self, batch: Batch, taken: Timing) -> None:
        config = self.config
        self.cycles += taken.cycles
        self.active_cycles += taken.active
        self.transfer_cycles += _transfer_cycles(batch, config)
        self.tiles += batch.tiles
        self.steps += batch.steps
        self.values += [int(np.bitwise_count(side.bitmap).sum()) for side in (batch.a, batch.b)]
        self.lane_products += lane_products(batch, config)


def count(work: WorkList, visit: Callable[[Part], object] = lambda part: None) -> Counts:
    """The counts of a whole run. `visit` sees every part that has a product."""
    config, counts = work.config, Counts(work.config)
    # A baseline's time depends on no operand, so its empty steps need not be made.
    shortcut = not config.engine.sparse and work.initial.c is None
    for part in work.parts(drop_empty=config.engine.sparse or shortcut):
        counts.add(part.batch, Timing(0, 0) if shortcut else timing(part.batch, config))
        visit(part)
    if shortcut:
        # A tile of zeros drains one beat, or all if zeros are sent.
        more_beats = 0 if config.engine.uncompressed else counts.transfer_cycles - counts.tiles
        totals = _blank_run(work) + np.array([more_beats, 0, more_beats], object)
        counts.cycles, counts.active_cycles, counts.transfer_cycles = totals.tolist()
        counts.tiles, counts.steps = work.tiles, work.tiles * work.plan.mnk[2]
        counts.values = work.non_zeros()
    return counts


def _blank_run(work: WorkList) -> Array:
    """A baseline's cycles, active cycles and transfers on zeros. They grow evenly with K."""

    def run(depth: int) -> Array:
        tiles = [
            [number * each for each in (*timing(batch, config), _transfer_cycles(batch, config))]
            for batch, number in work.blanks(depth)
        ]
        totals: Array = np.array(tiles, object).sum(axis=0)  # they can pass 64 bits
        return totals

    config, depth, period = work.config, work.plan.mnk[2], 2 * DOT_LENGTH * work.turns
    periods = max(depth // period - 1, 0)
    short = run(depth - periods * period)
    totals: Array = short + periods * (run(depth - periods * period + period) - short)
    return totals


def _cycle_model(config: Config) -> CycleModel:
    model: CycleModel = resolve_name(config.engine.cycle_model)
    return model


def _transfer_cycles(batch: Batch, config: Config) -> int:
    """A cycle for each beat, and one to turn to C."""
    turns = np.count_nonzero(np.diff(batch.c.starts))
    return len(batch.c.beat) + int(turns + drained(batch, config).sum())


def lane_products(batch: Batch, config: Config) -> Indices:
    """How many products each multiplier makes."""
    a, b = batch.a.bitmap.view(np.int64), batch.b.bitmap.view(np.int64)
    rows, cols = (group_masks(config, lanes) for lanes in (config.rows, config.cols))
    return _lane_products(a, b, rows, cols, config.engine.lanes is Lanes.PACKED)


@jit
def _lane_products(a: Indices, b: Indices, rows: Indices, cols: Indices, packed: bool) -> Indices:
    products, of_b = np.zeros((len(rows), len(cols)), np.int64), np.empty(len(cols), np.int64)
    for step in range(len(a)):
        for col in range(len(cols)):
            of_b[col] = _taken(b[step], cols, col, packed)
        for row in range(len(rows)):
            of_a = _taken(a[step], rows, row, packed)
            for col in range(len(cols)):
                products[row, col] += of_a * of_b[col]
    return products


@inner
def _taken(bitmap: int, owned: Indices, lane: int, packed: bool) -> Any:
    """How many of a piece's non-zeros go to this row or column of the array."""
    if packed:
        return (popcount(bitmap) - lane + len(owned) - 1) // len(owned)
    return popcount(bitmap & owned[lane])
