"""The fold that a run takes by default, on either top."""

from math import prod

import numpy as np

from dstc_model.config import Config, Top
from dstc_model.config.design import ADD_LATENCY
from dstc_model.config.engines import Lanes, group_of
from dstc_model.schedule.folds import FOLDS, FewColumns, FewRows, Fold
from dstc_model.schedule.plan import Arrangement
from dstc_model.schedule.strips import Strips
from dstc_model.workloads import Gemm, Matrix, Workload

from .lowering.matmul import MOST_FILTERED

TILE_CYCLES = 8
"""About the least that it costs to start a tile and to end it."""


def folded_mapping(workload: Workload, config: Config) -> Arrangement | None:
    """The fold that is quickest when no operand has a zero, if any beats the work as it is."""
    strips = [Strips(length, config.tile) for length in workload.mnk[:2]]
    best, best_gain = None, 1.0
    for name, kind in FOLDS.items():
        plain, *others = (
            kind(workload, strips[0], strips[1], parts) for parts in range(1, config.tile + 1)
        )
        if folds := [fold for fold in others if fold.fits and _is_safe(fold, plain, config)]:
            fold = min(folds, key=lambda each: _cycles(each, config))
            gain = _cycles(plain, config) / _cycles(fold, config)
            if gain > best_gain and _bus_keeps_up(fold, config):
                best, best_gain = Arrangement(fold=name, parts=fold.parts), gain
    return best


def _bus_keeps_up(fold: Fold, config: Config) -> bool:
    """Whether a folded product's operands take no longer to load than the plain one takes to run.

    The narrow side's copies are loaded for every step, even where the wide side has nothing.
    In return, values that meet none of its non-zeros may be passed over.
    """
    if config.top is Top.CORE or not isinstance(fold, FewRows | FewColumns):
        return True
    (a, b), k, width = fold.workload.operands, fold.workload.mnk[2], fold.narrow.length
    is_gemm, tile = isinstance(fold.workload, Gemm), config.tile
    columns = b.T if is_gemm else b.reshape(-1, k)
    narrow, wide = (a, columns) if fold.narrow_rows else (columns, a)
    pieces, values = _filled(wide, tile)
    steps, (lanes, others) = fold.wide.count * k, _lanes(fold, config)
    met = _filled(narrow, tile)[0] / k if is_gemm and width <= MOST_FILTERED else 1
    folded_bits = steps * 2 * tile + met * (steps * width + values) * config.dtype.bits
    plain_bits = pieces * tile + values * config.dtype.bits
    plain_cycles = max(pieces, -(-width // lanes) * values / others, plain_bits / config.bus)
    return bool(folded_bits / config.bus <= plain_cycles)


def _filled(fibres: Matrix, tile: int) -> tuple[int, int]:
    """How many pieces hold anything, and how many non-zeros they hold."""
    if isinstance(fibres, np.ndarray):
        present = fibres != 0
        pieces = np.logical_or.reduceat(present, np.arange(0, len(fibres), tile))
        return int(pieces.sum()), int(present.sum())
    places = fibres.row.astype(np.int64) // tile * fibres.shape[1] + fibres.col
    return len(np.unique(places)), fibres.nnz


def _is_safe(fold: Fold, plain: Fold, config: Config) -> bool:
    """Whether it also loses nothing on operands with zeros, where each step takes one cycle."""
    if config.engine.two_four and fold.narrow_rows:
        return False  # B's columns would be mixed, and obey 2:4 no longer
    return 8 * prod(fold.shares) <= 9 * prod(plain.shares)


def _lanes(fold: Fold, config: Config) -> tuple[int, int]:
    """The array's size on the narrow side, and on the wide one."""
    return (config.rows, config.cols) if fold.narrow_rows else (config.cols, config.rows)


def _cycles(fold: Fold, config: Config) -> int:
    dealt, repeats = fold.shares
    full, rest = divmod(dealt, fold.parts)
    last = _tile_cycles(fold, rest, config) if rest else 0
    return repeats * (full * _tile_cycles(fold, fold.parts, config) + last)


def _tile_cycles(fold: Fold, used: int, config: Config) -> int:
    """Of a tile in which so many parts have work."""
    engine, width = config.engine, fold.narrow.length
    lanes, others = _lanes(fold, config)
    if engine.uncompressed:
        slots = np.arange(width) * fold.parts + np.arange(fold.parts)[:, None]
        turns = sum(len(set(own // lanes)) for own in slots)
    elif not engine.sparse:
        turns = fold.parts * config.tile // lanes
    elif engine.lanes is Lanes.PACKED:
        turns = used * -(-width // lanes)
    else:
        slots = np.arange(width)[:, None] * fold.parts + np.arange(used)
        turns = int(np.bincount(group_of(slots.ravel(), lanes, engine.lanes)).max())
    each_k = max(turns * config.tile // others, used, ADD_LATENCY)
    return int(each_k * fold.workload.mnk[2] + TILE_CYCLES)
