"""Placing a layer's filters before any of its activations are known."""

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding.worklist import WorkList
from dstc_model.schedule.plan import Arrangement, Plan
from dstc_model.timing.core.cycles import count
from dstc_model.workloads import Array, Gemm, Indices

from .search import search

STAND_IN_STRIPS, STAND_IN_DENSITY = 2, 0.5


def place_filters(w: Array, config: Config) -> Indices | None:
    """The filter of OIHW weights for each slot, or NOBODY; None if they do best in order.

    The candidates come from the weights alone. Made-up activations, the same each time, choose
    among them. The filters are taken to be the tile's rows, as in a chain.
    """
    by_k = w.transpose(2, 3, 1, 0).reshape(-1, len(w))
    chances = np.random.default_rng(0).random((STAND_IN_STRIPS * config.tile, len(by_k)))
    gemm = Gemm((chances < STAND_IN_DENSITY).astype(config.dtype.operand), by_k)

    def cycles(plan: Plan) -> int:
        return count(WorkList(gemm, plan)).cycles

    best, *_ = search(gemm, config, Arrangement(swap=True), cycles, weights_only=True)
    return best.mapping.columns
