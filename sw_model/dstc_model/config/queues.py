"""The accelerator's queue depths and pipeline stage counts, for the hardware and its timing model.

The hardware builds its queues from these. It counts its stages as it is elaborated, and raises if
a count differs from the one here.
"""

from typing import NamedTuple

from .operand_types import DType

SKID = 2
"""The items that a skid stage holds. It takes a cycle, as any stage does."""

LOAD_QUEUE, PRODUCT_QUEUE, STORE_QUEUE = 16, 16, 16
"""Instructions that can be issued ahead without holding up those behind them."""

HEADERS_AHEAD, SLABS_AHEAD, RUNS_AHEAD, OPEN_READS, ENDING_LOADS = 3, 3, 96, 10, 4
"""The loader's queues. There must be more runs than a slab has blocks."""
BIASES_AHEAD = 4
"""Tiles whose C may be in the C buffer, or on its way there, if their words fit."""
LONG_RUN = 32
"""A run of this many lines is given out, so that memory has work while the bitmaps still arrive."""

BURST_LINES = 8
"""No burst crosses a multiple of this, and so none crosses 4 KiB."""
OPEN_BURSTS, OPEN_WRITES = 8, 32
"""Bursts that are read, and written. Each line of a slab is written by a burst of its own."""

DISPATCH_STAGES = 5
"""From a fetched instruction to its issue. The first is a skid stage."""
HEADER_STAGES, CONVERTER_STAGES = 2, 4
"""In the loader, to the blocks of a slab from its header, and from plain operands."""
VERDICT_STAGES, RUN_STAGES = 3, 3
"""In the load filter, from a slab's end to its check, and on from there to its last run."""
WRITER_STAGES = 3
"""From finished values to the segment packer. The last is a skid stage."""


def finish_stages(dtype: DType) -> int:
    """From the D buffer to finished values. Integers are multiplied, and 8-bit values looked up.

    The last is a skid stage.
    """
    return 6 + (not dtype.floating) + (dtype.bits == 8)


class WalkerStages(NamedTuple):
    """The walker's pipeline, cut at each place where it drops or repeats an item.

    `read_bitmaps`, `select` and `align` each end a block, with a skid stage.
    """

    list_blocks: int
    """The last of these repeats a product for each of its blocks."""
    read_bitmaps: int
    locate: int
    """After these, a block with no live step is dropped."""
    choose: int
    """The last of these repeats a block for each of its steps, or packs."""
    select: int
    read_values: int
    """As a product leaves these it is finished, and an item that holds no step is dropped."""
    align: int


def walker_stages(pack: int) -> WalkerStages:
    if pack > 1:
        return WalkerStages(2, 4, locate=1, choose=4, select=2, read_values=3, align=2)
    return WalkerStages(2, 4, locate=0, choose=1, select=1, read_values=3, align=3)
