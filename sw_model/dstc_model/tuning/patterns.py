"""Where a workload's non-zeros are, in memory that follows its non-empty pieces."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from dstc_model.config import Config
from dstc_model.encoding.pieces import MatrixOperand, Operand
from dstc_model.encoding.worklist import WorkList
from dstc_model.schedule.plan import Plan
from dstc_model.workloads import Workload

Pattern: TypeAlias = "sparse.csr_array[Any, Any]"
"""The bitmap of each strip at each k, with fibres in order. Groups follow each other along k."""

ELEMENTS_AT_ONCE = 1 << 24


def patterns(workload: Workload, config: Config) -> tuple[Pattern, Pattern]:
    """Of A's rows and of B's columns."""
    depth = workload.mnk[2]
    sides = zip(*WorkList(workload, Plan(workload, config)).operands, strict=True)
    a, b = (
        sparse.hstack([sparse.vstack(list(_parts(group, depth))) for group in side], "csr")
        for side in sides
    )
    return _without_empty_steps(a, b) if workload.sparse_operands else (a, b)


def _without_empty_steps(*sides: Pattern) -> tuple[Pattern, Pattern]:
    """So that no array is as long as K."""
    ks = np.union1d(*(side.indices for side in sides))
    a, b = (
        sparse.csr_array(
            (side.data, np.searchsorted(ks, side.indices), side.indptr),
            shape=(side.shape[0], max(len(ks), 1)),
        )
        for side in sides
    )
    return a, b


def _parts(operand: Operand, depth: int) -> Iterator[Pattern]:
    count, tile = operand.strips.count, operand.strips.tile
    encoded = isinstance(operand, MatrixOperand)
    step = count if encoded else max(1, ELEMENTS_AT_ONCE // (tile * depth))
    for start in range(0, count, step):
        pieces = operand.pieces(np.arange(start, min(start + step, count)))
        layout = pieces.bitmap, pieces.k, np.append(pieces.first, len(pieces.k))
        yield sparse.csr_array(layout, shape=(len(pieces.first), depth))
