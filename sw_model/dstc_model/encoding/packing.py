"""Choosing the steps that enter a core together: a *pack*."""

from functools import cache

import numpy as np

from dstc_model.config import Config
from dstc_model.config.engines import group_of
from dstc_model.jit import jit
from dstc_model.workloads import Indices

from .batch import Batch
from .bits import popcount


def packs(batch: Batch, config: Config) -> Indices:
    """Pack p has the steps from `packs[p]` to before `packs[p + 1]`.

    Each takes a tile's next steps, up to `config.pack` of them, for as long as no group gets more
    non-zeros than it has members.
    """
    if config.pack == 1:
        return np.arange(batch.steps + 1)
    a, b = batch.a.bitmap.view(np.int64), batch.b.bitmap.view(np.int64)
    return packs_within(a, b, batch.starts[1:].repeat(np.diff(batch.starts)), config)


def packs_within(a: Indices, b: Indices, reach: Indices, config: Config) -> Indices:
    """The same from the steps' bitmaps, if a pack that starts at a step must end by its `reach`."""
    rows, cols = (group_masks(config, groups) for groups in (config.rows, config.cols))
    return _packs(reach, a, b, rows, cols, config.pack)


@cache
def group_masks(config: Config, groups: int) -> Indices:
    """The slots of each group, as a bitmap."""
    slots, masks = np.arange(config.tile), np.zeros(groups, np.int64)
    np.bitwise_or.at(masks, group_of(slots, groups, config.engine.lanes), 1 << slots)
    return masks


@jit
def _packs(
    reach: Indices, a: Indices, b: Indices, rows: Indices, cols: Indices, most: int
) -> Indices:
    firsts, count = np.zeros(len(reach) + 1, np.int64), 0
    while firsts[count] < len(reach):
        first = firsts[count]
        end = min(first + most, reach[first])
        count += 1
        firsts[count] = _fitting(b, cols, first, _fitting(a, rows, first, end))
    return firsts[: count + 1]


@jit
def _fitting(bitmaps: Indices, groups: Indices, first: int, end: int) -> int:
    """The first step, short of `end`, with which one of the groups overflows."""
    for group in groups:
        room = popcount(group)
        for step in range(first, end):
            room -= popcount(bitmaps[step] & group)
            if room < 0:
                end = step
                break
    return end
