"""Dealing fibres to slots by exchanging pairs, in whole numbers, so that every machine agrees."""

import numpy as np

from dstc_model.jit import jit
from dstc_model.workloads import Indices

MAX_PASSES = 8


@jit
def deal(costs: Indices, owners: Indices) -> Indices:
    """The fibre for each slot, once no exchange of two lowers the cost, or after MAX_PASSES.

    At each level, slot s belongs to `owners[level, s]`, and fibres a and b cost
    `costs[level, a, b]` if their slots belong to the same. Fibre s starts in slot s.
    """
    levels, count = owners.shape
    slot, owner = np.arange(count), owners.astype(np.uint32)  # of each fibre
    # What each fibre costs beside each owner's fibres, and beside the others of its own.
    beside = np.zeros((levels, owners.max() + 1, count), np.int64)
    at_home, savings = np.empty((levels, count), np.int64), np.empty(count, np.int64)
    for level in range(levels):
        for fibre in range(count):
            beside[level, owner[level, fibre]] += costs[level, fibre]
    stale = True
    for _ in range(MAX_PASSES):
        settled = True
        for a in range(count):
            savings[:] = 0
            for level in range(levels):
                cost, near, home, of = costs[level], beside[level], at_home[level], owner[level]
                if stale:
                    for b in range(count):
                        home[b] = near[of[b], b] - cost[b, b]
                a_near, near_a = near[:, a].copy(), near[of[a]]
                for b in range(count):
                    after = a_near[of[b]] + near_a[b] - 2 * cost[a, b]
                    savings[b] += (of[a] != of[b]) * (home[a] + home[b] - after)
            b = int(savings.argmax())
            stale = savings[b] > 0
            if stale:
                slot[a], slot[b], settled = slot[b], slot[a], False
                for level in range(levels):
                    change, of = costs[level, b] - costs[level, a], owner[level]
                    beside[level, of[a]] += change
                    beside[level, of[b]] -= change
                    of[a], of[b] = of[b], of[a]
        if settled:
            break
    return np.argsort(slot)
