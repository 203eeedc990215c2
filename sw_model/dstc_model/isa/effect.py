"""What the executor says of each instruction, for the trace, the totals and the timing model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dstc_model.encoding.batch import Batch
from dstc_model.workloads import Array, Indices

from .instructions import Instruction
from .slabs import Walk


class Tile(NamedTuple):
    batch: Batch
    """What the core took."""
    beats: int
    """How many it gave."""


class Effect(NamedTuple):
    """What one instruction did."""

    instruction: Instruction
    lines: int = 0
    """Read or written."""
    steps: tuple[Array, NDArray[np.uint64], NDArray[np.uint64]] | None = None
    """A product's non-empty steps: their place in A's slab, and the core's two bitmaps."""
    tile: Tile | None = None
    """The one that this instruction ends."""
    spans: Indices | None = None
    """A slab's `needed_lines`, or the lines of each row of a plain matrix."""
    walk: Walk | None = None
    stored: Array | None = None
    """The matrix that a store writes."""
    written: int = 0
    """Bytes."""
    clipped: int = 0
