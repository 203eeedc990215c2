"""The accelerator's queue depths and pipeline stage counts, for the hardware and its timing model.

The hardware builds its queues from these. It counts its stages as it is elaborated, and raises if
a count differs from the one here.
"""

from typing import NamedTuple

LOAD_QUEUE, PRODUCT_QUEUE, STORE_QUEUE = 16, 8, 4
"""Instructions that can be issued ahead without holding up those behind them."""

FETCH_QUEUE, FETCH_LINES = 8, 4
"""Lines of the program that may wait for their issue, and that are asked for at once."""

HEADERS_AHEAD, FILTER_QUEUE, SLABS_AHEAD, RUNS_AHEAD, OPEN_READS = 2, 1, 3, 96, 10
"""The loader's queues. There must be more runs than a slab has blocks."""
LONG_RUN = 32
"""A run of this many lines is given out, so that memory has work while the bitmaps still arrive."""

BURST_LINES = 8
"""No burst crosses a multiple of this, and so none crosses 4 KiB."""
OPEN_BURSTS = 8
"""In each direction."""

DISPATCH_STAGES = 2
"""From a fetched instruction to its issue."""
REQUEST_STAGES, ARRIVAL_STAGES = 1, 1
"""In the loader, before a read goes to the bus, and after a line has come from it."""
FILTER_BLOCK_STAGES, FILTER_RUN_STAGES = 2, 3
"""In the load filter, from a slab to its blocks, and from a block's bitmaps to its run."""


def store_stages(floating: bool) -> int:
    """From the D buffer to the line packer. Integer sums take two more, to be scaled."""
    return 5 if floating else 7


class WalkerStages(NamedTuple):
    """The walker's pipeline, cut at each place where it drops or repeats an item."""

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
        return WalkerStages(2, 4, locate=1, choose=3, select=2, read_values=3, align=2)
    return WalkerStages(2, 4, locate=0, choose=1, select=1, read_values=2, align=3)
