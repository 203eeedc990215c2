"""How a tensor lies in memory: as slabs, as a plain array, or as tiles of sums."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from dstc_model.config import Config
from dstc_model.graph.operations import UNBOUNDED, Pair
from dstc_model.isa import activation
from dstc_model.isa import instructions as isa
from dstc_model.isa.executor import Memory
from dstc_model.isa.memory import LINE_BYTES, dense_size, lines_for, slab_lines, store_lines
from dstc_model.workloads import Array, Indices, Matrix

from .layout import Layout
from .work import Slab


class Form(NamedTuple):
    """What a lowering wants to read."""

    by_pixel: bool = False
    plain: bool = False
    period: Pair = (1, 1)


PLANES = Form()
"""Slabs with a piece for each channel, as a convolution's windows need."""
PIXELS = Form(by_pixel=True)
"""Slabs with a piece for each pixel, as a pooling needs."""
VECTOR = Form(by_pixel=True, plain=True)
"""A plain array, pixel by pixel, as a product of one row needs. It also serves as `PIXELS`."""


class Region(Protocol):
    """The memory that an operation writes. It gets its `address` once all sizes are known."""

    address: int

    @property
    def size(self) -> int: ...


class Port(Region, Protocol):
    """A region that the host reads."""

    def read(self, memory: Memory) -> Matrix:
        """Its sums, in the tensor's own shape."""


@dataclass(eq=False)
class Buffer(ABC):
    """A map that is stored tile by tile. A tile's rows are channels, or with `by_pixel`, pixels."""

    config: Config
    layout: Layout
    by_pixel: bool = False
    address: int = 0
    spare: int = 0
    """Bytes after its own, which its lowering may use."""
    stores: dict[tuple[int, int], int] = field(default_factory=dict, repr=False)
    """For each strip and word, how many stores the program has made up to that tile's."""

    @property
    @abstractmethod
    def lines(self) -> int: ...

    @property
    def size(self) -> int:
        return LINE_BYTES * self.lines + self.spare

    @property
    def spare_address(self) -> int:
        return self.address + LINE_BYTES * self.lines

    @abstractmethod
    def store(self, strip: int, word: int) -> isa.AnyStore: ...

    def extent(self, strip: int, word: int) -> tuple[int, int]:
        """The rows and the columns that a tile uses."""
        layout, tile = self.layout, self.layout.tile
        channels = min(layout.rows - strip * tile, tile)
        pixels = min(layout.positions - word * tile, tile)
        return (pixels, channels) if self.by_pixel else (channels, pixels)

    def in_use(self, values: Array, strip: int, word: int) -> Array:
        """Values that broadcast to channels by pixels, as a tile's rows and columns in use."""
        whole, (rows, columns) = (
            np.broadcast_to(values, (self.layout.tile,) * 2),
            self.extent(strip, word),
        )
        return (whole.T if self.by_pixel else whole)[:rows, :columns]


