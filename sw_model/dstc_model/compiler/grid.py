"""The geometry of im2col in hardware. Nothing here depends on a feature map's contents.

Every feature map of a job is cut into *phases*: with a period of P along an axis, phase p holds
the pixels p, p + P, p + 2P, ... All phases lie on one grid, read as one long row of positions. A
stride then leads from one phase to another, and a kernel tap is a constant offset along that row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from dstc_model.workloads import Array, Conv

Pair: TypeAlias = tuple[int, int]


class Tap(NamedTuple):
    """Where one element of the kernel finds its pixels, for one phase of the output."""

    number: int
    phase: Pair
    offset: int
    masks: list[int]
    """For each word of output positions, those whose pixel is inside the input."""


@dataclass(frozen=True)
class PixelGrid:
    images: int
    sides: Pair
    tile: int
    periods: tuple[Pair, ...]
    """Of each layer's input, and last of the output, which is not cut."""

    @staticmethod
    def of(convs: Sequence[Conv], tile: int) -> "PixelGrid":
        periods = [(1, 1)]
        for conv in reversed(convs):
            periods.insert(0, (periods[0][0] * conv.stride[0], periods[0][1] * conv.stride[1]))
        shapes = [convs[0].x.shape, *(conv.output_shape for conv in convs)]
        height, width = (
            max(
                -(-shape[2 + axis] // each[axis])
                for shape, each in zip(shapes, periods, strict=True)
            )
            for axis in (0, 1)
        )
        return PixelGrid(shapes[0][0], (height, width), tile, tuple(periods))

    @property
    def positions(self) -> int:
        return self.images * prod(self.sides)

    def lay_out(self, x: Array, phase: Pair) -> Array:
        """One phase of the job's NCHW input, as positions by channels."""
        pixels = x[:, :, phase[0] :: self.periods[0][0], phase[1] :: self.periods[0][1]]
        plane = np.zeros((self.images, *self.sides, x.shape[1]), x.dtype)
        plane[:, : pixels.shape[2], : pixels.shape[3]] = pixels.transpose(0, 2, 3, 1)
        return plane.reshape(self.positions, -1)

    def gather(self, plane: Array, shape: tuple[int, ...]) -> Array:
        """The job's NCHW output from positions by channels."""
        pixels = plane[: self.positions].reshape(self.images, *self.sides, -1)
        return np.ascontiguousarray(pixels[:, : shape[2], : shape[3]].transpose(0, 3, 1, 2))

    def outputs(self, conv: Conv, layer: int, phase: Pair) -> list[int]:
        """For each word of positions, those that hold a pixel of this phase of the output."""
        rows, columns = (
            self._pixels(layer, phase, axis) < conv.output_shape[2 + axis] for axis in (0, 1)
        )
        return self._words(rows, columns)

    def taps(self, conv: Conv, layer: int, phase: Pair) -> Iterator[Tap]:
        """In the order of k, without those that see only padding."""
        both = product(*(self._axis(conv, layer, phase, axis) for axis in (0, 1)))
        for number, ((down, row_phase, rows), (across, column_phase, columns)) in enumerate(both):
            if rows.any() and columns.any():
                offset = down * self.sides[1] + across
                yield Tap(number, (row_phase, column_phase), offset, self._words(rows, columns))

    def _axis(
        self, conv: Conv, layer: int, phase: Pair, axis: int
    ) -> Iterator[tuple[int, int, Array]]:
        """For each tap along one axis: its offset, its phase, and where it is inside the input."""
        outputs = self._pixels(layer, phase, axis)
        for tap in range(conv.w.shape[2 + axis]):
            inputs = outputs * conv.stride[axis] + tap * conv.dilation[axis] - conv.padding[axis]
            inside = (inputs >= 0) & (inputs < conv.x.shape[2 + axis])
            offset, source = divmod(int(inputs[0]), self.periods[layer][axis])
            yield offset, source, inside & (outputs < conv.output_shape[2 + axis])

    def _pixels(self, layer: int, phase: Pair, axis: int) -> Array:
        return np.arange(self.sides[axis]) * self.periods[layer + 1][axis] + phase[axis]

    def _words(self, rows: Array, columns: Array) -> list[int]:
        bits = np.tile(np.outer(rows, columns).ravel(), self.images)
        words = np.pad(bits, (0, -len(bits) % self.tile)).reshape(-1, self.tile)
        masks: list[int] = (words @ (1 << np.arange(self.tile))).tolist()
        return masks
