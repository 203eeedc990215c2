"""Turning the arguments of `gemm` and `conv`, arrays or paths, into a workload."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from dstc.files.arrays import read_array, with_made_up_values
from dstc.files.inputs import is_path
from dstc_model.config.operand_types import DType
from dstc_model.errors import InputError
from dstc_model.operands import CONVERSIONS, as_array
from dstc_model.workloads import Conv, Gemm, Matrix

PerAxis = int | Sequence[int]
_SUMS = "c", "bias"


class WorkloadReader:
    """Makes a workload for one operand type, and remembers what a run should say about it.

    With `pattern`, only the places of the non-zeros are taken.
    """

    def __init__(self, dtype: DType, pattern: bool = False) -> None:
        self._dtype, self._pattern = dtype, pattern
        self._names: dict[str, str] = {}
        self._files: list[str] = []
        self._made_up: set[str] = set()
        self.notes: tuple[str, ...] = ()
        self.shape: tuple[int, ...] | None = None
        """Of the result, if a vector among the operands leaves it fewer axes than a matrix."""

    def gemm(self, a: Any, b: Any, c: Any = None) -> Gemm:
        """As in `numpy.matmul`, a vector is a row of A or a column of B."""
        given = self._load(a=a, b=b, c=c)
        a, b = given["a"], given["b"]
        if {a.ndim, b.ndim} in ({1}, {1, 2}):
            self.shape = a.shape[:-1] + b.shape[1:]
            given["a"] = a = a.reshape((1, *a.shape)) if a.ndim == 1 else a
            given["b"] = b = b.reshape((*b.shape, 1)) if b.ndim == 1 else b
            if c is not None and given["c"].shape == self.shape:
                given["c"] = given["c"].reshape((a.shape[0], b.shape[1]))
        with self._naming_files():
            outline = Gemm(**given)
        return replace(outline, **self._exact(given))

    def conv(
        self,
        x: Any,
        w: Any,
        bias: Any = None,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Conv:
        geometry = (
            _per_axis(stride, "stride", 2),
            _per_axis(padding, "padding", 4),
            _per_axis(dilation, "dilation", 2),
            *_per_axis(groups, "groups", 1),
        )
        given = self._load(x=x, w=w, bias=bias)
        with self._naming_files():
            if roles := [_role(key) for key in given if sparse.issparse(given[key])]:
                raise InputError(f"{roles[0]} is a sparse matrix; give a convolution dense arrays")
            outline = Conv(given["x"], given["w"], given.get("bias"), *geometry)
        return replace(outline, **self._exact(given))

    def _load(self, **arguments: Any) -> dict[str, Any]:
        """As they are, so that their sizes can be checked before any copy is made."""
        arrays = {}
        for key, given in arguments.items():
            if given is None and key in _SUMS:
                continue
            name = self._names[key] = os.fsdecode(given) if is_path(given) else _role(key)
            if is_path(given):
                file = read_array(given)
                given = file.values
                self._files.append(name)
                if file.made_up:
                    self._made_up.add(key)
                    self._note(f"{name} holds only a pattern; its values were made up")
            arrays[key] = as_array(given, name)
        return arrays

    def _exact(self, arrays: dict[str, Any]) -> dict[str, Any]:
        return {key: self._converted(key, values) for key, values in arrays.items()}

    def _converted(self, key: str, values: Any) -> Matrix:
        numeric = np.can_cast(values.dtype, np.clongdouble)
        if self._pattern and numeric:
            values = with_made_up_values(values)
            self._made_up.add(key)
            self._note("only the places of the non-zeros were taken; the values were made up")
        if key in self._made_up and key in ("a", "x") and self._dtype.operand.kind == "u":
            values = abs(values)
        try:
            return CONVERSIONS[key](values, self._dtype, self._names[key])
        except InputError as error:
            if not numeric:
                raise
            raise InputError(f"{error}; or run only the structure, with --pattern") from None

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes += (note,)

    @contextmanager
    def _naming_files(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self._files:
                raise
            raise InputError(f"{', '.join(self._files)}: {error}") from None


def _role(key: str) -> str:
    return "the bias" if key == "bias" else key.upper()


def _per_axis(given: PerAxis, name: str, length: int) -> Any:
    values = tuple(given) if isinstance(given, Sequence | np.ndarray) else (given,)
    counts = [count for count in (1, 2, 4) if count <= length]
    if len(values) not in counts or not all(isinstance(value, Integral) for value in values):
        raise InputError(f"{name} is {given!r}; give {' or '.join(map(str, counts))} whole numbers")
    return tuple(map(int, values)) * (length // len(values))
