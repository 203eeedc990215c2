"""The fold that a run takes by default, on either top. It follows from shapes and design alone."""

from math import prod

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY
from dstc_model.config.engines import Lanes, group_of
from dstc_model.golden.folds import FOLDS, Fold
from dstc_model.golden.plan import Arrangement
from dstc_model.golden.strips import Strips
from dstc_model.workloads import Workload

TILE_CYCLES = 8
"""About the least that it costs to start a tile and to end it."""


def folded_mapping(workload: Workload, config: Config) -> Arrangement | None:
    """The fold that is quickest when no operand has a zero, if any beats the work as it is."""
    strips = [Strips(length, config.tile) for length in workload.mnk[:2]]
    best, best_gain = None, 1.0
    for name, kind in FOLDS.items():
        plain = kind(workload, strips[0], strips[1], 1)
        for parts in range(config.tile // plain.narrow.length, 1, -1):
            fold = kind(workload, strips[0], strips[1], parts)
            if fold.fits and _is_safe(fold, plain, config):
                gain = _cycles(plain, config) / _cycles(fold, config)
                if gain > best_gain or (gain == best_gain and best and best.fold == name):
                    best, best_gain = Arrangement(fold=name, parts=parts), gain
    return best


def _is_safe(fold: Fold, plain: Fold, config: Config) -> bool:
    """Whether it also loses nothing on operands with zeros, where each step takes one cycle."""
    if config.engine.two_four and fold.narrow_rows:
        return False  # B's columns would be mixed, and obey 2:4 no longer
    return 8 * prod(fold.shares) <= 9 * prod(plain.shares)


def _cycles(fold: Fold, config: Config) -> int:
    dealt, repeats = fold.shares
    full, rest = divmod(dealt, fold.parts)
    last = _tile_cycles(fold, rest, config) if rest else 0
    return repeats * (full * _tile_cycles(fold, fold.parts, config) + last)


def _tile_cycles(fold: Fold, used: int, config: Config) -> int:
    """Of a tile in which so many parts have work."""
    engine, width = config.engine, fold.narrow.length
    lanes, others = (config.rows, config.cols) if fold.narrow_rows else (config.cols, config.rows)
    if not engine.sparse:
        turns = fold.parts * config.tile // lanes
    elif engine.lanes is Lanes.PACKED:
        turns = used * -(-width // lanes)
    else:
        slots = np.arange(width)[:, None] * fold.parts + np.arange(used)
        turns = int(np.bincount(group_of(slots.ravel(), lanes, engine.lanes)).max())
    each_k = max(turns * config.tile // others, used, ADD_LATENCY)
    return int(each_k * fold.workload.mnk[2] + TILE_CYCLES)
