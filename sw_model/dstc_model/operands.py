"""Users' numbers, made exact in the hardware's types or refused."""

import sys
import warnings
from typing import Any

import ml_dtypes
import numpy as np
from scipy import sparse

from .config.operand_types import DType
from .errors import DstcWarning, InputError
from .workloads import Array, Matrix, for_scipy


def as_operand(values: Any, dtype: DType, name: str) -> Matrix:
    """A or X in its type. `name` is the file or argument, for messages."""
    return _as_factor(values, dtype.operand, name)


def as_weights(values: Any, dtype: DType, name: str) -> Matrix:
    """B or W in its type."""
    return _as_factor(values, dtype.weight, name)


def as_sums(values: Any, dtype: DType, name: str) -> Matrix:
    """C or a bias in the type of the sums. Values already of that type keep every bit."""
    values = as_array(values, name)
    if not sparse.issparse(values):
        return _convert(values, dtype.sum, name)
    matrix = _summed(values, name)
    data = _convert(matrix.data, dtype.sum, name, matrix.coords)
    return _select(matrix, data, data.view(np.uint32) != 0)  # -0 is not the absent +0


CONVERSIONS = {
    **dict.fromkeys(("a", "x"), as_operand),
    **dict.fromkeys(("b", "w"), as_weights),
    **dict.fromkeys(("c", "bias"), as_sums),
}
"""For each array of a workload."""


def as_array(values: Any, name: str) -> Any:
    """Whatever holds numbers, as a NumPy array or a SciPy sparse matrix, with none changed."""
    values = from_torch(values, name)
    if sparse.issparse(values):
        return values
    if np.ma.is_masked(values):
        raise InputError(f"{name}: has masked values; fill them first, as with .filled(0)")
    try:
        return np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name}: is not an array ({error}); give an array of numbers") from None


def from_torch(values: Any, name: str) -> Any:
    """A tensor of PyTorch as an array or a sparse matrix of the same values; all else as it is."""
    torch = sys.modules.get("torch")  # whoever has a tensor has imported it
    if torch is None or not isinstance(values, torch.Tensor):
        return values
    if values.is_quantized:
        raise InputError(f"{name}: is a quantised tensor; give its .int_repr() or .dequantize()")
    try:
        tensor = values.detach()
        if tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.float16:
            tensor = tensor.float()  # which is exact, and NumPy lacks bfloat16 and FP8
        if tensor.layout == torch.strided:
            return tensor.numpy(force=True)
        tensor = tensor.to_sparse_coo().coalesce()
        if tensor.dense_dim() or tensor.ndim > 2:
            return tensor.to_dense().numpy(force=True)
        data, coords = tensor.values().numpy(force=True), tensor.indices().numpy(force=True)
        return sparse.coo_array((for_scipy(data), tuple(coords)), shape=tuple(tensor.shape))
    except (TypeError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name}: has no values to read ({cause}); give a CPU tensor") from None


def _as_factor(values: Any, target: np.dtype[Any], name: str) -> Matrix:
    values = as_array(values, name)
    if not sparse.issparse(values):
        return _convert(values, target, name)
    matrix = _summed(values, name)
    data = for_scipy(_convert(matrix.data, target, name, matrix.coords))
    return _select(matrix, data, data != 0)


def _summed(values: Any, name: str) -> "sparse.coo_array[Any, Any]":
    """A copy in row-major order without duplicates."""
    _check_real(values.dtype, name)
    matrix: sparse.coo_array[Any, Any] = sparse.coo_array(values, copy=True)
    if matrix.dtype.kind in "iu" and matrix.dtype.itemsize < 8:
        matrix.data = matrix.data.astype(np.int64)  # or duplicates would wrap round
    with np.errstate(all="ignore"):
        matrix.sum_duplicates()
    return matrix


def _check_real(given: np.dtype[Any], name: str) -> None:
    # Long doubles are out too: NumPy rounds them twice on the way to FP16.
    if not np.can_cast(given, np.float64):
        kind = "text" if given.kind in "SUT" else f"{given.name} values"
        raise InputError(f"{name}: holds {kind}; give real numbers of at most 64 bits")


def _select(
    matrix: "sparse.coo_array[Any, Any]", data: Array, kept: Array
) -> "sparse.coo_array[Any, Any]":
    coords = tuple(axis[kept] for axis in matrix.coords)
    return sparse.coo_array((data[kept], coords), shape=matrix.shape)


def _convert(
    values: Array, target: np.dtype[Any], name: str, coords: tuple[Array, ...] | None = None
) -> Array:
    """Round once. `coords` gives the position of each value of a sparse matrix."""
    if values.dtype == target:
        return np.asarray(values, order="C")
    _check_real(values.dtype, name)
    if _of_ml_dtypes(values.dtype):
        values = values.astype(np.float32)  # exactly; not all of them cast to each other

    def describe(chosen: Array, verb: str) -> str:
        first = int(chosen.argmax())
        index = np.unravel_index(first, chosen.shape)
        position = index if coords is None else [axis[first] for axis in coords]
        return (
            f"{name}: {np.count_nonzero(chosen):,} value(s) {verb} {target}, "
            f"the first being {values[index]!s} at {[int(each) for each in position]}"
        )

    with np.errstate(all="ignore"):
        if target.kind in "iu":
            converted = values.astype(target, order="C")
            if (changed := converted != values).any():
                span = f"whole numbers from {np.iinfo(target).min} to {np.iinfo(target).max}"
                raise InputError(
                    f"{describe(changed, 'do not fit')}; "
                    f"quantise first (scale and round to {span}), or use fp16"
                )
            return converted
        converted = (_to_odd(values) if _of_ml_dtypes(target) else values).astype(target, order="C")
        # A type without infinities turns them, and whatever overflows, into NaN.
        overflows = np.where(np.isinf(values), np.isnan(converted), ~np.isfinite(converted))
        if (overflows := overflows & ~np.isnan(values)).any():
            raise InputError(
                f"{describe(overflows, 'overflow')}; "
                f"scale them to at most {float(ml_dtypes.finfo(target).max):g} in magnitude"
            )
        if (lost := (converted == 0) & (values != 0)).any():
            message = f"{describe(lost, 'round to zero in')}; scale them up to keep them"
            warnings.warn(message, DstcWarning, stacklevel=3)
    return converted


def _of_ml_dtypes(kind: np.dtype[Any]) -> bool:
    return kind.type.__module__ == ml_dtypes.__name__


def _to_odd(values: Array) -> Array:
    """As float32, cut short and with the last bit set if inexact, so that it rounds as `values`.

    The casts of ml_dtypes may go through the nearest float32, which would round twice.
    """
    single = values.astype(np.float32)
    if not np.can_cast(values.dtype, np.float32):
        exact = values if values.dtype.kind == "f" else values.astype(np.longdouble)
        too_large, too_small = abs(single) > abs(exact), abs(single) < abs(exact)
        bits = single.view(np.uint32)
        bits[...] = bits - too_large | (too_large | too_small)
    return single
