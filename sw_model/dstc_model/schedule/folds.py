"""Folding: work with few rows or few columns, rewritten so that it reaches every lane.

The wide side is dealt to P *parts*, which share a tile and take turns at each k. In the folded
workload, part p has k * P + p for k, and fibre f * P + p for the narrow side's fibre f. All else is
zeros, which make no products, so every sum gets the same products in the same order.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import gcd
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from dstc_model.workloads import (
    MAX_DIMENSION,
    Array,
    Conv,
    Gemm,
    Indices,
    Matrix,
    Workload,
    to_dense,
    to_sparse,
)

from .strips import NOBODY, Strips


@dataclass(frozen=True, eq=False)
class Fold(ABC):
    """One way to fold a workload whose fibres lie in these strips. One part leaves it as it is."""

    workload: Any
    rows: Strips
    columns: Strips
    parts: int

    narrow_rows: ClassVar = False
    """Whether the narrow side is D's rows, and not its columns."""

    @property
    def narrow(self) -> Strips:
        return self.rows if self.narrow_rows else self.columns

    @property
    def wide(self) -> Strips:
        return self.columns if self.narrow_rows else self.rows

    @property
    def fits(self) -> bool:
        """Whether the workload can be folded so. Nothing else here has a meaning if not."""
        return (
            self.narrow.placement is None
            and 1 <= self.parts <= self.narrow.tile // self.narrow.length
            and self.parts * self.workload.mnk[2] <= MAX_DIMENSION
            and self._suits()
        )

    @property
    def kept_rows(self) -> Indices | None:
        """The placement that the folded workload's rows still need."""
        return None

    @property
    @abstractmethod
    def shares(self) -> tuple[int, int]:
        """How many strips or groups are dealt to the parts, and how many times over."""

    @abstractmethod
    def times(self, k: str) -> str:
        """The order of the folded steps as a schedule of the user's nest, whose k this is."""

    @abstractmethod
    def folded(self) -> Workload: ...

    @abstractmethod
    def restored(self, output: Matrix) -> Matrix:
        """The user's output, from the folded workload's."""

    @abstractmethod
    def _suits(self) -> bool: ...


