"""The state of the modelled accelerator, in one record, and the queues that join its units.

A queue stands for a FIFO or for some stages of a pipeline: it holds so many items, and each can
leave so many cycles after it came. An item is three integers.
"""

from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from dstc_model.config import Config, queues
from dstc_model.isa.instructions import INSTRUCTION_BYTES, MAX_LOAD_LINES
from dstc_model.isa.memory import LINE_BYTES, SLAB_BLOCKS, lines_for
from dstc_model.isa.registers import CAUSES, Launch
from dstc_model.isa.widths import fetched_lines, line_segments, segment_bits
from dstc_model.jit import inner
from dstc_model.workloads import Array

Machine: TypeAlias = Any
"""A record of `STATE`."""
Item: TypeAlias = tuple[int, int, int]
NOTHING = 0, 0, 0
HEADER, BITMAPS, VALUES, LAST_VALUES, WHOLE, PLAIN, SUMS = range(7)
"""What a read is for. A LOAD or a LOADIF goes through the first four."""
WRITE, POOL, SETTING = range(3)
"""What the storer is given."""

FETCHED, DECODED, LOADS, PRODUCTS, STORES = range(5)
AWAITED, HEADERS, TARGETS, RUNS, REQUEST, PURPOSES, LOADED, BIASES = range(5, 13)
BURSTS, SEGMENTS, ANSWERS = range(13, 16)
BLOCKS, LIVE_BLOCKS, LOCATED, STEPS = range(16, 20)
QUEUES = 20

NEVER = 1 << 62
"""When the D buffer is free, until the storer has started on it."""
RING = 128
"""More items than a queue holds, and more instructions than a unit has open."""
PER_LINE = LINE_BYTES // INSTRUCTION_BYTES
MOST_STEPS = 8 * SLAB_BLOCKS
MOST_READ_SEGMENTS, MOST_WRITTEN_SEGMENTS = PER_LINE * MAX_LOAD_LINES, PER_LINE * 128
"""No segment is shorter than an instruction."""
_FIFO = _GATHERING = 1
"""Cycles through an empty FIFO, and through the register where the master gathers a segment."""


def _depths_and_delays(config: Config, latency: int) -> dict[int, tuple[int, int]]:
    walker = queues.walker_stages(config.pack)

    def stages(count: int, skids: int = 1) -> tuple[int, int]:
        return count + skids * (queues.SKID - 1), count

    return {
        FETCHED: (fetched_lines(config) * line_segments(config), _GATHERING + _FIFO),
        DECODED: stages(queues.DISPATCH_STAGES),
        LOADS: (queues.LOAD_QUEUE, _FIFO),
        AWAITED: (queues.HEADERS_AHEAD, _FIFO),
        HEADERS: (queues.HEADERS_AHEAD, _FIFO),
        TARGETS: (queues.SLABS_AHEAD, _FIFO),
        RUNS: (queues.RUNS_AHEAD, queues.VERDICT_STAGES + queues.RUN_STAGES + _FIFO),
        REQUEST: stages(1),
        PURPOSES: (queues.OPEN_READS, _FIFO),
        LOADED: (queues.ENDING_LOADS, _FIFO),
        BIASES: (queues.BIASES_AHEAD, 2),  # a tile's C is counted, and then read
        BURSTS: (queues.OPEN_BURSTS, _FIFO + latency),
        SEGMENTS: stages(_GATHERING + 1),
        ANSWERS: (RING, latency),
        PRODUCTS: (queues.PRODUCT_QUEUE + walker.list_blocks, _FIFO + walker.list_blocks),
        BLOCKS: stages(walker.read_bitmaps + walker.locate),
        LIVE_BLOCKS: stages(walker.choose, skids=0),
        LOCATED: stages(walker.select + walker.read_values),
        STEPS: stages(walker.align),
        STORES: (queues.STORE_QUEUE, _FIFO),
    }


