"""What all passes share: squares of B in slabs, the start of a tile, and its end."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from dstc_model.isa.instructions import FIELDS, Pad, Row, StoreClip
from dstc_model.isa.memory import block_steps
from dstc_model.workloads import Array, Indices

from ..image import Image
from ..work import Slab, slab_steps
from .passes import Pass

_Key = TypeVar("_Key")
_ZERO_BITS = next(field.width for field in FIELDS[Row] if field.name == "zero")


class Square(NamedTuple):
    """A tile's worth of steps within a slab of B: what one stored slab is multiplied by."""

    slab: Slab
    skip: int


class Tiles:
    def __init__(self, image: Image) -> None:
        self.image, self.config = image, image.config
        self._rows: set[Row] = set()

    def place(self, squares: Iterable[tuple[_Key, Array]]) -> list[tuple[_Key, Square]]:
        """Those that hold anything, in order, and as many to a slab as suit the scratchpad."""
        tile, filled = self.config.tile, [each for each in squares if (each[1] != 0).any()]
        count, blocks = slab_steps(self.config, Pad.B) // tile, tile // block_steps(self.config)
        placed = []
        for first in range(0, len(filled), count):
            keys, values = zip(*filled[first : first + count], strict=True)
            slab = self.image.slab(np.concatenate(values))
            placed += [(key, Square(slab, n * blocks)) for n, key in enumerate(keys)]
        return placed

    def start(self, own: Pass, sums: Array) -> None:
        """From sums that broadcast to channels by pixels."""
        sums = np.broadcast_to(sums, (self.config.tile,) * 2).astype(self.config.dtype.sum)
        self.image.load_c(sums.T if own.target.form.by_pixel else sums)

    def end(self, own: Pass, strip: int, word: int, slots: Indices | None = None) -> None:
        """`slots` says where in the tile each channel is, if they are out of order."""
        operation, target, tile = own.operation, own.target, self.config.tile
        if by_rows := operation.scaling is not None or slots is not None:
            table = [np.arange(tile), np.arange(tile) if slots is None else slots]
            if scaling := operation.scaling:
                channels = np.minimum(strip * tile + np.arange(tile), operation.shape[1] - 1)
                zero = np.full(tile, operation.zero % (1 << _ZERO_BITS))
                table += [scaling.shift[channels], scaling.multiplier[channels], zero]
            rows = [Row(*fields) for fields in np.transpose(table).tolist()]
            self.image.add(*(row for row in rows if row not in self._rows))
            self._rows = set(rows)
        low, high = operation.bounds.view(np.uint32).tolist()
        self.image.add(StoreClip(target.encoded, by_rows, target.place(strip, word), low, high))
