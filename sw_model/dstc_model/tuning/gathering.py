"""Orders of fibres that gather a very sparse operand's non-zeros into few pieces, and so few tiles.

They look at the graph in which a fibre is joined to each k where it has a non-zero.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from dstc_model.jit import jit
from dstc_model.workloads import Array, Indices

from .patterns import Pattern

Graph: TypeAlias = "sparse.csr_array[Any, Any]"
"""Fibres by the k at which any has a non-zero."""

MAX_DENSITY = 0.02
"""In a denser operand most pieces hold something in any order."""
MAX_NONZEROS = 1 << 25
MAX_FIBRES = 1 << 21
"""The placements of two such sides still fit in a schedule file."""
MAX_SHARERS = 512
"""A k that more fibres share is in most strips anyway, and would make growing slow."""


def graph_of(pattern: Pattern, length: int, tile: int) -> "Graph | None":
    """None if gathering is not worth a try."""
    nonzeros = int(np.bitwise_count(pattern.data).sum())
    sparse_enough = 0 < nonzeros <= MAX_DENSITY * length * pattern.shape[1]
    if not (sparse_enough and tile < length <= MAX_FIBRES and nonzeros <= MAX_NONZEROS):
        return None
    pieces = pattern.tocoo()
    ks, k = np.unique(pieces.col, return_inverse=True)
    own = [np.flatnonzero(pieces.data >> np.uint64(slot) & 1) for slot in range(tile)]
    fibres = np.concatenate([pieces.row[each] * tile + slot for slot, each in enumerate(own)])
    where = fibres, k[np.concatenate(own)]
    return sparse.csr_array((np.ones(len(fibres), np.bool_), where), shape=(length, len(ks)))


def banded(graph: Graph, tile: int) -> Indices:
    """Reverse Cuthill-McKee, in which a strip is a thin front."""
    both = sparse.block_array([[None, graph], [graph.T, None]], format="csr")
    order = reverse_cuthill_mckee(both, symmetric_mode=True).astype(np.int64)
    fibres: Indices = order[order < graph.shape[0]]
    return fibres


def grown(graph: Graph, tile: int) -> Indices:
    """Each strip grows from a seed, by the fibre that shares most k with it and adds fewest."""
    by_k = graph.tocsc()
    seeds = banded(graph, tile)
    return _grow(graph.indptr, graph.indices, by_k.indptr, by_k.indices, seeds, tile)


ORDERS: dict[str, Callable[[Graph, int], Indices]] = {"grown": grown, "banded": banded}


@jit
def _grow(
    starts: Array, ks: Array, k_starts: Array, sharers: Array, seeds: Indices, tile: int
) -> Indices:
    count = len(seeds)
    order, placed = np.empty(count, np.int64), np.zeros(count, np.bool_)
    strip_at = np.full(len(k_starts) - 1, -1)  # the last strip with a non-zero at each k
    covered, neighbours = np.zeros(count, np.int64), np.empty(count, np.int64)
    known = next_seed = 0
    for slot in range(count):
        if slot % tile == 0:
            covered[neighbours[:known]] = 0
            known = 0
        best, best_score = -1, 0
        for fibre in neighbours[:known]:
            added = starts[fibre + 1] - starts[fibre] - covered[fibre]
            score = covered[fibre] - added
            if not placed[fibre] and (best < 0 or score > best_score):
                best, best_score = fibre, score
        if best < 0:
            while placed[seeds[next_seed]]:
                next_seed += 1
            best = seeds[next_seed]
        order[slot], placed[best] = best, True
        for k in ks[starts[best] : starts[best + 1]]:
            if strip_at[k] != slot // tile and k_starts[k + 1] - k_starts[k] <= MAX_SHARERS:
                strip_at[k] = slot // tile
                for fibre in sharers[k_starts[k] : k_starts[k + 1]]:
                    if not placed[fibre]:
                        if not covered[fibre]:
                            neighbours[known] = fibre
                            known += 1
                        covered[fibre] += 1
    return order
