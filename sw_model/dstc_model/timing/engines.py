"""The cycle models: each engine's RTL count, exactly, from the positions of the non-zeros alone.

Within a tile, time 0 is the cycle in which the core takes the first step. An engine's model gives
the first cycle in which it is no longer busy; the drain starts in the next.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY, DOT_LENGTH
from dstc_model.config.engines import group_of
from dstc_model.encoding.batch import Batch
from dstc_model.encoding.bits import set_bits
from dstc_model.encoding.packing import packs
from dstc_model.jit import jit
from dstc_model.workloads import Indices

CycleModel: TypeAlias = Callable[[Batch, Config], tuple[int, int]]
"""Gives the cycles in which the engine is busy, and those in which it starts products."""

ISSUE_TO_IDLE = 1 + ADD_LATENCY
"""From choosing two operands until the sum is written: the multiplier, then the adder."""

LONG_AGO = -(1 << 30)


def decoupled(batch: Batch, config: Config) -> tuple[int, int]:
    a, b = batch.a.bitmap.view(np.int64), batch.b.bitmap.view(np.int64)
    slots = np.arange(config.tile)
    lanes = group_of(slots, config.rows) * config.cols, group_of(slots, config.cols)
    firsts = packs(batch, config)
    starts = np.searchsorted(firsts, batch.starts)
    return _decoupled(starts, firsts, a, b, *lanes, config.slots, ADD_LATENCY, config.pack > 1)


def condensed(batch: Batch, config: Config) -> tuple[int, int]:
    a, b = batch.a.bitmap.view(np.int64), batch.b.bitmap.view(np.int64)
    return _condensed(batch.starts, a, b, config.rows, config.cols, ADD_LATENCY)


def dense(batch: Batch, config: Config) -> tuple[int, int]:
    active = batch.steps * config.tile**2 // config.multipliers
    return active + batch.tiles * ISSUE_TO_IDLE, active


def inner(batch: Batch, config: Config) -> tuple[int, int]:
    steps, span = np.diff(batch.starts), DOT_LENGTH * (2 if batch.two_four else 1)
    active = -(-steps // span) * DOT_LENGTH * (config.tile**2 // config.multipliers)
    gathering = np.minimum(steps, span) + 1
    return int((gathering + active + 1 + DOT_LENGTH * ADD_LATENCY).sum()), int(active.sum())


@jit
def _decoupled(
    starts: Indices,
    firsts: Indices,
    a: Indices,
    b: Indices,
    row_lane: Indices,
    col_lane: Indices,
    window: int,
    latency: int,
    packing: bool,
) -> tuple[int, int]:
    """`starts` counts packs, and `firsts` steps. Without `packing`, a pack is one step."""
    side = len(row_lane)
    rows, cols = np.empty(side, np.uint8), np.empty(side, np.uint8)
    lane_issued = np.empty(row_lane.max() + col_lane.max() + 1, np.int64)
    sum_issued = np.empty((side, side), np.int64)
    slot_needed = np.empty(window, np.int64)
    lanes = np.empty(side, np.uint8)
    # A ring over time, longer than any lane can run ahead of the step that is entering.
    ring = 1 << int(np.log2(window * side * side * latency + 8) + 1)
    active_at = np.full(ring, LONG_AGO)
    now = active = 0  # time runs on from tile to tile, so that old entries stay in the past
    lane_issued[:], sum_issued[:], slot_needed[:] = LONG_AGO, LONG_AGO, LONG_AGO
    for tile in range(len(starts) - 1):
        entered, last_issue = now, LONG_AGO
        for pack in range(starts[tile], starts[tile + 1]):
            entered, needed = max(entered, slot_needed[pack % window]) + 1, LONG_AGO
            for step in range(firsts[pack], firsts[pack + 1]):
                a_count, b_count = set_bits(a[step], rows), set_bits(b[step], cols)
                for j in range(b_count):
                    lanes[j] = col_lane[cols[j]]
                for row in rows[:a_count]:
                    row_sums, row_lanes = sum_issued[row], lane_issued[row_lane[row] :]
                    for j in range(b_count):
                        # A lane takes a slot in the cycle after it enters, and picks in the next.
                        picked = max(entered + 2, row_lanes[lanes[j]] + 1)
                        issue = max(picked, row_sums[cols[j]] + latency)
                        row_lanes[lanes[j]] = row_sums[cols[j]] = issue
                        # With packing, operands wait for their sum outside the window.
                        needed = max(needed, picked if packing else issue)
                        last_issue = max(last_issue, issue)
                        active += active_at[np.uint64(issue & ring - 1)] != issue
                        active_at[np.uint64(issue & ring - 1)] = issue
            slot_needed[pack % window] = needed
        now = max(entered + 1, last_issue + 1 + latency)
    return now, active


@jit
def _condensed(
    starts: Indices, a: Indices, b: Indices, height: int, width: int, latency: int
) -> tuple[int, int]:
    recent = np.full((latency, 3), LONG_AGO)  # time, rows and columns of the last blocks
    now = blocks = 0
    for tile in range(len(starts) - 1):
        last_issue = LONG_AGO
        for step in range(starts[tile], starts[tile + 1]):
            now += a[step] == 0 or b[step] == 0
            rows_left = a[step] if b[step] else 0
            while rows_left:
                rows, rows_left = _split(rows_left, height)
                cols_left = b[step]
                while cols_left:
                    cols, cols_left = _split(cols_left, width)
                    now += 1
                    for age in range(latency):
                        if rows & recent[age, 1] and cols & recent[age, 2]:
                            now = max(now, recent[age, 0] + latency)
                    recent[blocks % latency] = now, rows, cols
                    blocks += 1
                    last_issue = now
        now = max(now + 1, last_issue + 1 + latency)
    return now, blocks


@jit
def _split(bitmap: int, count: int) -> tuple[int, int]:
    """The lowest `count` set bits, and the others."""
    others = bitmap
    for _ in range(count):
        others &= others - 1
    return bitmap ^ others, others