class _Product(Fold):
    """The wide side's strips are dealt in turn, and each part meets a copy of the narrow side."""

    @property
    def shares(self) -> tuple[int, int]:
        return self.wide.count, 1

    def times(self, k: str) -> str:
        strip = f"{'j' if self.narrow_rows else 'i'}//{self.wide.tile}"
        return f"{strip}//{self.parts}, {k}, {strip}%{self.parts}"

    def _copies(self, narrow: Matrix) -> Matrix:
        """The Kronecker product with an identity, which is sparse however full `narrow` is."""
        entries, part = to_sparse(narrow), np.arange(self.parts)
        where = tuple((axis[:, None] * self.parts + part).ravel() for axis in entries.coords)
        shape = narrow.shape[0] * self.parts, narrow.shape[1] * self.parts
        return sparse.coo_array((entries.data.repeat(self.parts), where), shape)

    def _dealt(self, matrix: Matrix) -> Matrix:
        """A matrix whose columns are the wide side's fibres."""
        fibres = self._fibres()
        shape = matrix.shape[0] * self.parts, fibres.shape[1]
        if isinstance(matrix, np.ndarray):
            dealt = matrix.take(fibres, axis=1)
            dealt[:, fibres == NOBODY] = 0
            return dealt.reshape(shape)
        strip, slot = self.wide.locate(matrix.col)
        tile, part = np.divmod(strip, self.parts)
        where = matrix.row * self.parts + part, tile * self.wide.tile + slot
        return sparse.coo_array((matrix.data, where), shape)

    def _gathered(self, dealt: Matrix) -> Matrix:
        """`_dealt` undone, for D."""
        fibres, shape = self._fibres(), (self.narrow.length, self.wide.length)
        if isinstance(dealt, np.ndarray):
            matrix, used = np.empty(shape, dealt.dtype), fibres != NOBODY
            matrix[:, fibres[used]] = dealt.reshape(-1, *fibres.shape)[:, used]
            return matrix
        row, part = np.divmod(dealt.row, self.parts)
        entries = sparse.coo_array((dealt.data, (row, fibres[part, dealt.col])), shape)
        return entries if self.workload.sparse_output else to_dense(entries)

    def _fibres(self) -> Array:
        """For each part, the fibre in each of the folded workload's columns."""
        strips = np.arange(-(-self.wide.count // self.parts) * self.parts)
        by_part = strips.reshape(-1, self.parts).T.ravel()
        return self.wide.fibres(by_part).astype(np.int32).reshape(self.parts, -1)


class FewRows(_Product):
    """A product with few rows, or a convolution with few output pixels, which becomes one."""

    narrow_rows = True

    def folded(self) -> Gemm:
        gemm = lowered(self.workload) if isinstance(self.workload, Conv) else self.workload
        c = None if gemm.c is None else self._dealt(gemm.c)
        return Gemm(self._copies(gemm.a), self._dealt(gemm.b), c)

    def restored(self, output: Matrix) -> Matrix:
        d = self._gathered(output)
        if isinstance(self.workload, Gemm):
            return d
        images, filters, height, width = self.workload.output_shape
        by_pixel = to_dense(d).reshape(images, height, width, filters)
        return np.ascontiguousarray(by_pixel.transpose(0, 3, 1, 2))

    def _suits(self) -> bool:
        return bool(self.workload.groups == 1)


class FewColumns(_Product):
    """A product with few columns."""

    def folded(self) -> Gemm:
        gemm = self.workload
        c = None if gemm.c is None else self._dealt(gemm.c.T).T
        return Gemm(self._dealt(gemm.a.T).T, self._copies(gemm.b), c)

    def restored(self, output: Matrix) -> Matrix:
        d = self._gathered(output.T).T
        return np.ascontiguousarray(d) if isinstance(d, np.ndarray) else d

    def _suits(self) -> bool:
        return isinstance(self.workload, Gemm)


class Groups(Fold):
    """A convolution's groups are dealt in turn. Groups of zeros fill the last tile."""

    @property
    def kept_rows(self) -> Indices | None:
        return self.rows.placement

    @property
    def shares(self) -> tuple[int, int]:
        return self.workload.groups, self.rows.count

    def times(self, k: str) -> str:
        return f"g//{self.parts}, i//{self.rows.tile}, {k}, g%{self.parts}"

    def folded(self) -> Conv:
        conv = self.workload
        bias = None if conv.bias is None else self._dealt(conv.bias, 0)
        return _merged(conv, self._dealt(conv.x, 1), self._dealt(conv.w, 0), bias)

    def restored(self, output: Matrix) -> Matrix:
        images, filters, *sides = self.workload.output_shape
        by_part = to_dense(output).reshape(images, -1, self.columns.length, self.parts, *sides)
        return np.ascontiguousarray(by_part.swapaxes(2, 3).reshape(images, -1, *sides)[:, :filters])

    def _suits(self) -> bool:
        return isinstance(self.workload, Conv)

    def _dealt(self, array: Array, axis: int) -> Array:
        """With this axis cut into folded groups, their parts, and what one part holds."""
        each, padding = array.shape[axis] // self.workload.groups, [(0, 0)] * array.ndim
        padding[axis] = 0, -self.workload.groups % self.parts * each
        shape = *array.shape[:axis], -1, self.parts, each, *array.shape[axis + 1 :]
        return np.pad(array, padding).reshape(shape)


class Bands(Fold):
    """A convolution with few filters. Each part is an equal run of images, or of their rows.

    Neighbouring bands of an image both get the input rows that they share.
    """

    @property
    def shares(self) -> tuple[int, int]:
        strips = -(-self.rows.length // (self.parts * self.rows.tile))
        return self.parts, self.workload.groups * strips

    def times(self, k: str) -> str:
        pixels = self.rows.length // self.parts
        return f"g, i%{pixels}//{self.rows.tile}, {k}, i//{pixels}"

    def folded(self) -> Conv:
        conv, (bands, height) = self.workload, self._bands()
        first = np.arange(bands) * (conv.output_shape[2] // bands * conv.stride[0])
        cut = _taken(conv.x, first[:, None] + np.arange(height) - conv.padding[0], 2)
        shape = self.parts, -1, conv.groups, conv.w.shape[1], height, conv.x.shape[3]
        x = np.moveaxis(cut.swapaxes(1, 2).reshape(shape), 0, 2)
        bias = None if conv.bias is None else self._copies(conv.bias)
        padding = 0, conv.padding[1], 0, conv.padding[3]
        return _merged(conv, x, self._copies(conv.w), bias, padding=padding)

    def restored(self, output: Matrix) -> Matrix:
        images, filters, _, width = shape = self.workload.output_shape
        by_part = to_dense(output).reshape(output.shape[0], filters, self.parts, -1, width)
        by_band = np.moveaxis(by_part, 2, 0).reshape(images, self._bands()[0], filters, -1, width)
        return by_band.swapaxes(1, 2).reshape(shape)

    def _suits(self) -> bool:
        """The bands are equal, and the rows that they repeat at most double the input."""
        conv = self.workload
        if not isinstance(conv, Conv) or self.rows.placement is not None:
            return False
        bands, height = self._bands()
        return conv.output_shape[2] % bands == 0 and bands * height <= 2 * conv.x.shape[2]

    def _bands(self) -> tuple[int, int]:
        """How many an image has, and the input rows of each."""
        conv = self.workload
        bands = self.parts // gcd(self.parts, len(conv.x))
        span = (conv.w.shape[2] - 1) * conv.dilation[0] + 1
        return bands, (conv.output_shape[2] // bands - 1) * conv.stride[0] + span

    def _copies(self, array: Array) -> Array:
        return array.reshape(self.workload.groups, 1, -1, *array.shape[1:]).repeat(self.parts, 1)


FOLDS: dict[str, type[Fold]] = {
    "rows": FewRows,
    "columns": FewColumns,
    "groups": Groups,
    "bands": Bands,
}


def _merged(conv: Conv, x: Array, w: Array, bias: Array | None, **changes: Any) -> Conv:
    """In each array here, the axis of channels or filters is three: group, part, and the rest."""
    groups, parts, filters, channels, *kernel = w.shape
    diagonal = np.zeros((groups, filters, parts, channels, parts, *kernel), w.dtype)
    for part in range(parts):
        diagonal[:, :, part, :, part] = w[:, part]
    return replace(
        conv,
        x=x.swapaxes(2, 3).reshape(len(x), -1, *x.shape[4:]),
        w=diagonal.reshape(-1, channels * parts, *kernel),
        bias=None if bias is None else bias.swapaxes(1, 2).ravel(),
        groups=groups,
        **changes,
    )


def lowered(conv: Conv) -> Gemm:
    """The product that a convolution of one group is."""
    (m, n, k), windows = conv.mnk, conv.x
    for axis in 1, 0:
        starts = np.arange(conv.output_shape[2 + axis]) * conv.stride[axis] - conv.padding[axis]
        taps = np.arange(conv.w.shape[2 + axis]) * conv.dilation[axis]
        windows = _taken(windows, starts[:, None] + taps, 2 + axis)
    a = windows.transpose(0, 2, 4, 3, 5, 1).reshape(m, k)
    c = None if conv.bias is None else np.broadcast_to(conv.bias, (m, n))
    return Gemm(a, conv.w.transpose(2, 3, 1, 0).reshape(k, n), c)


def _taken(array: Array, places: Indices, axis: int) -> Array:
    """As `take`, with zeros for the places outside the array."""
    taken = array.take(places, axis, mode="clip")
    taken[(slice(None),) * axis + ((places < 0) | (places >= array.shape[axis]),)] = 0
    return taken
