"""The state of the modelled accelerator, in one record, and the queues that join its units.

A queue stands for a FIFO or for some stages of a pipeline: it holds so many items, and each can
leave so many cycles after it came. An item is three integers.
"""

from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from dstc_model.config import Config, queues
from dstc_model.config.design import SUM_BITS
from dstc_model.isa.instructions import INSTRUCTION_BYTES
from dstc_model.isa.memory import LINE_BYTES, SLAB_BLOCKS, block_bits, lines_for
from dstc_model.isa.registers import CAUSES, Launch
from dstc_model.jit import inner
from dstc_model.workloads import Array

Machine: TypeAlias = Any
"""A record of `STATE`."""
Item: TypeAlias = tuple[int, int, int]
NOTHING = 0, 0, 0
NO_ROW = -1
"""For an instruction that has none in the tables: a LOADC, or a ROW."""

FETCHED, DECODED, LOADS, PRODUCTS, STORES = range(5)
AWAITED, HEADERS, CHECKED, TARGETS, SLABS, RUNS, REQUEST, PURPOSES, LOADED = range(5, 14)
BURSTS, LINES = range(14, 16)
BLOCKS, LIVE_BLOCKS, LOCATED, STEPS = range(16, 20)
QUEUES = 20

RING = 128
"""More items than a queue holds, and more instructions than a unit has open."""
PER_LINE = LINE_BYTES // INSTRUCTION_BYTES
MOST_STEPS, MOST_PASSES = 8 * SLAB_BLOCKS, 4
_FIFO = _LINE_REGISTER = 1
"""Cycles through an empty FIFO, and through the register where the master gathers a line."""


def _depths_and_delays(config: Config, latency: int) -> dict[int, tuple[int, int]]:
    walker = queues.walker_stages(config.pack)

    def stages(count: int) -> tuple[int, int]:
        return count, count

    return {
        FETCHED: (queues.FETCH_QUEUE, _LINE_REGISTER + _FIFO),
        DECODED: stages(queues.DISPATCH_STAGES),
        LOADS: (queues.LOAD_QUEUE, _FIFO),
        AWAITED: (queues.HEADERS_AHEAD, _FIFO),
        HEADERS: (queues.HEADERS_AHEAD, _FIFO),
        CHECKED: (1, 2),  # the loader measures one slab, and then checks it
        TARGETS: (queues.SLABS_AHEAD, _FIFO),
        SLABS: (queues.FILTER_QUEUE + 1, _FIFO + queues.FILTER_BLOCK_STAGES),  # and the one in work
        RUNS: (queues.RUNS_AHEAD, queues.FILTER_RUN_STAGES + _FIFO),
        REQUEST: stages(queues.REQUEST_STAGES),
        PURPOSES: (queues.OPEN_READS, _FIFO),
        LOADED: (RING, 1),
        BURSTS: (queues.OPEN_BURSTS, _FIFO + latency),
        LINES: stages(_LINE_REGISTER + queues.ARRIVAL_STAGES),
        PRODUCTS: (queues.PRODUCT_QUEUE + walker.list_blocks, _FIFO + walker.list_blocks),
        BLOCKS: stages(walker.read_bitmaps + walker.locate),
        LIVE_BLOCKS: stages(walker.choose),
        LOCATED: stages(walker.select + walker.read_values),
        STEPS: stages(walker.align),
        STORES: (queues.STORE_QUEUE, _FIFO),
    }


_SIZES = "latency", "line_beats", "line_blocks", "line_groups", "tile_beats", "tile_groups"
_REGISTERS = {
    "dispatcher": ("now", "open_products"),
    "fetcher": ("program_left", "fetch_room", "fetch_address", "fetch_lines"),
    "reads": ("span_address", "span_lines", "beats_read", "burst_ended"),
    "loader": ("run_room", "lines_done", "groups_done", "sums_asked"),
    "load filter": ("block", "run_first", "run_end"),
    "walker": ("block_number", "pack"),
    "core": ("c_full", "c_beats", "core_free", "d_beats"),
    "storer": ("storer_stages", "storing", "d_free", "write_bursts", "write_free", "written"),
}
STATE = np.dtype(
    [
        *((name, np.int64) for name in chain(_SIZES, *_REGISTERS.values())),
        *((name, np.int64, QUEUES) for name in ("depth", "delay", "entered", "left")),
        ("items", np.int64, (QUEUES, RING, 4)),
        # A row for each open load, and then for each open product.
        ("spans", np.int64, (RING, SLAB_BLOCKS, 2)),
        *((name, np.int64, (RING, MOST_STEPS + 1)) for name in ("a", "b", "firsts")),
        ("block_packs", np.int64, (RING, SLAB_BLOCKS + 1)),
        *((name, np.int64, RING) for name in ("with_c", "drained")),
        ("passes", np.int64, (RING, MOST_PASSES, 2)),
        ("answered", np.int64, queues.OPEN_BURSTS),
        ("causes", np.int64, len(CAUSES)),
    ]
)


def at_start(config: Config, launch: Launch, latency: int) -> Array:
    """An array of one `Machine`."""
    state, line_bits = np.zeros(1, STATE), 8 * LINE_BYTES
    for name, value in {
        "latency": latency,
        "line_beats": line_bits // config.bus,
        "line_blocks": line_bits // block_bits(config),
        "line_groups": line_bits // (config.cols * SUM_BITS),
        "tile_beats": config.beats,
        "tile_groups": config.tile**2 // config.cols,
        "storer_stages": queues.store_stages(config.dtype.floating) + 2,  # its start, its packer
        "now": 1,  # the first cycle only starts the fetcher
        "core_free": config.beats + 1,  # it clears its sums after a reset
        "fetch_address": launch.program // LINE_BYTES,
        "program_left": lines_for(8 * INSTRUCTION_BYTES * launch.length),
        "fetch_room": queues.FETCH_QUEUE,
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
def put(m: Machine, queue: int, item: Item) -> None:
    place = m.items[queue, m.entered[queue] & RING - 1]
    place[0] = m.now + m.delay[queue]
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
