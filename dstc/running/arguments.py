"""Turning the arguments of `gemm` and `conv`, arrays or paths, into a workload."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from dstc.files.arrays import read_array
from dstc_model.config.operand_types import DType
from dstc_model.errors import InputError
from dstc_model.operands import as_operand, as_sums
from dstc_model.workloads import Array, Conv, Gemm, Matrix

PerAxis = int | Sequence[int]


class WorkloadReader:
    """Makes workloads for one operand type, and remembers what a run should say about them."""

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype
        self._files: list[str] = []
        self.notes: tuple[str, ...] = ()

    def gemm(self, a: Any, b: Any, c: Any = None) -> Gemm:
        operands = self._load(a, "A", as_operand), self._load(b, "B", as_operand)
        sums = None if c is None else self._load(c, "C", as_sums)
        with self._naming_files():
            return Gemm(*operands, sums)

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
        tensors = self._tensor(x, "X", as_operand), self._tensor(w, "W", as_operand)
        sums = None if bias is None else self._tensor(bias, "the bias", as_sums)
        with self._naming_files():
            return Conv(*tensors, sums, *geometry)

    def _load(self, given: Any, name: str, convert: Callable[..., Matrix]) -> Matrix:
        if isinstance(given, str | os.PathLike):
            file, name = read_array(given), os.fsdecode(given)
            given = file.values
            self._files.append(name)
            note = f"{name} holds only a pattern; its values were made up"
            if file.made_up and note not in self.notes:
                self.notes += (note,)
        return convert(given, self._dtype, name)

    def _tensor(self, given: Any, name: str, convert: Callable[..., Matrix]) -> Array:
        values = self._load(given, name, convert)
        if not isinstance(values, np.ndarray):
            with self._naming_files():
                raise InputError(f"{name} is a sparse matrix; give a convolution dense arrays")
        return values

    @contextmanager
    def _naming_files(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if not self._files:
                raise
            raise InputError(f"{', '.join(self._files)}: {error}") from None


def _per_axis(given: PerAxis, name: str, length: int) -> Any:
    values = tuple(given) if isinstance(given, Sequence | np.ndarray) else (given,)
    counts = [count for count in (1, 2, 4) if count <= length]
    if len(values) not in counts or not all(isinstance(value, Integral) for value in values):
        raise InputError(f"{name} is {given!r}; give {' or '.join(map(str, counts))} whole numbers")
    return tuple(map(int, values)) * (length // len(values))
