"""The geometry of im2col in hardware: the pixels that a kernel tap reads, as SPCONV's windows."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from dstc_model.compiler.emitter import Emitter, Weights
from dstc_model.compiler.layout import OUTSIDE, Layout
from dstc_model.compiler.work import Slab, SlabProduct, slab_steps
from dstc_model.encoding.pieces import MatrixOperand
from dstc_model.isa.instructions import Pad
from dstc_model.schedule.strips import Strips
from dstc_model.workloads import Array, Indices


class PixelWindow(NamedTuple):
    """Consecutive positions of the source, from `origin`. They lie in two neighbouring words."""

    origin: int
    mask: int
    """The rows of the tile that take their pixel."""


def windows(positions: Indices) -> list[list[PixelWindow]]:
    """For each word, a window for each distance between its outputs and the positions they read.

    There is only one where the source's grid is as wide as the output's.
    """
    word, column = np.nonzero(positions != OUTSIDE)
    origins = positions[word, column] - column
    starts = np.flatnonzero(np.diff(word, prepend=-1) | np.diff(origins, prepend=origins[0]))
    masks = np.add.reduceat(1 << column, starts)
    found: list[list[PixelWindow]] = [[] for _ in positions]
    for number, origin, mask in np.transpose([word[starts], origins[starts], masks]).tolist():
        found[number].append(PixelWindow(origin, mask))
    return found


def window_product(
    window: PixelWindow,
    slab_at: Callable[[int], Slab | None],
    b: Weights,
    tile: int,
    transpose: bool,
) -> Iterator[SlabProduct]:
    """Nothing, if no block of the pixels meets one of the weights. Even words go into A0."""
    first, shift = divmod(window.origin, tile)
    a: list[Slab | None] = [None, None]
    in_first, mask = (1 << tile - shift) - 1, 0
    for word, rows in (first, window.mask & in_first), (first + 1, window.mask & ~in_first):
        if rows and (slab := slab_at(word)) and slab.blocks & b.slab.blocks >> b.skip:
            a[word % 2], mask = slab, mask | rows
    if mask:
        yield SlabProduct((a[0], a[1], b.slab), b.skip, transpose, (first % 2 * tile + shift, mask))


class KnownMap:
    """A constant feature map, which reads like a `Buffer`. Its empty slabs are left out.

    A slab holds channels of one group only, and is encoded when it is first read.
    """

    def __init__(self, emitter: Emitter, x: Array, layout: Layout, per_group: int) -> None:
        self.layout = layout
        self._emitter, self._x, self._per_group = emitter, x, per_group
        self._depth = slab_steps(emitter.config, Pad.A0)
        self._slabs: dict[range, list[dict[int, Slab]]] = {}

    def runs(self, rows: range) -> list[range]:
        groups = (rows[n : n + self._per_group] for n in range(0, len(rows), self._per_group))
        return [run[n : n + self._depth] for run in groups for n in range(0, len(run), self._depth)]

    def slab(self, run: range, word: int) -> Slab | None:
        if run not in self._slabs:
            self._slabs[run] = self._emitter.slabs(self._operand(run), self._depth)
        return self._slabs[run][word].get(0)

    def _operand(self, run: range) -> MatrixOperand:
        """These channels of one phase, as positions by channels."""
        (down, across), config = self.layout.period, self._emitter.config
        phase, channel = divmod(run.start, self.layout.pitch)
        channels = self._x[:, channel : channel + len(run)]
        pixels = channels[:, :, phase // across :: down, phase % across :: across]
        grid = np.zeros((len(pixels), *self.layout.sides, len(run)), pixels.dtype)
        grid[:, : pixels.shape[2], : pixels.shape[3]] = pixels.transpose(0, 2, 3, 1)
        matrix = grid.reshape(-1, len(run))
        return MatrixOperand(matrix, Strips(len(matrix), config.tile), config.dtype)
