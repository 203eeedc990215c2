"""The reference: each output's products in their original order, over the non-zeros alone.

It reads the user's own arrays, and shares no code with any back end.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dstc_model.config.operand_types import DType
from dstc_model.jit import inner, jit
from dstc_model.workloads import Array, Conv, Gemm, Indices, Matrix, Workload, to_dense

ELEMENTS_AT_ONCE = 1 << 22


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


@np.errstate(invalid="ignore")  # widening a signalling NaN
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
    """The sums may `start` from a whole output instead of from the bias."""
    images, filters, height, width = conv.output_shape
    y = np.zeros((images, height, width, conv.groups, filters // conv.groups), dtype.sum)
    if start is not None:
        y[:] = start.transpose(0, 2, 3, 1).reshape(y.shape)
    elif conv.bias is not None:
        y[:] = conv.bias.reshape(y.shape[3:])
    x = conv.x.transpose(0, 2, 3, 1).astype(dtype.sum, order="C")
    by_tap = conv.w.reshape(conv.groups, -1, *conv.w.shape[1:]).transpose(3, 4, 0, 2, 1)
    w = by_tap.astype(dtype.exact, order="C").reshape(*conv.w.shape[2:], -1, y.shape[4])
    geometry = *conv.stride, *conv.padding[:2], *conv.dilation
    products = _convolve(x, w, np.count_nonzero(w, axis=3), y, geometry, dtype.nan)
    return Reference(y.reshape(images, height, width, filters).transpose(0, 3, 1, 2), products)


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
def _convolve(
    x: Array, w: Array, counts: Indices, y: Array, geometry: tuple[int, ...], nan: Any
) -> int:
    """Each pixel is added to the outputs that see it. In raster order, that is ascending k.

    The axes of `w` are kernel row, kernel column, channel and the group's filter. `counts` has the
    non-zeros along the last.
    """
    stride_down, stride_across, top, left, gap_down, gap_across = geometry
    channels, products = np.empty(x.shape[3], np.int64), 0
    group_of = np.arange(x.shape[3]) // (x.shape[3] // y.shape[3])
    for image, row, column in np.ndindex(x.shape[:3]):
        pixel, live = x[image, row, column], 0
        for channel in range(len(pixel)):
            channels[live] = channel
            live += pixel[channel] != 0
        for r in range(w.shape[0] if live else 0):
            down = _seen_by(row + top - r * gap_down, stride_down, y.shape[1])
            for s in range(w.shape[1] if down >= 0 else 0):
                across = _seen_by(column + left - s * gap_across, stride_across, y.shape[2])
                if across >= 0:
                    sums = y[image, down, across]
                    products += _add_tap(
                        sums, pixel, channels[:live], group_of, w[r, s], counts[r, s], nan
                    )
    return products


@inner
def _seen_by(corner: int, stride: int, outputs: int) -> int:
    """The output whose window starts at this place of the padded input, or -1."""
    output = corner if stride == 1 else corner // stride
    return output if output * stride == corner and 0 <= output < outputs else -1


@inner
def _add_tap(
    sums: Array,
    pixel: Array,
    channels: Indices,
    group_of: Indices,
    w: Array,
    counts: Indices,
    nan: Any,
) -> int:
    """The loop over filters has no branch, so that it runs on the processor's vectors."""
    products = 0
    for channel in channels:
        value, group = pixel[channel], group_of[channel]
        for f in range(w.shape[1] if counts[channel] else 0):
            old, weight = sums[group, f], w[channel, f]
            total = sums.dtype.type(old + value * weight)
            total = total if total == total else nan
            sums[group, f] = total if weight != 0 else old
        products += counts[channel]
    return products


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
