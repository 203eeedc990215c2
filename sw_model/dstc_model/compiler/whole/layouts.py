"""How a feature map lies in memory. Nothing here depends on what it holds."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from dstc_model.config import Config
from dstc_model.isa.memory import LINE_BYTES, dense_size, store_lines
from dstc_model.network import Geometry, Pair, Shape
from dstc_model.workloads import Array, Indices

from ..work import Slab

OUTSIDE = -1


class Form(NamedTuple):
    """With `by_pixel`, a tile's rows are pixels; otherwise they are channels.

    A map is cut into `period` phases along each axis. Phase p holds the pixels p, p + P, p + 2P...
    """

    by_pixel: bool
    period: Pair = (1, 1)


PLANES, PIXELS = Form(by_pixel=False), Form(by_pixel=True)


class Pixels(NamedTuple):
    """The pixel at each position, a row for each word. `image` may be OUTSIDE."""

    image: Indices
    y: Indices
    x: Indices


class Layout(NamedTuple):
    """A matrix, cut into tiles: down it go each phase's channels, and across it their pixels.

    Tiles down are *strips*, and tiles across are *words*.
    """

    shape: Shape
    period: Pair
    pitch: int
    """Rows from one phase to the next."""
    tile: int

    @property
    def sides(self) -> Pair:
        """Of each phase."""
        return -(-self.shape[2] // self.period[0]), -(-self.shape[3] // self.period[1])

    @property
    def words(self) -> int:
        return -(-self.shape[0] * prod(self.sides) // self.tile)

    @property
    def strips(self) -> int:
        return -(-prod(self.period) * self.pitch // self.tile)

    def first_row(self, y: Array | int, x: Array | int) -> Indices:
        """Of the phase that holds these pixels."""
        return np.asarray((y % self.period[0] * self.period[1] + x % self.period[1]) * self.pitch)

    def position(self, image: Array, y: Array, x: Array) -> Indices:
        (height, width), (down, across) = self.sides, self.period
        inside = (image >= 0) & (y >= 0) & (y < self.shape[2]) & (x >= 0) & (x < self.shape[3])
        return np.where(inside, (image * height + y // down) * width + x // across, OUTSIDE)

    def pixels(self, phase: Pair = (0, 0)) -> Pixels:
        positions = np.arange(self.words * self.tile).reshape(-1, self.tile)
        image, rest = np.divmod(positions, prod(self.sides))
        y, x = map(np.add, map(np.multiply, np.divmod(rest, self.sides[1]), self.period), phase)
        inside = (image < self.shape[0]) & (y < self.shape[2]) & (x < self.shape[3])
        return Pixels(np.where(inside, image, OUTSIDE), y, x)

    def taps(self, geometry: Geometry, outputs: Pixels) -> Iterator[tuple[int, Indices]]:
        """For each tap, the first row of its phase, and the position that each output reads."""
        kernel, stride, padding, dilation = geometry
        for tap in np.ndindex(kernel):
            down, across = (tap[axis] * dilation[axis] - padding[axis] for axis in (0, 1))
            y, x = outputs.y * stride[0] + down, outputs.x * stride[1] + across
            yield int(self.first_row(down, across)), self.position(outputs.image, y, x)

    def offsets(self) -> Indices:
        """Of each element among the tiles' sums, in the map's own shape."""
        image, channel, y, x = np.ogrid[tuple(map(slice, self.shape))]
        strip, row = np.divmod(self.first_row(y, x) + channel, self.tile)
        word, column = np.divmod(self.position(image, y, x), self.tile)
        return np.asarray(((strip * self.words + word) * self.tile + row) * self.tile + column)


class Buffer:
    """A map's tiles, as sums or as slabs. Each slab has room to be dense."""

    def __init__(self, config: Config, shape: Shape, form: Form, encoded: bool = True) -> None:
        self.form, self.encoded, self.address = form, encoded, 0
        # The host can put several phases in one strip; a gathering cannot.
        pitch = shape[1] + -shape[1] % config.tile * encoded
        self.layout = Layout(shape, form.period, pitch, config.tile)
        self._room = LINE_BYTES * store_lines(config, encoded)
        self._dense = dense_size(config, config.tile)
        self._slabs: dict[int, Slab] = {}

    @property
    def size(self) -> int:
        return self.layout.strips * self.layout.words * self._room

    def place(self, strip: int, word: int) -> int:
        return self.address + (strip * self.layout.words + word) * self._room

    def slab(self, strip: int, word: int) -> Slab:
        if (address := self.place(strip, word)) not in self._slabs:
            self._slabs[address] = Slab(address, (1 << self._dense.rows) - 1, self._dense)
        return self._slabs[address]
