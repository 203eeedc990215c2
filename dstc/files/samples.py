"""Arrays whose first axis counts samples. A .npy file is read and written a stretch at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dstc_model.errors import InputError
from dstc_model.operands import as_array
from dstc_model.workloads import Array, dimensions

from .arrays import read_array
from .inputs import is_path
from .output import StrPath, check_writable, replacing
from .reading import parsing


class SampleArray:
    """`given` is an array or a path. `role` names an array in messages."""

    def __init__(self, given: Any, role: str) -> None:
        self.name = str(given) if is_path(given) else role
        self._held = None if is_path(given) and _is_npy(given) else _whole(given, self.name)
        values = self._values()
        self.shape: tuple[int, ...] = values.shape
        if not (values.ndim and values.size):
            kind = dimensions(values.shape) if values.ndim else "a scalar"
            raise InputError(f"{self.name}: is {kind}; give some {role}, along the first axis")

    def __len__(self) -> int:
        return self.shape[0]

    def rows(self, start: int, stop: int) -> Array:
        return np.array(self._values()[start:stop], order="C")

    def _values(self) -> Array:
        """A file is mapped anew each time, so that what was read does not stay in memory."""
        if self._held is not None:
            return self._held
        with parsing(Path(self.name), "a NumPy array", limit=None):
            return np.lib.format.open_memmap(self.name, "r")


def read_class_labels(given: Any, count: int) -> Array:
    """A class number for each of `count` samples."""
    labels = SampleArray(given, "labels")
    if len(labels) != count:
        raise InputError(
            f"{labels.name}: has {len(labels):,} labels for {count:,} samples; give one for each"
        )
    if max(labels.shape[1:], default=1) > 1:
        raise InputError(
            f"{labels.name}: is {dimensions(labels.shape)}; give one class number for each sample"
        )
    values = labels.rows(0, count).ravel()
    with np.errstate(invalid="ignore"):
        if values.dtype.kind in "biuf" and np.all((values >= 0) & (values.astype(int) == values)):
            return values.astype(int)
    raise InputError(f"{labels.name}: holds other than class numbers; give whole numbers from 0")


@contextmanager
def writing_rows(path: StrPath, count: int) -> Iterator[Callable[[Array], None]]:
    """Gives a function that appends to a .npy file of `count` rows, written whole or not."""
    if not _is_npy(path):
        raise InputError(f"{path}: cannot take the outputs of samples; end the name in .npy")
    check_writable(path)
    headers: list[dict[str, Any]] = []

    def append(rows: Array) -> None:
        # NumPy's files have no name for bfloat16 and its kin, which FP32 holds exactly.
        rows = rows if rows.dtype.isbuiltin == 1 else rows.astype(np.float32)
        header = {
            "descr": rows.dtype.str,
            "fortran_order": False,
            "shape": (count, *rows.shape[1:]),
        }
        if not headers:
            headers.append(header)
            np.lib.format.write_array_header_1_0(file, header)
        if header != headers[0]:
            raise InputError(f"{path}: the samples' outputs differ in shape; leave out -o")
        file.write(rows.tobytes())

    with replacing(path) as scratch, scratch.open("wb") as file:
        yield append


def _is_npy(path: StrPath) -> bool:
    return Path(path).suffix.lower() == ".npy"


def _whole(given: Any, name: str) -> Array:
    if is_path(given):
        if (file := read_array(given)).made_up:
            raise InputError(f"{name}: holds only a pattern; give a file with values")
        given = file.values
    values = as_array(given, name)
    if not isinstance(values, np.ndarray):
        raise InputError(f"{name}: is a sparse matrix; give a dense array")
    return values
