"""What a run adds up as its batches go by."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dstc_model.config import Config
from dstc_model.config.engines import DECOUPLED, Lanes, group_of
from dstc_model.encoding.batch import Batch, Packets, Timing
from dstc_model.encoding.pieces import Indices
from dstc_model.workloads import Array

from .cycles import transfer_cycles


@dataclass
class Counts:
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

    def add(self, batch: Batch, results: Packets, timing: Timing) -> None:
        config = self.config
        self.cycles += timing.cycles
        self.active_cycles += timing.active
        self.transfer_cycles += transfer_cycles(batch.c, results)
        self.tiles += batch.tiles
        self.steps += batch.steps
        a = _per_lane(batch.a.bitmap, config.rows, config)
        b = _per_lane(batch.b.bitmap, config.cols, config)
        self.lane_products += np.einsum("is,js->ij", a, b)


def _per_lane(bitmaps: Array, lanes: int, config: Config) -> Any:
    """For each row or column of the array, how many non-zeros of each piece it takes.

    The inner-product engines have no such rows; their sums are counted as `dense` would own them.
    """
    lane: Indices = np.arange(lanes)[:, None]
    if config.engine.lanes is Lanes.PACKED:
        return (np.bitwise_count(bitmaps).astype(np.int64) - lane + lanes - 1) // lanes
    slots = np.arange(config.tile)
    owner = group_of(slots, lanes) if config.engine == DECOUPLED else slots % lanes
    masks = ((owner == lane) * (np.uint64(1) << slots.astype(np.uint64))).sum(axis=1)
    return np.bitwise_count(bitmaps & masks[:, None]).astype(np.int64)
