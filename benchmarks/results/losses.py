"""Workloads that suit the sparse engines badly, on the cycle model."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

import dstc

from .densities import MNK, operands, random_matrix
from .engines import CONFIGS, TWO_FOUR

NODES, DEGREE = 4096, 4


def losses() -> dict[str, dict[str, dstc.Run]]:
    """Each workload's run on each engine."""
    return {
        name: {engine: run(engine=engine, backend="model") for engine in CONFIGS}
        | {TWO_FOUR: run(engine="inner24", prune="2:4", backend="model")}
        for name, run in _workloads().items()
    }


def _workloads() -> dict[str, Callable[..., dstc.Run]]:
    m, n, k = MNK
    a, b = operands(1, 1)
    random = np.random.default_rng(0)
    graph = sparse.coo_array(random_matrix((NODES, NODES), DEGREE / NODES, 3).astype(np.float32))
    x, w = random_matrix((1, 32, 56, 56), 0.5, 4), random_matrix((32, 1, 3, 3), 1, 5)

    def strided(stride: int) -> Callable[..., dstc.Run]:
        rows, cols = np.arange(m) % stride == 0, np.arange(n) % stride == 0
        return partial(dstc.gemm, a * rows[:, None], b * cols)

    return {
        "every second row of A and column of B": strided(2),
        "every third row of A and column of B": strided(3),
        "half the filters pruned, at random": partial(
            dstc.gemm, a, b * (random.permutation(n) < n // 2)
        ),
        "matrix at 0.25 times dense vector": partial(
            dstc.gemm, random_matrix((k, k), 0.25, 6), b[:, :1]
        ),
        "a row times 32 columns, dense": partial(dstc.gemm, a[:1], b[:, :32]),
        "depthwise 3x3 on 32x56x56 at 0.5": partial(dstc.conv, x, w, padding=1, groups=len(w)),
        f"random graph squared: {NODES} nodes, degree {DEGREE}": partial(dstc.gemm, graph, graph),
    }
