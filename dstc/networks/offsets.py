"""Integer operands that span 256 values, but not those of int8: shifted, then corrected.

With A = A' + p and B = B' + q, where p is constant along a row and q down a column,
A*B = A'*B' + p * (column sums of B) + (row sums of A') * q. The core computes A'*B'.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dstc_model.workloads import Array, Conv, Gemm, Workload

_INT8 = np.iinfo(np.int8)


def shift_into_int8(workload: Workload) -> tuple[Workload, Array | None]:
    """A workload that fits int8, and what its result lacks, if anything had to move."""
    if isinstance(workload, Gemm):
        a, b = np.asarray(workload.a), np.asarray(workload.b)
        p, q = _offset(a, (1,)), _offset(b, (0,))
        if not (p.any() or q.any()):
            return workload, None
        return Gemm(a - p, b - q), p * b.sum(axis=0) + (a - p).sum(axis=1, keepdims=True) * q
    p, q = _offset(workload.x, (0, 1, 2, 3)), _offset(workload.w, (1, 2, 3))
    if not (p.any() or q.any()):
        return workload, None
    shifted = replace(workload, x=workload.x - p, w=workload.w - q)
    batch, _, height, width = shifted.x.shape
    # The padding is not shifted, so at the border only some of a filter's taps meet p.
    inside = _windows(np.ones((1, 1, height, width), np.int64), workload)[0, 0]
    column_sums = np.einsum("yxij,fij->fyx", inside, workload.w.sum(axis=1))
    planes = shifted.x.reshape(batch, workload.groups, -1, height, width).sum(axis=2)
    row_sums = _windows(planes, workload).sum(axis=(4, 5)).repeat(workload.mnk[1], axis=1)
    return shifted, p * column_sums + row_sums * q.reshape(-1, 1, 1)


def _offset(values: Array, axes: tuple[int, ...]) -> Array:
    """Nothing where the values fit as they are, which keeps their zeros."""
    if _INT8.min <= values.min() and values.max() <= _INT8.max:
        return np.zeros((), values.dtype)
    return np.asarray(values.min(axis=axes, keepdims=True) - _INT8.min)


def _windows(planes: Array, conv: Conv) -> Array:
    """A view by image, plane, output row, output column, kernel row and kernel column."""
    top, left, bottom, right = conv.padding
    padded = np.pad(planes, ((0, 0), (0, 0), (top, bottom), (left, right)))
    span = [(conv.w.shape[2 + axis] - 1) * conv.dilation[axis] + 1 for axis in (0, 1)]
    steps = [slice(None, None, step) for step in (1, 1, *conv.stride, *conv.dilation)]
    return sliding_window_view(padded, (1, 1, *span))[:, :, :, :, 0, 0][tuple(steps)]
