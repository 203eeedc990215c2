"""The golden model: the loops that isl finds for a checked schedule, run on plain arrays."""

import textwrap
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from dstc_model.errors import InputError
from dstc_model.polyhedral import CheckedSchedule, emit
from dstc_model.schedule.plan import Plan
from dstc_model.schedule.strips import NOBODY
from dstc_model.workloads import Gemm, Matrix, Workload, to_dense, to_sparse

MAX_ITERATIONS = 1 << 36
MAX_ELEMENTS = 1 << 28


@np.errstate(invalid="ignore")  # widening a signalling NaN
def evaluate(workload: Workload, plan: Plan) -> Matrix:
    """The output, with every iteration visited in the plan's order."""
    m, n, k = plan.mnk
    if plan.groups * m * n * k > MAX_ITERATIONS or max(m * n, m * k, k * n) > MAX_ELEMENTS:
        raise InputError(
            f"the golden model visits every iteration, and takes {MAX_ITERATIONS:,} of them on "
            f"matrices of {MAX_ELEMENTS:,} elements; use the model or the rtl backend"
        )
    dtype = plan.config.dtype
    rows, columns = (
        each.fibres(np.arange(each.count)).ravel() for each in (plan.rows, plan.columns)
    )
    operands = [to_dense(each).astype(dtype.sum, order="C") for each in workload.operands]
    sums = np.zeros(workload.output_shape, dtype.sum)
    data = *operands, sums, rows, columns, dtype.exact.type(1), dtype.nan
    if isinstance(workload, Gemm):
        if workload.c is not None:
            sums[:] = to_dense(workload.c)
        run_loops(plan, _product, data)
        return to_sparse(sums) if workload.sparse_output else sums
    if workload.bias is not None:
        sums[:] = workload.bias[:, None, None]
    geometry = *workload.stride, *workload.padding[:2], *workload.dilation
    run_loops(plan, _convolution, (*data, n, geometry))
    return sums


def run_loops(plan: Plan, statement: Any, data: Any) -> None:
    """Call `statement(data, *indices)`, a Numba function, for each iteration in its turn."""
    slots = {
        size: strips.length if strips.placement is None else len(strips.placement)
        for size, strips in (("M", plan.rows), ("N", plan.columns))
    }
    _compiled(plan.schedule, statement, tuple(plan.sizes))(data, **plan.sizes | slots)


@lru_cache
def _compiled(
    schedule: CheckedSchedule, statement: Any, sizes: tuple[str, ...]
) -> Callable[..., None]:
    # The text is isl's, made of integers and the nest's own names. None of it is the user's.
    source = f"def loops(data, {', '.join(sizes)}):\n{textwrap.indent(emit(schedule), '    ')}"
    names: dict[str, Any] = {"statement": statement}
    exec(source, names)
    loops: Callable[..., None] = numba.njit(names["loops"])
    return loops


@numba.njit
def _product(data: Any, i: int, j: int, k: int) -> None:
    a, b, d, rows, columns, one, nan = data
    i, j = rows[i], columns[j]
    if i != NOBODY and j != NOBODY and a[i, k] != 0 and b[k, j] != 0:
        total = d[i, j] + one * a[i, k] * b[k, j]  # `one` widens the product, so that it is exact
        d[i, j] = total if total == total else nan


@numba.njit
def _convolution(data: Any, g: int, i: int, j: int, r: int, s: int, c: int) -> None:
    x, w, y, pixels, filters, one, nan, group_filters, geometry = data
    stride_down, stride_across, top, left, dilation_down, dilation_across = geometry
    if pixels[i] != NOBODY and filters[j] != NOBODY:
        image, pixel = divmod(pixels[i], y.shape[2] * y.shape[3])
        down, across = divmod(pixel, y.shape[3])
        row = down * stride_down + r * dilation_down - top
        column = across * stride_across + s * dilation_across - left
        if 0 <= row < x.shape[2] and 0 <= column < x.shape[3]:
            f = g * group_filters + filters[j]
            value, weight = x[image, g * w.shape[1] + c, row, column], w[f, c, r, s]
            if value != 0 and weight != 0:
                total = y[image, f, down, across] + one * value * weight
                y[image, f, down, across] = total if total == total else nan
