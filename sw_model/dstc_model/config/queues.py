"""How far the accelerator's units may run ahead of each other, in the hardware and in its model."""

LOAD_QUEUE, PRODUCT_QUEUE, STORE_QUEUE = 16, 8, 4
"""Instructions that can be issued ahead without holding up those behind them."""

FETCH_QUEUE, FETCH_LINES = 8, 4
"""Lines of the program that may wait for their issue, and that are asked for at once."""

HEADERS_AHEAD, SLABS_AHEAD, RUNS_AHEAD, OPEN_READS = 2, 3, 96, 10
"""The loader's queues. There must be more runs than a slab has blocks."""
LONG_RUN = 32
"""A run of this many lines is given out, so that memory has work while the bitmaps still arrive."""

BURST_LINES = 8
"""No burst crosses a multiple of this, and so none crosses 4 KiB."""
OPEN_BURSTS = 8
"""In each direction."""