_SIZES = "latency", "line_segments", "segment_beats", "fetch_at_once", "finish_stages"
_REGISTERS = {
    "dispatcher": ("now", "last_issue", "open_products", "open_stores"),
    "fetcher": ("program_left", "fetch_room", "fetch_address", "fetch_lines"),
    "reads": ("span_address", "span_lines", "beats_read", "burst_ended"),
    "requester": ("run_room", "measured", "unasked", "plain_row", "claimed"),
    "receiver": ("begun", "segments_done", "segment_cycle", "padding", "receiver_free", "judged"),
    "converter": ("converter_free",),
    "load filter": ("block", "run_first", "run_end"),
    "C buffer": ("c_room", "c_claims", "c_beats"),
    "walker": ("block_number", "pack"),
    "core": ("core_free", "d_beats"),
    "storer": ("storer_free", "d_free", "d_full", "segment_taken"),
    "writes": ("write_bursts", "write_opened", "write_free"),
}
_FOR_EACH_LOAD = {
    "size": (),  # its blocks, or the rows of a plain one
    "first_lines": (),  # that it asks for at once, or for a LOAD those of its bitmaps
    "spans": (SLAB_BLOCKS, 2),
    "segment_cycles": (MOST_READ_SEGMENTS,),  # for which the receiver holds each; 0 for padding
    "bias": (2,),  # the beats of a tile's C, and the words that they take in the C buffer
}
_FOR_EACH_PRODUCT = {
    **dict.fromkeys(("a", "b", "firsts"), (MOST_STEPS + 1,)),
    "block_packs": (SLAB_BLOCKS + 1,),
    "blocks": (),
    "with_c": (),
    "drained": (),  # the beats of D, if it ends a tile
}
_FOR_EACH_STORE = {
    "pace": (3,),  # the cycles in which it reads the D buffer, those in all, and its segments
    "written": (MOST_WRITTEN_SEGMENTS, 2),  # each segment's cycle, and whether it opens a burst
}
STATE = np.dtype(
    [
        *((name, np.int64) for name in chain(_SIZES, *_REGISTERS.values())),
        *((name, np.int64, QUEUES) for name in ("depth", "delay", "entered", "left")),
        ("items", np.int64, (QUEUES, RING, 4)),
        *(
            (name, np.int64, (RING, *shape))
            for name, shape in (_FOR_EACH_LOAD | _FOR_EACH_PRODUCT | _FOR_EACH_STORE).items()
        ),
        ("answered", np.int64, queues.OPEN_WRITES),
        ("causes", np.int64, len(CAUSES)),
    ]
)


def at_start(config: Config, launch: Launch, latency: int) -> Array:
    """An array of one `Machine`."""
    state = np.zeros(1, STATE)
    for name, value in {
        "latency": latency,
        "line_segments": line_segments(config),
        "segment_beats": segment_bits(config) // config.bus,
        "finish_stages": queues.finish_stages(config.dtype),
        "c_room": config.beats,
        "now": 1,  # the first cycle only starts the fetcher
        "core_free": config.beats + 1,  # it clears its sums after a reset
        "fetch_address": launch.program // LINE_BYTES,
        "program_left": lines_for(8 * INSTRUCTION_BYTES * launch.length),
        "fetch_room": fetched_lines(config),
        "fetch_at_once": fetched_lines(config) // 2,
        "run_room": queues.RUNS_AHEAD,
    }.items():
        state[name] = value
    state["causes"][0, list(CAUSES).index("fetch")] = 1
    for queue, (depth, delay) in _depths_and_delays(config, latency).items():
        state["depth"][0, queue], state["delay"][0, queue] = depth, delay
    return state


@inner
def length(m: Machine, queue: int) -> Any:
    return m.entered[queue] - m.left[queue]


@inner
def has_room(m: Machine, queue: int) -> Any:
    return m.entered[queue] - m.left[queue] < m.depth[queue]


@inner
def has_item(m: Machine, queue: int) -> Any:
    """Whether the oldest item can leave in this cycle."""
    oldest = m.left[queue]
    return oldest < m.entered[queue] and m.items[queue, oldest & RING - 1, 0] <= m.now


@inner
def put(m: Machine, queue: int, item: Item, later: int = 0) -> None:
    """Add an item, as if so many cycles `later`."""
    place = m.items[queue, m.entered[queue] & RING - 1]
    place[0] = m.now + later + m.delay[queue]
    place[1], place[2], place[3] = item
    m.entered[queue] += 1


@inner
def head(m: Machine, queue: int) -> Item:
    place = m.items[queue, m.left[queue] & RING - 1]
    return place[1], place[2], place[3]


@inner
def take(m: Machine, queue: int) -> Item:
    item = head(m, queue)
    m.left[queue] += 1
    return item
