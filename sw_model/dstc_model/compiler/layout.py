"""Where each pixel of a map lies among its tiles, and which pixels a kernel's taps read."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple, Self

import numpy as np

from dstc_model.graph.operations import Geometry, Pair, Shape
from dstc_model.workloads import Array, Indices

OUTSIDE = -1


class Pixels(NamedTuple):
    """The pixel at each position, a row for each word. `image` may be OUTSIDE."""

    image: Indices
    y: Indices
    x: Indices


class Layout(NamedTuple):
    """A map as a matrix, cut into tiles. Down it go each phase's channels, and across it pixels.

    Tiles down are *strips*, and tiles across are *words*.
    """

    shape: Shape
    period: Pair
    """The phases along each axis. Phase p of P holds the pixels p, p + P, p + 2P..."""
    pitch: int
    """Rows from one phase to the next."""
    tile: int
    sides: Pair
    """Of the grid that holds each image of a phase."""

    @classmethod
    def of(cls, shape: Shape, tile: int, period: Pair = (1, 1), pitch: int = 0) -> Self:
        """On the smallest grid."""
        sides = -(-shape[2] // period[0]), -(-shape[3] // period[1])
        return cls(shape, period, pitch or shape[1], tile, sides)

    @property
    def rows(self) -> int:
        return prod(self.period) * self.pitch

    @property
    def positions(self) -> int:
        return self.shape[0] * prod(self.sides)

    @property
    def words(self) -> int:
        return -(-self.positions // self.tile)

    @property
    def strips(self) -> int:
        return -(-self.rows // self.tile)

    def first_row(self, y: Array | int, x: Array | int) -> Indices:
        """Of the phase that holds these pixels."""
        return np.asarray((y % self.period[0] * self.period[1] + x % self.period[1]) * self.pitch)

    def position(self, image: Array, y: Array, x: Array) -> Indices:
        (height, width), (down, across) = self.sides, self.period
        inside = (image >= 0) & (y >= 0) & (y < self.shape[2]) & (x >= 0) & (x < self.shape[3])
        return np.where(inside, (image * height + y // down) * width + x // across, OUTSIDE)

    def pixels(self) -> Pixels:
        """Those of the first phase."""
        positions = np.arange(self.words * self.tile).reshape(-1, self.tile)
        image, rest = np.divmod(positions, prod(self.sides))
        y, x = map(np.multiply, np.divmod(rest, self.sides[1]), self.period)
        inside = (image < self.shape[0]) & (y < self.shape[2]) & (x < self.shape[3])
        return Pixels(np.where(inside, image, OUTSIDE), y, x)

    def taps(self, geometry: Geometry, outputs: Pixels) -> Iterator[tuple[int, Indices]]:
        """For each tap, the first row of its phase, and the position that each output reads."""
        kernel, stride, padding, dilation, spacing = geometry
        for tap in np.ndindex(kernel):
            down, across = (tap[axis] * dilation[axis] - padding[axis] for axis in (0, 1))
            y, x = outputs.y * stride[0] + down, outputs.x * stride[1] + across
            (y, below), (x, beside) = np.divmod(y, spacing[0]), np.divmod(x, spacing[1])
            image = np.where(below | beside, OUTSIDE, outputs.image)
            yield int(self.first_row(down, across)), self.position(image, y, x)
