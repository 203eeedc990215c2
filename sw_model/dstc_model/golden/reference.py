"""The reference: each output's products in their original order, over the non-zeros alone.

It reads the user's own arrays, and shares no code with any back end.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from scipy import sparse

from dstc_model.config.operand_types import INT8, DType
from dstc_model.jit import inner, jit
from dstc_model.workloads import Array, Conv, Gemm, Indices, Matrix, Workload, to_dense

ELEMENTS_AT_ONCE = 1 << 22
PIXELS_AT_ONCE = 1024
"""So many of every channel stay in the processor's cache."""


class Reference(NamedTuple):
    output: Matrix
    products: int

    def difference(self, output: Matrix) -> str | None:
        """In words, where an output's bits are not these."""
        if (output.shape, output.dtype) != (self.output.shape, self.output.dtype):
            return f"its shape and type, which are {output.shape} and {output.dtype}"
        got, wanted = _bits(output), _bits(self.output)
        if not isinstance(output, np.ndarray):
            got, wanted = got.tocsr(), wanted.tocsr()
        wrong = (got != wanted).nonzero()
        if not len(wrong[0]):
            return None
        first = tuple(int(axis[0]) for axis in wrong)
        return (
            f"{len(wrong[0]):,} sum(s), first at {list(first)}: "
            f"0x{got[first]:08X} instead of 0x{wanted[first]:08X}"
        )


class _Entries(NamedTuple):
    """Non-zeros, row by row and in ascending column."""

    row: Indices
    column: Indices
    value: Array


@np.errstate(all="ignore")  # as when a signalling NaN is widened
def reference(workload: Workload, dtype: DType) -> Reference:
    if isinstance(workload, Conv):
        return convolution(workload, dtype)
    return (_sparse_product if workload.sparse_output else _dense_product)(workload, dtype)


