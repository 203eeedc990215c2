"""Dealing lines to slots by exchanging pairs, in whole numbers, so that every machine agrees."""

import numba
import numpy as np

from dstc_model.pieces import Indices

MAX_PASSES = 12


@numba.njit(cache=True)
def deal(costs: Indices, owners: Indices) -> Indices:
    """The line for each slot, such that no exchange of two lines lowers the cost.

    At each level, slot s belongs to `owners[level, s]`, and lines a and b cost
    `costs[level, a, b]` if their slots belong to the same. Line s starts in slot s.
    """
    levels, count = owners.shape
    lines = np.arange(count)
    # What each line costs in the company of each owner's present lines.
    beside = np.zeros((levels, owners.max() + 1, count), np.int64)
    for level in range(levels):
        for slot in range(count):
            beside[level, owners[level, slot]] += costs[level, slot]
    for _ in range(MAX_PASSES):
        settled = True
        for slot in range(count):
            a, partner, most = lines[slot], slot, 0
            for other in range(count):
                b, saving = lines[other], 0
                for level in range(levels):
                    here, there = owners[level, slot], owners[level, other]
                    if here != there:
                        saving += beside[level, here, a] - beside[level, there, a]
                        saving += beside[level, there, b] - beside[level, here, b]
                        saving += 2 * costs[level, a, b] - costs[level, a, a] - costs[level, b, b]
                if saving > most:
                    partner, most = other, saving
            if partner != slot:
                b, settled = lines[partner], False
                lines[slot], lines[partner] = b, a
                for level in range(levels):
                    change = costs[level, b] - costs[level, a]
                    beside[level, owners[level, slot]] += change
                    beside[level, owners[level, partner]] -= change
        if settled:
            break
    return lines