@dataclass(eq=False)
class OperandBuffer(Buffer):
    """A buffer that later operations load."""

    _slabs: dict[tuple[int, int], Slab] = field(default_factory=dict, repr=False)

    @abstractmethod
    def _tile(self, strip: int, word: int) -> Slab: ...

    def serves(self, form: Form) -> bool:
        return form == Form(self.by_pixel, period=self.layout.period)

    def runs(self, channels: range) -> list[range]:
        """The channels of each strip that holds any of these."""
        tile, end = self.layout.tile, self.layout.rows
        firsts = range(channels.start - channels.start % tile, channels.stop, tile)
        return [range(first, min(first + tile, end)) for first in firsts]

    def slab(self, run: range, word: int) -> Slab:
        if (key := (run.start // self.layout.tile, word)) not in self._slabs:
            self._slabs[key] = self._tile(*key)
        return self._slabs[key]

    def first_pad(self, run: range) -> int:
        """That of a strip's even words. Strips take turns, so that one word fills both pads."""
        return run.start // self.layout.tile % 2


@dataclass(eq=False)
class SlabBuffer(OperandBuffer):
    """A slab for each tile, with room for its rows and columns in use to be dense."""

    @cached_property
    def _first_lines(self) -> Indices:
        words, config = self.layout.words, self.config
        lines = np.empty((self.layout.strips, words), np.int64)
        for strip, own in enumerate(lines):
            own[:], own[-1] = (slab_lines(config, *self.extent(strip, n)) for n in (0, words - 1))
        return np.append(0, lines.cumsum())

    @property
    def lines(self) -> int:
        return int(self._first_lines[-1])

    def store(self, strip: int, word: int) -> isa.StoreSlab:
        first = int(self._first_lines[strip * self.layout.words + word])
        return isa.StoreSlab(*self.extent(strip, word), self.address + LINE_BYTES * first)

    def _tile(self, strip: int, word: int) -> Slab:
        extent, address = self.extent(strip, word), self.store(strip, word).address
        load = isa.LoadAll(lines=slab_lines(self.config, *extent), address=address)
        return Slab.dense(load, dense_size(self.config, *extent), self.stores[strip, word])


@dataclass(eq=False)
class PlainBuffer(OperandBuffer):
    """An array of channels by pixels, or of pixels by channels. Inputs and outputs are these."""

    rounded: bool = True
    """Whether it holds operands, and not sums."""
    bounds: tuple[float, float] = UNBOUNDED
    """To which the host clips what it writes."""

    @property
    def element(self) -> np.dtype[Any]:
        return self.config.dtype.operand if self.rounded else self.config.dtype.sum

    @property
    def strides(self) -> tuple[int, int, int, int]:
        """In elements, from one image, channel, row and column to the next."""
        _, channels, height, width = self.layout.shape
        pixel, channel = (channels, 1) if self.by_pixel else (1, self.layout.positions)
        return height * width * pixel, channel, width * pixel, pixel

    @property
    def lines(self) -> int:
        return lines_for(8 * self.element.itemsize * self.layout.rows * self.layout.positions)

    def serves(self, form: Form) -> bool:
        if self.layout.positions == 1:
            return form in (PLANES, VECTOR)
        return super().serves(form._replace(plain=False))

    def store(self, strip: int, word: int) -> isa.StorePlain:
        layout, item = self.layout, self.element.itemsize
        _, channel, _, pixel = self.strides
        start = self.address + layout.tile * (strip * channel + word * pixel) * item
        pitch = (pixel if self.by_pixel else channel) * item
        return isa.StorePlain(*self.extent(strip, word), self.rounded, start, pitch)

    def vector(self, elements: range, parts: int) -> Slab:
        """These elements as a slab with `parts` pieces for each, for a folded product."""
        address = self.address + elements.start * self.element.itemsize
        load = isa.LoadVector(count=len(elements), copies=parts.bit_length() - 1, address=address)
        return Slab.dense(load, dense_size(self.config, len(elements) * parts, 1), self._last_store)

    def read(self, memory: Memory) -> Array:
        return self._elements(memory).astype(self.config.dtype.sum)

    def write(self, memory: Memory, sums: Array) -> None:
        dtype = self.config.dtype
        clipped = activation.clip(sums, dtype, *bound_bits(self.bounds, self.config))
        self._elements(memory)[:] = activation.narrow(clipped, dtype)

    @property
    def _last_store(self) -> int:
        """Tiles share lines, so a load waits for them all."""
        return max(self.stores.values(), default=0)

    def _tile(self, strip: int, word: int) -> Slab:
        (rows, columns), own = self.extent(strip, word), self.store(strip, word)
        if self.layout.positions == 1:
            first = strip * self.layout.tile
            return self.vector(range(first, first + rows * columns), parts=1)
        load = isa.LoadPlain(rows=rows, columns=columns, address=own.address, pitch=own.pitch)
        return Slab.dense(load, dense_size(self.config, rows, columns), self._last_store)

    def _elements(self, memory: Memory) -> Array:
        strides = [each * self.element.itemsize for each in self.strides]
        return np.ndarray(self.layout.shape, self.element, memory, self.address, strides)


@dataclass(eq=False)
class SumTiles(Buffer):
    """Whole tiles of sums: a single layer's output, and a port of a folder of version 1."""

    channel_rows: Indices | None = None
    """The row of each channel, if a schedule has moved them."""

    @property
    def lines(self) -> int:
        return self.layout.strips * self.layout.words * store_lines(self.config, encode=False)

    def store(self, strip: int, word: int) -> isa.Store:
        room = LINE_BYTES * store_lines(self.config, encode=False)
        return isa.Store(address=self.address + (strip * self.layout.words + word) * room)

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


def bound_bits(bounds: tuple[float, float], config: Config) -> tuple[int, int]:
    """As FINISH takes them."""
    sums = np.clip(bounds, *config.dtype.extremes).astype(config.dtype.sum)
    low, high = sums.view(np.uint32).tolist()
    return low, high
