"""The geometry of im2col in hardware: the pixels that a kernel tap reads, as windows on slabs."""

from collections.abc import Iterator

import numpy as np

from dstc_model.compiler.buffers import OperandBuffer
from dstc_model.compiler.constants import Constants
from dstc_model.compiler.layout import OUTSIDE, Layout
from dstc_model.compiler.work import PixelWindow, Slab, SlabProduct, Weights, slab_steps
from dstc_model.encoding.pieces import MatrixOperand
from dstc_model.isa.instructions import Pad
from dstc_model.schedule.strips import Strips
from dstc_model.workloads import Array, Indices, density


def windows(positions: Indices) -> list[list[PixelWindow]]:
    """For each word, the fewest windows that bring each output the position that it reads.

    A window spans as many positions as a word has outputs. So a stride of 1 over a grid as wide as
    the output's takes one window, and a stride of 2 at least two.
    """
    tile, left = positions.shape[1], positions != OUTSIDE
    found: list[list[PixelWindow]] = [[] for _ in positions]
    while len(words := np.flatnonzero(left.any(axis=1))):
        first = left[words].argmax(axis=1)
        origins = positions[words, first]
        places = positions[words] - origins[:, None]
        taken = left[words] & (places < tile)
        masks, rows = (taken << places * taken).sum(axis=1), row_bits(taken)
        shifts = first * (masks << first == rows)  # so that no pixel moves, if none has to
        for word, *window in np.transpose(
            [words, origins - shifts, masks << shifts, rows]
        ).tolist():
            found[word].append(PixelWindow(*window))
        left[words] &= ~taken
    return found


def row_bits(chosen: Array) -> Indices:
    """A mask for each word, from a flag for each of its outputs."""
    return np.asarray(chosen @ (1 << np.arange(chosen.shape[1])))


def window_product(
    window: PixelWindow, source: "OperandBuffer | KnownMap", run: range, b: Weights, transpose: bool
) -> Iterator[SlabProduct]:
    """Nothing, if no block of the pixels meets one of the weights."""
    tile, first_pad = source.layout.tile, source.first_pad(run)
    first, shift = divmod(window.origin, tile)
    a: list[Slab | None] = [None, None]
    head, mask, rows = window.mask & (1 << tile - shift) - 1, window.mask, window.rows
    for word, own in (first, head), (first + 1, window.mask ^ head):
        if not own:
            continue
        if (slab := source.slab(run, word)) and slab.blocks & b.slab.blocks >> b.skip:
            a[(word + first_pad) % 2] = slab
        else:
            head_rows = _lowest(window.rows, head.bit_count())
            mask, rows = mask ^ own, rows & (~head_rows if word == first else head_rows)
    if mask:
        placed = PixelWindow((first + first_pad) % 2 * tile + shift, mask, rows)
        yield SlabProduct((a[0], a[1], b.slab), b.skip, transpose, placed)


def _lowest(bits: int, count: int) -> int:
    rest = bits
    for _ in range(count):
        rest &= rest - 1
    return bits ^ rest


class KnownMap:
    """A constant feature map, which reads like an `OperandBuffer`. Its empty slabs are left out.

    A slab holds channels of one group only, and is encoded when it is first read.
    """

    def __init__(self, constants: Constants, x: Array, layout: Layout, per_group: int) -> None:
        self.layout = layout
        self._constants, self._x, self._per_group = constants, x, per_group
        self._depth = slab_steps(constants.config, Pad.A0, density=density(x))
        self._slabs: dict[range, list[dict[int, Slab]]] = {}

    def runs(self, rows: range) -> list[range]:
        groups = (rows[n : n + self._per_group] for n in range(0, len(rows), self._per_group))
        return [run[n : n + self._depth] for run in groups for n in range(0, len(run), self._depth)]

    def slab(self, run: range, word: int) -> Slab | None:
        if run not in self._slabs:
            self._slabs[run] = self._constants.strips(self._operand(run), self._depth)
        return self._slabs[run][word].get(0)

    def first_pad(self, run: range) -> int:
        return 0

    def _operand(self, run: range) -> MatrixOperand:
        """These channels of one phase, as positions by channels."""
        (down, across), config = self.layout.period, self._constants.config
        phase, channel = divmod(run.start, self.layout.pitch)
        channels = self._x[:, channel : channel + len(run)]
        pixels = channels[:, :, phase // across :: down, phase % across :: across]
        grid = np.zeros((len(pixels), *self.layout.sides, len(run)), pixels.dtype)
        grid[:, : pixels.shape[2], : pixels.shape[3]] = pixels.transpose(0, 2, 3, 1)
        matrix = grid.reshape(-1, len(run))
        return MatrixOperand(matrix, Strips(len(matrix), config.tile), config.dtype)
