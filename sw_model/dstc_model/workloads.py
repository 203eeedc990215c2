"""What a user asks the core to compute: a matrix product or a convolution.

Operands here are already exact in the hardware's types; `operands.py` makes them so.
"""

from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .errors import InputError

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]
Matrix: TypeAlias = "Array | sparse.coo_array[Any, Any]"
"""Dense, or sparse with no duplicate and no +0."""

MAX_DIMENSION = 1 << 26
MAX_DENSE_ELEMENTS = 1 << 31
MAX_MEMORY_BYTES = 1 << 31


@dataclass(frozen=True, eq=False)
class Gemm:
    """D = C + A*B. D is sparse when A and B are, unless C is dense."""

    a: Matrix
    b: Matrix
    c: "Matrix | None" = None

    def __post_init__(self) -> None:
        a, b = dimensions(self.a.shape), dimensions(self.b.shape)
        if self.a.ndim != 2 or self.b.ndim != 2 or 0 in (*self.a.shape, *self.b.shape):
            raise InputError(f"A is {a} and B is {b}; give two matrices that are not empty")
        if self.a.shape[1] != self.b.shape[0]:
            raise InputError(f"A is {a} and B is {b}; give B as many rows as A has columns")
        if self.c is not None and self.c.shape != self.output_shape:
            raise InputError(
                f"C is {dimensions(self.c.shape)} but A*B is {dimensions(self.output_shape)}; "
                "give C the product's shape"
            )
        _check_size(self.mnk, () if self.sparse_output else self.output_shape)

    @property
    def operands(self) -> tuple[Matrix, Matrix]:
        return self.a, self.b

    @property
    def groups(self) -> int:
        return 1

    @property
    def mnk(self) -> tuple[int, int, int]:
        return self.a.shape[0], self.b.shape[1], self.a.shape[1]

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.mnk[:2]

    @property
    def sparse_operands(self) -> bool:
        return all(map(sparse.issparse, self.operands))

    @property
    def sparse_output(self) -> bool:
        return self.sparse_operands and not isinstance(self.c, np.ndarray)


@dataclass(frozen=True, eq=False)
class Conv:
    """Y = bias + X (NCHW) convolved with W (OIHW): one matrix product for each group.

    A product's rows are the output pixels, its columns the group's filters, and its k runs over
    (kernel row, kernel column, channel), channel fastest.
    """

    x: Array
    w: Array
    bias: Array | None = None
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Top, left, bottom, right."""
    dilation: tuple[int, int] = (1, 1)
    groups: int = 1

    def __post_init__(self) -> None:
        shapes = f"X is {dimensions(self.x.shape)} and W is {dimensions(self.w.shape)}"
        if self.x.ndim != 4 or self.w.ndim != 4 or 0 in (*self.x.shape, *self.w.shape):
            raise InputError(f"{shapes}; give X as NCHW and W as OIHW, neither empty")
        for name, values, least in (
            ("stride", self.stride, 1),
            ("padding", self.padding, 0),
            ("dilation", self.dilation, 1),
            ("groups", (self.groups,), 1),
        ):
            for value in values:
                if not least <= value <= MAX_DIMENSION:
                    raise InputError(f"{name} is {value}; give {least} to {MAX_DIMENSION}")
        if self.x.shape[1] != self.w.shape[1] * self.groups or self.w.shape[0] % self.groups:
            raise InputError(
                f"{shapes}, in {self.groups} group(s); give X as many channels as W has times the "
                "groups, and W a multiple of the groups in filters"
            )
        if min(self.output_shape) < 1:
            raise InputError(f"{shapes}, so the kernel overhangs the input; add padding")
        if self.bias is not None and self.bias.shape != self.w.shape[:1]:
            raise InputError(
                f"the bias is {dimensions(self.bias.shape)} and W is {dimensions(self.w.shape)}; "
                "give one value for each filter"
            )
        _check_size(self.mnk, self.output_shape)

    @property
    def operands(self) -> tuple[Array, Array]:
        return self.x, self.w

    @property
    def mnk(self) -> tuple[int, int, int]:
        """The sizes of one group's product."""
        batch, filters, height, width = self.output_shape
        return batch * height * width, filters // self.groups, prod(self.w.shape[1:])

    @property
    def output_shape(self) -> tuple[int, ...]:
        def extent(axis: int) -> int:
            padded = self.x.shape[2 + axis] + self.padding[axis] + self.padding[2 + axis]
            span = (self.w.shape[2 + axis] - 1) * self.dilation[axis] + 1
            return int(padded - span) // self.stride[axis] + 1

        return self.x.shape[0], self.w.shape[0], extent(0), extent(1)

    sparse_operands = sparse_output = False


Workload: TypeAlias = Gemm | Conv


def to_dense(values: Matrix) -> Array:
    if isinstance(values, np.ndarray):
        return values
    dense = np.zeros(values.shape, values.dtype)
    dense[values.coords] = values.data  # toarray() adds, which would turn -0 into +0
    return dense


def to_sparse(values: Matrix) -> "sparse.coo_array[Any, Any]":
    if not isinstance(values, np.ndarray):
        return values
    stored = np.nonzero((values != 0) | np.signbit(values))
    return sparse.coo_array((for_scipy(values[stored]), stored), shape=values.shape)


def for_scipy(values: Array) -> Array:
    """SciPy has no float narrower than float32."""
    narrow = values.dtype.kind in "fV" and values.itemsize < 4  # V is most types of ml_dtypes
    return values.astype(np.float32) if narrow else values


def dimensions(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape)) or "a scalar"


def check_memory(memory_bytes: int) -> None:
    """Refuse a job that would not fit the accelerator's address space."""
    if memory_bytes > MAX_MEMORY_BYTES:
        raise InputError(
            f"the job's memory would pass {MAX_MEMORY_BYTES >> 30} GiB, which is all of the "
            "address space that it may take; split the job, or make its input smaller"
        )


def _check_size(mnk: tuple[int, int, int], dense_output: tuple[int, ...]) -> None:
    if max(mnk) > MAX_DIMENSION:
        raise InputError(
            f"M, N, K are {dimensions(mnk)}, past the limit of {MAX_DIMENSION} each; split the job"
        )
    if prod(dense_output) > MAX_DENSE_ELEMENTS:
        raise InputError(
            f"the dense result would be {dimensions(dense_output)}, past the limit of "
            f"{MAX_DENSE_ELEMENTS} elements; split the job"
        )


def density(values: Matrix) -> float:
    """The share of non-zeros."""
    stored = values if isinstance(values, np.ndarray) else values.data
    return int(np.count_nonzero(stored)) / prod(values.shape)
