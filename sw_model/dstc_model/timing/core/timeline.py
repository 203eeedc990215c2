"""The sparse engines' exact models, a pack at a time, so that steps may also come late.

Time runs on from tile to tile, so that old entries stay in the past.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY, BANK_QUEUE
from dstc_model.config.engines import group_of
from dstc_model.encoding.bits import set_bits
from dstc_model.jit import inner
from dstc_model.workloads import Array, Indices

LONG_AGO = -(1 << 30)
ENTERED, LAST_ISSUE, TAKEN, COUNTED = range(4)


class Timeline(NamedTuple):
    """When each part of an engine was last used."""

    clock: Indices
    """Two times, the count of packs or of `condensed`'s rows, and when the dealer last had room."""
    active_at: Indices
    """A ring over time, longer than any lane can run ahead of the step that is entering."""
    slot_needed: Indices
    """Empty on `condensed`, which has no window."""
    lane_issued: Indices
    sum_issued: Indices
    lane_of: Array
    """What each row of the tile, and then each column, adds to the number of its lane."""
    served: Indices
    """A ring over the places in `condensed`'s queues, in the order in which they are filled."""
    bank_served: Indices
    bank_of: Array
    scratch: Array
    height: int
    width: int
    packing: bool

    @classmethod
    def of(cls, config: Config) -> Self:
        tile, window, slots = config.tile, config.window or 0, np.arange(config.tile)
        ring = 1 << (max(window, 1) * tile**2 * ADD_LATENCY + 8).bit_length()
        lanes = group_of(slots, config.rows) * config.cols, group_of(slots, config.cols)
        return cls(
            np.array([0, LONG_AGO, 0, 0]),
            np.full(ring, LONG_AGO),
            np.full(window, LONG_AGO),
            np.full(config.multipliers, LONG_AGO),
            np.full((tile, tile), LONG_AGO),
            np.array(lanes, np.uint8),
            np.full(config.rows * BANK_QUEUE, LONG_AGO),
            np.full(tile, LONG_AGO),
            group_of(slots, config.banks or 1),
            np.empty((3, tile), np.uint8),
            config.rows,
            config.cols,
            config.pack > 1,
        )


@inner
def enter(engine: Timeline, offered: int, a: Indices, b: Indices) -> Any:
    """Take one pack, given as its steps' bitmaps. Return when the next could be taken."""
    clock = engine.clock
    if engine.packing:  # the dealer has one stage more than the decoder
        offered = clock[COUNTED] = max(max(clock[COUNTED], offered) + 1, clock[ENTERED])
    clock[ENTERED] = max(clock[ENTERED], offered)
    if len(engine.slot_needed):
        _decoupled(engine, a, b)
    else:
        _condensed(engine, a[0], b[0])
    return clock[COUNTED if engine.packing else ENTERED]


@inner
def idle_at(engine: Timeline) -> Any:
    """The first cycle in which it is no longer busy."""
    return max(engine.clock[ENTERED] + 1, engine.clock[LAST_ISSUE] + 1 + ADD_LATENCY)


@inner
def is_active(engine: Timeline, now: int) -> Any:
    return engine.active_at[now & len(engine.active_at) - 1] == now


@inner
def _decoupled(engine: Timeline, a: Indices, b: Indices) -> None:
    clock, lane_issued, sum_issued = engine.clock, engine.lane_issued, engine.sum_issued
    rows, cols, lanes = engine.scratch[0], engine.scratch[1], engine.scratch[2]
    slot, wrap = clock[TAKEN] % len(engine.slot_needed), len(engine.active_at) - 1
    entered = max(clock[ENTERED], engine.slot_needed[slot]) + 1
    last_pick = last_issue = LONG_AGO
    for step in range(len(a)):
        a_count, b_count = set_bits(a[step], rows), set_bits(b[step], cols)
        for j in range(b_count):
            lanes[j] = engine.lane_of[1, cols[j]]
        for i in range(a_count):
            row, first_lane = rows[i], engine.lane_of[0, rows[i]]
            for j in range(b_count):
                lane, col = np.uint64(first_lane + lanes[j]), cols[j]
                # A lane takes a slot in the cycle after it enters, and picks in the next.
                picked = max(entered + 2, lane_issued[lane] + 1)
                issue = max(picked, sum_issued[row, col] + ADD_LATENCY)
                lane_issued[lane] = sum_issued[row, col] = issue
                last_pick, last_issue = max(last_pick, picked), max(last_issue, issue)
                engine.active_at[np.uint64(issue & wrap)] = issue
    # With packing, operands wait for their sum outside the window.
    engine.slot_needed[slot] = last_pick if engine.packing else last_issue
    clock[ENTERED], clock[LAST_ISSUE] = entered, max(clock[LAST_ISSUE], last_issue)
    clock[TAKEN] += 1


@inner
def _condensed(engine: Timeline, a: int, b: int) -> None:
    """A row's times are those of the cycle before it leaves its queue, which may be its block's."""
    clock, served, rows, cols = engine.clock, engine.served, engine.scratch[0], engine.scratch[1]
    a_count, b_count = set_bits(a, rows), set_bits(b, cols)
    now = clock[ENTERED] + (a == 0 or b == 0)
    for top in range(0, a_count, engine.height):
        block_rows = rows[top : min(top + engine.height, a_count)]
        for left in range(0, b_count, engine.width):
            now += 1
            for lane in range(len(block_rows)):
                now = max(now, served[(clock[TAKEN] + lane) % len(served)] + 2)
            engine.active_at[now & len(engine.active_at) - 1] = now
            for row in block_rows:
                _access(engine, now, row, cols[left : min(left + engine.width, b_count)])
    clock[ENTERED] = now


@inner
def _access(engine: Timeline, queued: int, row: int, cols: Array) -> None:
    """It waits for the one ahead in its queue, for its bank's last, and for its sums."""
    clock, served, bank = engine.clock, engine.served, engine.bank_of[row]
    ahead = served[(clock[TAKEN] - engine.height) % len(served)]
    at = max(queued, ahead + 1, engine.bank_served[bank] + 1)
    for col in cols:
        at = max(at, engine.sum_issued[row, col] + ADD_LATENCY)
    for col in cols:
        engine.sum_issued[row, col] = at
    served[clock[TAKEN] % len(served)] = engine.bank_served[bank] = at
    clock[LAST_ISSUE] = max(clock[LAST_ISSUE], at + 1)
    clock[TAKEN] += 1
