"""The core's cycles and counts, exactly, from the positions of the non-zeros alone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any

import numpy as np

from dstc_model.config import Config
from dstc_model.config.engines import Lanes, group_of
from dstc_model.encoding.answers import drained
from dstc_model.encoding.batch import Batch, Timing
from dstc_model.encoding.worklist import Part, WorkList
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
        a = _per_lane(batch.a.bitmap, config.rows, config)
        b = _per_lane(batch.b.bitmap, config.cols, config)
        self.lane_products += np.einsum("is,js->ij", a, b)


def count(work: WorkList, visit: Callable[[Part], object] = lambda part: None) -> Counts:
    """The counts of a whole run. `visit` sees every part that has a product."""
    config, counts = work.config, Counts(work.config)
    # A baseline's time depends on no operand, so its empty steps need not be made.
    shortcut = not config.engine.sparse and work.initial.c is None
    for part in work.parts(drop_empty=config.engine.sparse or shortcut):
        counts.add(part.batch, Timing(0, 0) if shortcut else timing(part.batch, config))
        visit(part)
    if shortcut:
        depth = work.plan.mnk[2]
        busy, active = _cycle_model(config)(
            part.batch._replace(starts=np.array([0, depth])), config
        )
        counts.transfer_cycles += work.tiles - counts.tiles  # an untouched tile drains one beat
        counts.tiles, counts.steps = work.tiles, work.tiles * depth
        counts.cycles = work.tiles * (busy + 1) + counts.transfer_cycles
        counts.active_cycles = work.tiles * active
    return counts


def _cycle_model(config: Config) -> CycleModel:
    model: CycleModel = resolve_name(config.engine.cycle_model)
    return model


def _transfer_cycles(batch: Batch, config: Config) -> int:
    """A cycle for each beat, and one to turn to C."""
    turns = np.count_nonzero(np.diff(batch.c.starts))
    return len(batch.c.beat) + int(turns + drained(batch, config).sum())


def _per_lane(bitmaps: Array, lanes: int, config: Config) -> Any:
    """For each row or column of the array, how many non-zeros of each piece it takes."""
    lane: Indices = np.arange(lanes)[:, None]
    if config.engine.lanes is Lanes.PACKED:
        return (np.bitwise_count(bitmaps).astype(np.int64) - lane + lanes - 1) // lanes
    slots = np.arange(config.tile)
    owned = group_of(slots, lanes, config.engine.lanes) == lane
    masks = (owned * (np.uint64(1) << slots.astype(np.uint64))).sum(axis=1)
    return np.bitwise_count(bitmaps & masks[:, None]).astype(np.int64)