def _dense_product(gemm: Gemm, dtype: DType) -> Reference:
    d, products = np.zeros(gemm.output_shape, dtype.sum), 0
    if gemm.c is not None:
        d[:] = to_dense(gemm.c)
    parts = 1 + (gemm.a.size + gemm.b.size) // ELEMENTS_AT_ONCE
    for start, stop in pairwise(part * gemm.mnk[2] // parts for part in range(parts + 1)):
        a = _entries(_rows(gemm.a.T, start, stop).T, dtype.exact)
        b = _entries(_rows(gemm.b, start, stop), dtype.exact)
        products += _multiply(
            a, b, np.searchsorted(b.row, np.arange(stop - start + 1)), d, dtype.nan
        )
    return Reference(d, products)


def _sparse_product(gemm: Gemm, dtype: DType) -> Reference:
    """Only the rows, columns and k that hold something are numbered."""
    a, b = (_entries(each, dtype.exact) for each in gemm.operands)
    given = sparse.coo_array(gemm.output_shape, dtype=dtype.sum) if gemm.c is None else gemm.c
    c = _entries(_bits(given), np.dtype(np.uint32))  # as bits, since -0 is an entry here
    rows, (a_row, c_row) = _renumbered(a.row, c.row)
    columns, (b_column, c_column) = _renumbered(b.column, c.column)
    ks, (a_k, b_k) = _renumbered(a.column, b.row)
    m, n, k = len(rows), len(columns), len(ks)

    def pattern(row: Indices, column: Indices, height: int, width: int) -> Any:
        return sparse.csr_array((np.ones(len(row), np.bool_), (row, column)), (height, width))

    reached = pattern(a_row, a_k, m, k) @ pattern(b_k, b_column, k, n) + pattern(
        c_row, c_column, m, n
    )
    d = _entries(reached, dtype.sum)
    d.value[:] = 0
    d.value[np.searchsorted(d.row * n + d.column, c_row * n + c_column)] = c.value.view(dtype.sum)
    a, b = _Entries(a_row, a_k, a.value), _Entries(b_k, b_column, b.value)
    b_starts, sums = np.searchsorted(b_k, np.arange(k + 1)), np.zeros(n, dtype.sum)
    products = _multiply_sparse(a, b, b_starts, d, sums, dtype.nan)
    where = rows[d.row], columns[d.column]
    return Reference(sparse.coo_array((d.value, where), gemm.output_shape), products)


def convolution(conv: Conv, dtype: DType, start: Array | None = None) -> Reference:
    """A matrix product for each tap. The sums may `start` from a whole output, and not the bias."""
    y, products = images_last(conv.output_shape, dtype.sum), 0
    if start is not None:
        y[:] = start
    elif conv.bias is not None:
        y[:] = conv.bias[:, None, None]
    x = images_last(conv.x.shape, dtype.sum)
    x[:] = conv.x
    seen = images_last((*x.shape[:2], *y.shape[2:]), dtype.sum)
    sums, pixels = (each.transpose(1, 2, 3, 0).reshape(each.shape[1], -1) for each in (y, seen))
    by_tap = conv.w.transpose(2, 3, 0, 1).astype(_product_type(dtype), order="C")
    for tap in np.argwhere(by_tap.any(axis=(2, 3))).tolist():
        outputs, inputs = tap_slices(tap, conv.stride, conv.padding, conv.dilation, x, y)
        seen[:] = 0
        seen[outputs] = x[inputs]
        products += _add_tap(by_tap[*tap], pixels, sums)
    if dtype.floating and (nans := np.isnan(y)).any():  # one that no product reached keeps its bits
        reached = convolution(replace(conv, x=conv.x != 0, w=conv.w != 0, bias=None), INT8).output
        y[nans & (reached != 0)] = dtype.nan
    return Reference(y, products)


def images_last(shape: tuple[int, ...], kind: np.dtype[Any]) -> Array:
    """Zeros in NCHW, but with the images next to each other in memory, which makes loops long."""
    return np.zeros((*shape[1:], shape[0]), kind).transpose(3, 0, 1, 2)


def tap_slices(
    tap: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    x: Array,
    y: Array,
) -> tuple[Any, Any]:
    """The outputs for which a tap of the kernel sees no padding, and the pixels that it sees."""
    outputs, inputs = [], []
    for axis, step in enumerate(stride):
        offset = tap[axis] * dilation[axis] - padding[axis]
        first = max(0, -(offset // step))
        end = max(first, min(y.shape[2 + axis], -((offset - x.shape[2 + axis]) // step)))
        outputs.append(slice(first, end))
        inputs.append(slice(first * step + offset, end * step + offset, step))
    return (..., *outputs), (..., *inputs)


def _product_type(dtype: DType) -> np.dtype[Any]:
    """The sums' own type is faster. It holds all products exactly, but those of bfloat16.

    In real numbers, which are FP32 throughout, a product may round.
    """
    if not dtype.floating or dtype.operand == dtype.sum:
        return dtype.sum
    in_range = 2 * ml_dtypes.finfo(dtype.operand).maxexp < np.finfo(dtype.sum).maxexp
    return dtype.sum if in_range else dtype.exact


@jit
def _add(sums: Array, value: Any, b: _Entries, first: int, end: int, nan: Any) -> int:
    """Add `value` times one row of B. The products are exact, so each total is rounded once."""
    for entry in range(first, end):
        total = sums[b.column[entry]] + value * b.value[entry]
        sums[b.column[entry]] = total if total == total else nan
    return end - first


@jit
def _multiply(a: _Entries, b: _Entries, b_starts: Indices, d: Array, nan: Any) -> int:
    products = 0
    for entry, k in enumerate(a.column):
        products += _add(d[a.row[entry]], a.value[entry], b, b_starts[k], b_starts[k + 1], nan)
    return products


@jit
def _multiply_sparse(
    a: _Entries, b: _Entries, b_starts: Indices, d: _Entries, sums: Array, nan: Any
) -> int:
    products = 0
    for row in np.unique(a.row):
        own = slice(np.searchsorted(d.row, row), np.searchsorted(d.row, row + 1))
        sums[d.column[own]] = d.value[own]
        for entry in range(np.searchsorted(a.row, row), np.searchsorted(a.row, row + 1)):
            k = a.column[entry]
            products += _add(sums, a.value[entry], b, b_starts[k], b_starts[k + 1], nan)
        d.value[own] = sums[d.column[own]]
    return products


@jit
def _add_tap(w: Array, pixels: Array, sums: Array) -> int:
    """`w` is filters by channels. `pixels` has a row for each channel, `sums` for each filter."""
    (filters, channels), products = w.shape, 0
    group_filters = filters * channels // len(pixels)
    counts, live = np.zeros(len(pixels), np.int64), np.zeros(channels, np.int64)
    for first in range(0, pixels.shape[1], PIXELS_AT_ONCE):
        some = slice(first, first + PIXELS_AT_ONCE)
        for channel in range(len(pixels)):
            counts[channel] = _non_zeros(pixels[channel, some])
        for f in range(filters):
            start, found = f // group_filters * channels, 0
            for c in range(channels):
                count = counts[start + c] * (w[f, c] != 0)
                live[found] = c
                found, products = found + (count > 0), products + count
            _add_rows(sums[f, some], w[f], pixels[start:], live[:found], some)
    return products


@inner
def _add_rows(sums: Array, w: Array, pixels: Array, live: Indices, some: slice) -> None:
    """Add each live channel times its weight, in order. Four at a time save loads and stores."""
    rest = len(live) % 4
    for n in range(0, len(live) - rest, 4):
        c0, c1, c2, c3 = live[n], live[n + 1], live[n + 2], live[n + 3]
        w0, w1, w2, w3 = w[c0], w[c1], w[c2], w[c3]
        x0, x1, x2, x3 = pixels[c0, some], pixels[c1, some], pixels[c2, some], pixels[c3, some]
        for p in range(len(sums)):
            total = _plus(_plus(sums[p], w0, x0[p]), w1, x1[p])
            sums[p] = _plus(_plus(total, w2, x2[p]), w3, x3[p])
    for channel in live[len(live) - rest :]:
        weight, x = w[channel], pixels[channel, some]
        for p in range(len(sums)):
            sums[p] = _plus(sums[p], weight, x[p])


@inner
def _plus(old: Any, weight: Any, value: Any) -> Any:
    """It only selects, and never branches, so that its loops run on the processor's vectors."""
    total = type(old)(old + weight * value)
    return total if value != 0 else old


@inner
def _non_zeros(values: Array) -> int:
    count = 0
    for n in range(len(values)):
        count += values[n] != 0
    return count


def _rows(matrix: Any, start: int, stop: int) -> Any:
    return (matrix if isinstance(matrix, np.ndarray) else matrix.tocsr())[start:stop]


def _entries(matrix: Any, kind: np.dtype[Any]) -> _Entries:
    if isinstance(matrix, np.ndarray):
        row, column = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
        return _Entries(row, column, matrix[row, column].astype(kind))
    matrix = matrix.tocoo()
    order = np.lexsort((matrix.col, matrix.row))
    order = order[matrix.data[order] != 0]
    row, column = (axis[order].astype(np.int64) for axis in matrix.coords)
    return _Entries(row, column, matrix.data[order].astype(kind))


def _renumbered(one: Indices, other: Indices) -> tuple[Indices, list[Indices]]:
    used, numbers = np.unique(np.concatenate((one, other)), return_inverse=True)
    return used, np.split(numbers, [len(one)])


def _bits(sums: Any) -> Any:
    if isinstance(sums, np.ndarray):
        return sums.view(np.uint32)
    return sparse.coo_array((sums.data.view(np.uint32), sums.coords), sums.shape)
