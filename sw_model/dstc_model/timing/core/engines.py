"""The cycle models: each engine's RTL count, exactly, from the positions of the non-zeros alone.

Within a tile, time 0 is the cycle in which the core takes the first step. An engine's model gives
the first cycle in which it is no longer busy; the drain starts in the next.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY, DOT_LENGTH
from dstc_model.encoding.batch import Batch
from dstc_model.encoding.packing import packs
from dstc_model.jit import jit
from dstc_model.workloads import Indices

from .timeline import LONG_AGO, Timeline, enter, idle_at, is_active

CycleModel: TypeAlias = Callable[[Batch, Config], tuple[int, int]]
"""Gives the cycles in which the engine is busy, and those in which it starts products."""

ISSUE_TO_IDLE = 1 + ADD_LATENCY
"""From choosing two operands until the sum is written: the multiplier, then the adder."""


def decoupled(batch: Batch, config: Config) -> tuple[int, int]:
    a, b = batch.a.bitmap.view(np.int64), batch.b.bitmap.view(np.int64)
    firsts = packs(batch, config)
    return _tiles(Timeline.of(config), np.searchsorted(firsts, batch.starts), firsts, a, b)


condensed = decoupled
"""The `Timeline` tells the two apart."""


def dense(batch: Batch, config: Config) -> tuple[int, int]:
    return _blocks(batch.starts, *batch.bitmaps_sent, config.tile, config.rows, config.cols)


def inner(batch: Batch, config: Config) -> tuple[int, int]:
    steps, span = np.diff(batch.starts), DOT_LENGTH * (2 if batch.two_four else 1)
    active = -(-steps // span) * DOT_LENGTH * (config.tile**2 // config.multipliers)
    gathering = np.minimum(steps, span) + 1
    return int((gathering + active + 1 + DOT_LENGTH * ADD_LATENCY).sum()), int(active.sum())


@jit
def _tiles(
    engine: Timeline, starts: Indices, firsts: Indices, a: Indices, b: Indices
) -> tuple[int, int]:
    """`starts` counts packs, and `firsts` steps."""
    now = active = 0
    for tile in range(len(starts) - 1):
        for pack in range(starts[tile], starts[tile + 1]):
            steps = slice(firsts[pack], firsts[pack + 1])
            until = enter(engine, now, a[steps], b[steps])
            if pack + 1 == starts[tile + 1]:
                until = idle_at(engine)
            while now < until:
                now, active = now + 1, active + is_active(engine, now)
    return now, active


@jit
def _blocks(
    starts: Indices, a: Indices, b: Indices, tile: int, height: int, width: int
) -> tuple[int, int]:
    """`dense` issues each block that a step reaches, once none of its sums is in an adder."""
    recent = np.full((ADD_LATENCY, 3), LONG_AGO)
    now = active = 0
    for number in range(len(starts) - 1):
        idle = 0
        for step in range(starts[number], starts[number + 1]):
            now += a[step] == 0 or b[step] == 0
            for top, left in np.ndindex(tile // height, tile // width):
                rows = a[step] & (1 << height) - 1 << top * height
                cols = b[step] & (1 << width) - 1 << left * width
                if rows and cols:
                    now += 1
                    for issued, old_rows, old_cols in recent:
                        if rows & old_rows and cols & old_cols:
                            now = max(now, issued + ADD_LATENCY)
                    recent[active % ADD_LATENCY] = now, rows, cols
                    active, idle = active + 1, now + ISSUE_TO_IDLE
        now = max(now + 1, idle)
    return now, active
