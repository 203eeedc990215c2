"""A convolution as taps, and a strip of its filters as weights for each tap and run of channels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dstc_model.compiler.buffers import OperandBuffer
from dstc_model.compiler.layout import OUTSIDE, Pixels
from dstc_model.compiler.work import PixelWindow, Weights
from dstc_model.config import Config
from dstc_model.graph.operations import Term
from dstc_model.tuning import placement
from dstc_model.workloads import Array, Indices

from .windows import KnownMap, row_bits, windows


class TermSource(NamedTuple):
    place: int
    """Among the operation's terms."""
    term: Term
    slabs: OperandBuffer | KnownMap
    zero: int


@dataclass(frozen=True, eq=False)
class Tap:
    """One element of a term's kernel."""

    source: TermSource
    number: int
    first_row: int
    """Of the source's phase that it reads."""
    windows: list[list[PixelWindow]]
    """For each word of the output."""
    padded: list[int]
    """For each word, the outputs for which it is in the padding."""

    def weights(self, filters: Indices) -> Iterator[tuple[range, Array]]:
        """Against each run of the source's rows. Other groups' channels meet zeros."""
        term = self.source.term
        w, filters = term.w, filters - term.first_filter
        if not len(slots := np.flatnonzero((filters >= 0) & (filters < len(w)))):
            return
        groups = filters[slots] // (len(w) // term.groups)
        rows = self.first_row + term.first_channel + groups[:, None] * w.shape[1]
        rows = rows + np.arange(w.shape[1])
        runs = self.source.slabs.runs(range(rows.min(), rows.max() + 1))
        first = runs[0].start
        matrix = np.zeros((runs[-1].stop - first, len(filters)), w.dtype)
        down, across = divmod(self.number, w.shape[3])
        matrix[rows - first, slots[:, None]] = w[filters[slots], :, down, across]
        yield from ((run, matrix[run.start - first : run.stop - first]) for run in runs)


class TapWeights(NamedTuple):
    """What one slab of the source is multiplied by."""

    tap: Tap
    run: range
    b: Weights


def taps_of(source: TermSource, outputs: Pixels) -> Iterator[Tap]:
    """In the order of k, without those that see only padding."""
    seen = source.slabs.layout.taps(source.term.geometry, outputs)
    for number, (row, positions) in enumerate(seen):
        if (positions != OUTSIDE).any():
            padded = row_bits((positions == OUTSIDE) & (outputs.image != OUTSIDE))
            yield Tap(source, number, row, windows(positions), padded.tolist())


def balanced_order(config: Config, present: Array) -> Indices:
    """The filter for each row of a tile, so that the lanes' loads are even."""
    tile, aim = config.tile, placement.Aim(4 * config.slots, 0)
    bitmaps = present[present.any(axis=1)] @ (1 << np.arange(tile, dtype=np.uint64))
    pattern, costs = sparse.csr_array(bitmaps[None]), np.ones(len(bitmaps), np.int64)
    return placement.place(pattern, tile, costs, tile, config.rows, aim)
