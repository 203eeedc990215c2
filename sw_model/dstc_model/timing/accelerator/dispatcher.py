"""From what the executor did for an instruction to the work of the modelled units."""

from typing import assert_never

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding.packing import packs_within
from dstc_model.isa import instructions as isa
from dstc_model.isa.effect import Effect
from dstc_model.isa.memory import LINE_BYTES, SLAB_BLOCKS, block_steps
from dstc_model.isa.registers import CAUSES, Launch
from dstc_model.isa.slabs import Walk
from dstc_model.jit import jit
from dstc_model.timing.core.timeline import Timeline
from dstc_model.workloads import Array, Indices

from .clock import PAST_THE_END, issue
from .machine import (
    LOADS,
    NOTHING,
    POOL,
    PRODUCTS,
    RING,
    SETTING,
    STATE,
    STORES,
    WRITE,
    Item,
    at_start,
)
from .receiving import describe_load
from .storing import describe_store

_ANY = isa.ANY, isa.ANY, isa.ANY


class Scoreboard:
    """What does not fit a queue's item goes into a row of the machine's tables."""

    def __init__(self, config: Config, launch: Launch, latency: int) -> None:
        self._config, self._engine = config, Timeline.of(config)
        self._state = at_start(config, launch, latency)
        self._tables = {name: self._state[name][0] for name in STATE.names or ()}
        self._loads = self._products = self._stores = 0
        self._awaits_c = False

    def issue(self, effect: Effect) -> None:
        """Run the cycles up to this instruction's."""
        match instruction := effect.instruction:
            case isa.Load() | isa.LoadIf() | isa.LoadAll() | isa.LoadPlain() | isa.LoadVector():
                self._load(effect, instruction.address)
            case isa.LoadC() | isa.LoadBias():
                self._awaits_c = True
                self._load(effect, instruction.address)
            case isa.SpWMMA() | isa.SpConv() | isa.SpGather():
                self._multiply(effect)
            case isa.Store() | isa.StoreClip() | isa.StoreSlab() | isa.StorePlain():
                row, self._stores = self._stores % RING, self._stores + 1
                describe_store(self._config, self._tables, row, instruction, effect)
                self._end_tile(effect, WRITE, row)
            case isa.Pool() | isa.PoolRows():
                self._end_tile(effect, POOL)
            case isa.Row():
                self._run(1 << STORES, (0, SETTING, 1))
            case isa.Scales() | isa.Table():
                self._run(1 << STORES, (0, SETTING, isa.TABLE_WORDS))
            case isa.Wait(loads, products, stores):
                self._run(0, allowed=(loads, products, 0 if stores else isa.ANY))
            case isa.WaitStores(stores):
                self._run(0, allowed=(isa.ANY, isa.ANY, stores))
            case isa.Target() | isa.Finish():
                self._run(0)
            case _:
                assert_never(instruction)

    def finish(self) -> None:
        """Run until all is at rest."""
        self._run(PAST_THE_END, allowed=(0, 0, 0))

    @property
    def counters(self) -> dict[str, int]:
        """The cycles so far, by their causes."""
        return {f"{c}_cycles": int(n) for c, n in zip(CAUSES, self._tables["causes"], strict=True)}

    def _run(self, queues: int, item: Item = NOTHING, allowed: Item = _ANY) -> None:
        issue(self._state, self._engine, int(queues), item, allowed)

    def _load(self, effect: Effect, address: int) -> None:
        row, self._loads = self._loads % RING, self._loads + 1
        section = describe_load(self._config, self._tables, row, effect)
        self._run(1 << LOADS, (row, section, address // LINE_BYTES))

    def _multiply(self, effect: Effect) -> None:
        assert effect.steps and effect.walk
        live, a, b = effect.steps
        row, blocks = self._next_row(len(a) > 0), effect.walk.blocks
        firsts = _packs(self._config, effect.walk, live, a, b)
        depth = block_steps(self._config)
        _describe_product(self._state, row, a, b, firsts, live, np.uint64(blocks), depth)
        self._tables["blocks"][row] = blocks.bit_count()
        self._run(1 << PRODUCTS, (row, 0, 0))

    def _end_tile(self, effect: Effect, kind: int, store_row: int = 0) -> None:
        """An empty step goes through the walker, and ends the tile."""
        assert effect.tile
        tables, row = self._tables, self._next_row(True, drained=effect.tile.beats)
        tables["a"][row, 0] = tables["b"][row, 0] = 0
        tables["firsts"][row, 1] = tables["block_packs"][row, 1] = tables["blocks"][row] = 1
        self._run(1 << PRODUCTS | 1 << STORES, (row, kind, store_row))

    def _next_row(self, has_steps: bool, drained: int = 0) -> int:
        """C enters before a tile's first step."""
        row, self._products = self._products % RING, self._products + 1
        self._tables["drained"][row] = drained
        self._tables["with_c"][row] = self._awaits_c and has_steps
        self._awaits_c &= not has_steps
        return row


@jit
def _describe_product(
    state: Array,
    row: int,
    a: Array,
    b: Array,
    firsts: Indices,
    live: Indices,
    blocks: np.uint64,
    depth: int,
) -> None:
    """Its steps, where each pack starts, and how many packs come before each block it visits."""
    m, pack, visited = state[0], 0, 0
    for step in range(len(a)):
        m.a[row, step], m.b[row, step] = a[step], b[step]
    m.block_packs[row, 1] = 0
    for block in range(SLAB_BLOCKS):
        if np.int64(blocks) >> block & 1:
            while firsts[pack] < len(a) and live[firsts[pack]] < (block + 1) * depth:
                pack += 1
                m.firsts[row, pack] = firsts[pack]
            visited += 1
            m.block_packs[row, visited] = pack


def _packs(config: Config, walk: Walk, live: Indices, a: Array, b: Array) -> Indices:
    """The walker's packs stay within a block, and within one read of each side's values."""
    if config.pack == 1:
        return np.arange(len(live) + 1)
    head, tail, early = walk.head, walk.tail, (1 << walk.start) - 1
    head_early, tail_early = (np.bitwise_count(each.bitmaps[live] & early) for each in (head, tail))
    a_begins = head.offsets[live] + tail.offsets[live] + head_early
    a_ends = head.offsets[live + 1] + tail.offsets[live] + tail_early
    blocks = live // block_steps(config)
    limits = (
        (blocks, blocks),
        (a_ends, a_begins + config.tile),
        (walk.b.offsets[live + 1], walk.b.offsets[live] + config.tile),
    )
    reach = np.minimum.reduce([ends.searchsorted(most, "right") for ends, most in limits])
    return packs_within(a.view(np.int64), b.view(np.int64), reach, config)
