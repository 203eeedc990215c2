"""Choosing which fibres share a strip, and which share a row or column of lanes.

Two fibres are alike when their non-zeros fall at the same k, or close by. Alike fibres belong in
one strip, which then drops more empty steps, but on different lanes, which then finish together.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from dstc_model.config.engines import group_of
from dstc_model.schedule.strips import NOBODY
from dstc_model.workloads import Indices

from .exchange import deal
from .patterns import Pattern

WEIGHT_LEVELS = 16
MAX_POOL = 512
"""Fibres are exchanged within pools of neighbours, so that time is linear in their number."""
POOL_WORK = 1 << 33
"""The multiplications that one placement may take before its pools shrink."""
PAIR_WORK = 1024
"""What trying to exchange two fibres costs, in such multiplications."""
STEPS_AT_ONCE = 4096


class Aim(NamedTuple):
    span: int
    """The steps over which the lanes' loads should be even; 0 for an engine without lanes."""
    clustering: int
    """How much non-zeros at the very same k count against that."""

    def __str__(self) -> str:
        return f"balanced {self.span}/{self.clustering}" if self.span else "clustered"


def step_weights(other: Pattern) -> Indices:
    """What a non-zero costs at each k: the other side's non-zeros there, in a few levels."""
    counts = np.zeros(other.shape[1], np.int64)
    np.add.at(counts, other.indices, np.bitwise_count(other.data))
    weights: Indices = -(-counts * WEIGHT_LEVELS // max(counts.max(), 1))
    return weights


def place(
    pattern: Pattern, length: int, weights: Indices, tile: int, lanes: int, aim: Aim
) -> Indices:
    """The fibre for each slot, or NOBODY."""
    strips = _pool_strips(pattern, tile)
    pools = [
        start * tile + _place_pool(pattern[start : start + strips], weights, tile, lanes, aim)
        for start in range(0, pattern.shape[0], strips)
    ]
    fibres = np.concatenate(pools)
    return np.where(fibres < length, fibres, NOBODY)


def _pool_strips(pattern: Pattern, tile: int) -> int:
    count, depth = pattern.shape
    strips = MAX_POOL // tile
    while strips > 1:
        steps = min(depth, pattern.nnz * strips // count)
        if count * min(strips, count) * tile**2 * (steps + PAIR_WORK) <= POOL_WORK:
            break
        strips //= 2
    return strips


def _place_pool(pool: Pattern, weights: Indices, tile: int, lanes: int, aim: Aim) -> Indices:
    same_k, nearby = _likeness(pool, weights, tile, aim.span)
    slots = np.arange(len(same_k))
    strip = slots // tile
    # A strip's cost is the variance of its lanes' loads, less a reward for sharing steps.
    costs = np.array([-2 * nearby - aim.clustering * max(aim.span, 1) * same_k, 2 * lanes * nearby])
    owners = np.array([strip, strip * lanes + group_of(slots % tile, lanes)])
    empty_last = np.argsort(same_k.diagonal() == 0, kind="stable")
    return empty_last[deal(costs.take(empty_last, 1).take(empty_last, 2), owners)]


def _likeness(pool: Pattern, weights: Indices, tile: int, span: int) -> Indices:
    """For each two fibres, the sum of the products of their loads: by step, and by `span` steps.

    The floats here hold whole numbers below 2^53, so their sums are exact in any order.
    """
    pieces = pool.tocoo()
    kept = weights[pieces.col] > 0
    ks, step = np.unique(pieces.col[kept], return_inverse=True)
    bitmaps = np.zeros((pool.shape[0], 1, len(ks)), np.uint64)
    bitmaps[pieces.row[kept], 0, step] = pieces.data[kept]
    fibres, slots = len(bitmaps) * tile, np.arange(tile, dtype=np.uint64)[:, None]
    likeness = np.zeros((2, fibres, fibres))
    for start in range(0, len(ks), STEPS_AT_ONCE):
        some = slice(start, start + STEPS_AT_ONCE)
        present = (bitmaps[..., some] >> slots & 1).reshape(fibres, -1)
        loads = np.multiply(present, weights[ks[some]], dtype=np.float64)
        likeness[0] += loads @ loads.T
        if span:
            loads = ndimage.convolve1d(loads, np.ones(span), mode="constant")
            likeness[1] += loads @ loads.T
    return likeness.astype(np.int64)
