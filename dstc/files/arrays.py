"""Operands and results on disk, in the format that a file's suffix names."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
from scipy import sparse as sp

from dstc.extras import require
from dstc_model.errors import InputError
from dstc_model.workloads import Array, Matrix, dimensions, to_dense, to_sparse

from .matrix_market import read_matrix_market
from .output import StrPath, check_writable, replacing
from .reading import MAX_FILE_BYTES, check_shape, parsing, read_archive, read_numpy
from .safetensors import read_tensor, tensor_name

MAX_DENSIFIED_ELEMENTS = MAX_FILE_BYTES // 8


@dataclass(frozen=True)
class ArrayFile:
    values: Matrix
    made_up: bool
    """Whether the file held only positions, and the values were drawn from a fixed seed."""


def read_array(path: StrPath) -> ArrayFile:
    """A file's values as stored; `dstc_model.operands` makes them fit the hardware."""
    if tensor := tensor_name(path):
        return ArrayFile(read_tensor(*tensor), made_up=False)
    path = Path(path)
    for suffix, (kind, read) in _READERS.items():
        if path.name.lower().endswith(suffix):
            with parsing(path, kind):
                return ArrayFile(read(path), made_up=suffix == ".smtx")
    known = ", ".join([*_READERS, ".safetensors:NAME"])
    raise InputError(f"{path}: unknown kind of file; give one of {known}")


def made_up_values(random: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
    """Whole numbers other than zero, which no operand type rounds to zero or overflows."""
    values = random.integers(-127, 127, shape, np.int8)
    values += values >= 0
    return values


def with_made_up_values(given: Any) -> Any:
    """An array or a sparse matrix with non-zeros in the same places, drawn from a fixed seed."""
    if isinstance(given, np.ndarray):
        return made_up_values(np.random.default_rng(0), given.shape) * (given != 0)
    matrix = given.tocoo(copy=True)
    with np.errstate(all="ignore"):
        matrix.sum_duplicates()
    matrix.data = with_made_up_values(matrix.data)
    return matrix


def check_array_destination(path: StrPath, shape: tuple[int, ...], sparse: bool) -> None:
    """Refuse before a run what `write_array` would refuse after it."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".npy", ".npz", ".mtx"):
        raise InputError(f"{path}: unknown kind of file; end the name in .npy, .npz or .mtx")
    if suffix != ".npy" and len(shape) != 2:
        raise InputError(
            f"{path}: a {suffix} file holds a matrix, and the result is {dimensions(shape)}; "
            "end the name in .npy"
        )
    if suffix == ".npy" and sparse and prod(shape) > MAX_DENSIFIED_ELEMENTS:
        raise InputError(
            f"{path}: the sparse {dimensions(shape)} result is too large to store densely; "
            "end the name in .npz or .mtx"
        )
    check_writable(path)


def write_array(path: StrPath, values: Matrix) -> None:
    """Write NumPy's .npy, SciPy's sparse .npz or Matrix Market's .mtx, all or nothing."""
    check_array_destination(path, values.shape, sp.issparse(values))
    with replacing(path) as scratch, scratch.open("wb") as file:
        match Path(path).suffix.lower():
            case ".npy":
                np.save(file, to_dense(values), allow_pickle=False)
            case ".npz":
                sp.save_npz(file, to_sparse(values))
            case _:
                # A double's digits give every reader the exact value.
                wide = np.float64 if values.dtype.kind == "f" else np.int64
                with np.errstate(invalid="ignore"):
                    scipy.io.mmwrite(file, values.astype(wide), symmetry="general")


def _read_npy(path: Path) -> Matrix:
    with path.open("rb") as file:
        values = read_numpy(path, file, path.stat().st_size)
    if values.dtype.kind == "V" and not values.dtype.names:
        raise InputError(
            f"{path}: holds bytes of no type, as NumPy saves bfloat16 and FP8; "
            "save the array as float32, which holds both exactly"
        )
    return values


def _read_npz(path: Path) -> Matrix:
    arrays = read_archive(path)
    if len(arrays) == 1:
        return arrays.popitem()[1]
    if "format" not in arrays:
        raise InputError(
            f"{path}: holds {len(arrays)} arrays ({', '.join(arrays)[:80]}); give one array or a "
            "SciPy sparse matrix, or pass a layer file to `dstc run`"
        )
    check_shape(path, tuple(arrays["shape"]))
    matrix = sp.load_npz(path)
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)  # SciPy's C++ trusts the indices
    return sp.coo_array(matrix)


def _read_onnx(path: Path) -> Matrix:
    require("onnx", f"{path}: an ONNX tensor")
    import onnx
    from google.protobuf.message import DecodeError

    with parsing(path, "an ONNX tensor", DecodeError):
        tensor = onnx.load_tensor_from_string(path.read_bytes())
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        raise InputError(f"{path}: keeps its values in another file; save them in the tensor")
    return onnx.numpy_helper.to_array(tensor)


def _read_smtx(path: Path) -> Matrix:
    """Three lines: `rows, columns, non-zeros`, then CSR's row offsets and column indices."""
    text = path.read_text(encoding="utf-8-sig").replace(",", " ")
    lines = [np.array(line.split(), np.int64) for line in text.splitlines() if line.strip()]
    if len(lines) not in (2, 3) or len(lines[0]) != 3:
        raise ValueError("expected `rows, columns, non-zeros`, a line of offsets, one of indices")
    rows, columns, count = map(int, lines[0])
    offsets, indices = lines[1], lines[2] if len(lines) == 3 else np.zeros(0, np.int64)
    check_shape(path, (rows, columns))
    if (len(offsets), offsets[-1], len(indices)) != (rows + 1, count, count):
        raise ValueError(
            f"{rows} rows and {count} non-zeros do not match "
            f"{len(offsets)} offsets up to {offsets[-1]} and {len(indices)} indices"
        )
    values = made_up_values(np.random.default_rng(0), count)
    matrix = sp.csr_array((values, indices, offsets), shape=(rows, columns))
    matrix.check_format(full_check=True)
    matrix.sum_duplicates()
    if matrix.nnz != count:
        raise ValueError("a row lists a column twice")
    return sp.coo_array(matrix)


_READERS: dict[str, tuple[str, Callable[[Path], Matrix]]] = {
    ".npy": ("a NumPy array", _read_npy),
    ".npz": ("a SciPy sparse matrix", _read_npz),
    **dict.fromkeys((".mtx", ".mtx.gz", ".mtx.bz2"), ("a Matrix Market file", read_matrix_market)),
    ".smtx": ("a DLMC pattern", _read_smtx),
    ".pb": ("an ONNX tensor", _read_onnx),
}
