"""How a tensor lies in memory. Nothing here depends on what it holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple, Protocol, Self

import numpy as np

from dstc_model.config import Config
from dstc_model.graph.operations import Geometry, Pair, Shape
from dstc_model.isa.executor import Memory
from dstc_model.isa.memory import LINE_BYTES, dense_size, store_lines
from dstc_model.workloads import Array, Indices, Matrix

from .work import Slab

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
    """A map as a matrix, cut into tiles. Down it go each phase's channels, and across it pixels.

    Tiles down are *strips*, and tiles across are *words*.
    """

    shape: Shape
    period: Pair
    pitch: int
    """Rows from one phase to the next."""
    tile: int
    sides: Pair
    """Of the grid that holds each image of a phase."""

    @classmethod
    def of(cls, shape: Shape, period: Pair, pitch: int, tile: int) -> Self:
        """On the smallest grid."""
        sides = -(-shape[2] // period[0]), -(-shape[3] // period[1])
        return cls(shape, period, pitch, tile, sides)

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
        kernel, stride, padding, dilation, _ = geometry
        for tap in np.ndindex(kernel):
            down, across = (tap[axis] * dilation[axis] - padding[axis] for axis in (0, 1))
            y, x = outputs.y * stride[0] + down, outputs.x * stride[1] + across
            yield int(self.first_row(down, across)), self.position(outputs.image, y, x)


class Region(Protocol):
    """The memory that an operation writes. It gets its `address` once all sizes are known."""

    address: int

    @property
    def size(self) -> int: ...

    def read(self, memory: Memory) -> Matrix:
        """An output's sums, in the tensor's own shape."""


@dataclass(eq=False)
class Buffer:
    """A map's tiles: slabs, each with room to be dense, or else sums."""

    config: Config
    layout: Layout
    by_pixel: bool = False
    encoded: bool = True
    address: int = 0
    channel_rows: Indices | None = None
    """The row of each channel, if a schedule has moved them."""
    _slabs: dict[int, Slab] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, config: Config, shape: Shape, form: Form, encoded: bool = True) -> Self:
        # The host can put several phases in one strip; a gathering cannot.
        pitch = shape[1] + -shape[1] % config.tile * encoded
        return cls(
            config, Layout.of(shape, form.period, pitch, config.tile), form.by_pixel, encoded
        )

    @property
    def form(self) -> Form:
        return Form(self.by_pixel, self.layout.period)

    @property
    def size(self) -> int:
        return self.place(self.layout.strips, 0) - self.address

    def place(self, strip: int, word: int) -> int:
        room = LINE_BYTES * store_lines(self.config, self.encoded)
        return self.address + (strip * self.layout.words + word) * room

    def runs(self, rows: range) -> list[range]:
        """The rows of each strip that holds any of these."""
        tile = self.layout.tile
        return [range(n, n + tile) for n in range(rows.start - rows.start % tile, rows.stop, tile)]

    def slab(self, run: range, word: int) -> Slab:
        if (address := self.place(run.start // len(run), word)) not in self._slabs:
            size = dense_size(self.config, len(run))
            self._slabs[address] = Slab(address, (1 << size.rows) - 1, size)
        return self._slabs[address]

    def read(self, memory: Memory) -> Array:
        tiles, places = self._elements(memory)
        return np.asarray(tiles[places])

    def write(self, memory: Memory, sums: Array) -> None:
        tiles, places = self._elements(memory)
        tiles[places] = sums

    def _elements(self, memory: Memory) -> tuple[Array, tuple[Indices, ...]]:
        """The sums by strip, word, row and column, and those indices of each of the map's."""
        layout, tile = self.layout, self.layout.tile
        tiles = memory[self.address :][: self.size].view(self.config.dtype.sum)
        image, channel, y, x = np.ogrid[tuple(map(slice, layout.shape))]
        rows = channel if self.channel_rows is None else self.channel_rows[channel]
        strip, row = np.divmod(
            rows + (layout.first_row(y, x) if max(layout.period) > 1 else 0), tile
        )
        word, column = np.divmod(layout.position(image, y, x), tile)
        within = (column, row) if self.by_pixel else (row, column)
        return tiles.reshape(-1, layout.words, tile, tile), (strip, word, *within)
