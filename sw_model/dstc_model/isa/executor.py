"""The golden executor: what a program does to memory, one instruction after another.

The hardware overlaps instructions. Where that could show, because a WAIT is missing or a slot
names no slab, the program has no defined result, and the executor says so.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dstc_model.config import Config
from dstc_model.encoding import answers
from dstc_model.encoding.batch import Batch, Packets, Side
from dstc_model.encoding.pieces import bits_of, value_offsets
from dstc_model.errors import DstcError
from dstc_model.workloads import Array, Indices

from . import activation
from .instructions import (
    INSTRUCTION_BYTES,
    VERSIONS,
    Addressed,
    Instruction,
    Load,
    LoadC,
    LoadIf,
    Pad,
    Pool,
    Row,
    SpConv,
    SpWMMA,
    Store,
    StoreClip,
    Target,
    Wait,
    decode,
)
from .memory import (
    HEADER,
    LINE_BYTES,
    block_bits,
    capacity,
    condense,
    lines_for,
    pack_slab,
    store_lines,
)
from .registers import FAULTS, Fault, Launch
from .slabs import Loaded, Packed, Walk

Memory = NDArray[np.uint8]
"""Everything from BASE upwards. The bus answers any other address with an error."""


class Faulted(DstcError):
    """The hardware would end the job with this cause."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(f"the job ended with fault {fault.name}: {FAULTS[fault]}")
        self.fault = fault


class Undefined(DstcError):
    """The result depends on timing, or on what an earlier job left behind."""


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
    """A slab's `needed_lines`."""
    walk: Walk | None = None


def execute(config: Config, memory: Memory, launch: Launch) -> None:
    """Run a job, changing `memory`. May raise `Faulted` or `Undefined`."""
    for _ in effects(config, memory, launch):
        pass


def effects(config: Config, memory: Memory, launch: Launch) -> Iterator[Effect]:
    """`execute`, an instruction at a time."""
    machine = _Machine(config, memory, launch)
    for address in machine.program[::INSTRUCTION_BYTES]:
        if address + INSTRUCTION_BYTES > len(memory):
            raise Faulted(Fault.READ)
        yield machine.run(decode(memory[address : address + INSTRUCTION_BYTES].tobytes()))
    if machine.in_tile or machine.pool is not None:
        raise Faulted(Fault.SEQUENCE)


@dataclass
class _Resident:
    slab: Loaded
    rows: range
    lines: range
    fetched: NDArray[np.bool_] | None
    """After a LOADIF, the steps whose values a product may read."""
    load: int
    last_product: int = 0


class _Machine:
    """Loads and products are numbered from 1; `*_done` are those known to have finished."""

    def __init__(self, config: Config, memory: Memory, launch: Launch) -> None:
        self.config, self.memory, self.launch = config, memory, launch
        self.core = config.inner
        self.program = range(launch.program, launch.program + launch.length * INSTRUCTION_BYTES)
        self.slabs: dict[int, dict[int, _Resident]] = {pad: {} for pad in Pad}
        self.loads = self.loads_done = self.products = self.products_done = self.c_load = 0
        self.being_read: list[tuple[int, range]] = []
        self.being_written: set[int] = set()
        self.empty = self.latest_a = Loaded.of(self.core)
        self.c: NDArray[np.uint32] | None = None
        self.pool: Array | None = None
        self.rows: dict[int, Row] = {}
        self.pieces: list[tuple[Packed, Packed]] = []

    @property
    def in_tile(self) -> bool:
        return self.c is not None or bool(self.pieces)

    def run(self, instruction: Instruction | None) -> Effect:
        config = self.config
        if isinstance(instruction, Addressed) and instruction.address % LINE_BYTES:
            raise Faulted(Fault.ALIGNMENT)
        match instruction:
            case None:
                raise Faulted(Fault.INSTRUCTION)
            case Target():
                if instruction not in (Target.of(config, version) for version in VERSIONS):
                    raise Faulted(Fault.TARGET)
            case Load() | LoadIf():
                return self.load(instruction)
            case LoadC():
                return Effect(instruction, self.load_c(instruction))
            case SpWMMA():
                return self.multiply(instruction, instruction.widened(config.tile))
            case SpConv():
                return self.multiply(instruction, instruction)
            case Store() | StoreClip():
                return self.store(instruction)
            case Pool():
                self.pool, tile = self.take_sums()
                return Effect(instruction, tile=tile)
            case Row():
                self.set_row(instruction)
            case Wait():
                self.loads_done = max(self.loads_done, self.loads - instruction.loads)
                self.products_done = max(self.products_done, self.products - instruction.products)
                self.forget_reads(self.loads_done)
                if instruction.stores:
                    self.being_written.clear()
        return Effect(instruction)

    def load(self, load: Load | LoadIf) -> Effect:
        config = self.config
        if load.pad > max(Pad):
            raise Faulted(Fault.SCRATCHPAD)
        self.loads += 1
        blocks, count = HEADER.unpack_from(self.read(load.address, 1).tobytes())
        rows = range(load.row, load.row + blocks.bit_count())
        lines = range(load.line, load.line + lines_for(count * config.dtype.bits))
        room = capacity(config, Pad(load.pad))
        if rows.stop > room.rows or lines.stop > room.lines:
            raise Faulted(Fault.SCRATCHPAD)

        stored = self.read(load.address + LINE_BYTES, lines_for(len(rows) * block_bits(config)))
        slab = Loaded.of(config, blocks, stored)
        if slab.offsets[-1] != count:
            raise Faulted(Fault.BITMAP)
        fetched = (self.latest_a if isinstance(load, LoadIf) else slab).bitmaps != 0
        spans = slab.needed_lines(config, fetched)
        values = self.read_some(load.address + LINE_BYTES + len(stored), len(lines), spans)
        slab = slab._replace(values=values.view(slab.values.dtype)[:count])
        zeros = np.flatnonzero(slab.values.view(config.dtype.operand) == 0)
        if fetched[np.searchsorted(slab.offsets, zeros, "right") - 1].any():
            raise Undefined("a slab has a zero among its values")
        own = slab.values.view(config.dtype.sides[load.pad == Pad.B])
        slab = slab._replace(values=bits_of(own.astype(self.core.dtype.operand, copy=False)))
        if load.pad != Pad.B:
            self.latest_a = slab

        slabs = self.slabs[load.pad]
        for slot, old in list(slabs.items()):
            lost = slot == load.slot or _overlap(old.rows, rows) or _overlap(old.lines, lines)
            if lost and slabs.pop(slot).last_product > self.products_done:
                raise Undefined("a LOAD overwrites a slab that a product may still be reading")
        sieve = fetched if isinstance(load, LoadIf) else None
        slabs[load.slot] = _Resident(slab, rows, lines, sieve, self.loads)
        read = 1 + len(stored) // LINE_BYTES + int((spans[:, 1] - spans[:, 0]).sum())
        return Effect(load, read, spans=spans)

    def load_c(self, load: LoadC) -> int:
        if self.in_tile:
            raise Faulted(Fault.SEQUENCE)
        self.loads = self.c_load = self.loads + 1
        lines, tile = store_lines(self.config, encode=False), self.config.tile
        self.c = self.read(load.address, lines).view(np.uint32).reshape(1, tile, tile).copy()
        return lines

    def multiply(self, instruction: Instruction, product: SpConv) -> Effect:
        tile = self.config.tile
        if product.shift >= 2 * tile or product.mask >> tile:
            raise Faulted(Fault.INSTRUCTION)
        self.products += 1
        weights, (first, start) = self.use(Pad.B, product.b), divmod(product.shift, tile)
        in_head = (1 << tile - start) - 1
        slots, head, tail = (product.a0, product.a1), self.empty, self.empty
        if product.mask & in_head:
            head = self.use(first, slots[first]).slab
        if product.mask & ~in_head:
            tail = self.use(1 - first, slots[1 - first]).slab
        walk = Walk(head, tail, weights.slab.from_block(product.skip), start)
        live, a, b = walk.steps(product.mask, tile)
        if weights.fetched is not None and not weights.fetched[-len(walk.b.bitmaps) :][live].all():
            raise Undefined("a product needs values that a LOADIF passed over")
        a, b = (b, a) if product.transpose else (a, b)
        self.pieces.append((a, b))
        return Effect(instruction, steps=(live, a.bitmaps, b.bitmaps), walk=walk)

    def set_row(self, row: Row) -> None:
        scales = row.shift or row.multiplier or row.zero
        if max(row.row, row.source) >= self.config.tile or (scales and self.config.dtype.floating):
            raise Faulted(Fault.INSTRUCTION)
        self.rows[row.row] = row

    def store(self, store: Store | StoreClip) -> Effect:
        config, launch = self.config, self.launch
        most = LINE_BYTES * store_lines(config, bool(store.encode))
        if store.address < launch.output_start or store.address + most > launch.output_end:
            raise Faulted(Fault.OUTPUT)
        (sums, tile), shift = self.take_sums(), 0
        if isinstance(store, Store):
            sums, shift = activation.relu(sums) if store.relu else sums, store.shift
        else:
            sums = self.by_rows(sums) if store.by_rows else sums
            sums = activation.clip(sums, config.dtype, store.low, store.high)
        data = sums.tobytes()
        if store.encode:
            bitmaps, values = condense(config, activation.narrow(sums, config.dtype, shift))
            data = pack_slab(config, np.flatnonzero(bitmaps), bitmaps[bitmaps != 0], values)
        self.write(store.address, data)
        return Effect(store, len(data) // LINE_BYTES, tile=tile)

    def by_rows(self, sums: Array) -> Array:
        if len(self.rows) < len(sums):
            raise Undefined("a STORECLIP goes by a row that no ROW has set")
        rows = (self.rows[row] for row in range(len(sums)))
        source, *scaling = np.array([(r.source, r.multiplier, r.shift, r.zero) for r in rows]).T
        if self.config.dtype.floating:
            return np.asarray(sums[source])
        return activation.scaled(sums[source], *(each[:, None] for each in scaling))

    def take_sums(self) -> tuple[Array, Tile]:
        """End the tile, and empty the pool into it."""
        config, side = self.config, self.config.tile
        bits = np.zeros((1, side, side), np.uint32) if self.c is None else self.c.copy()
        batch = self.end_tile()
        answers.accumulate(bits, batch, self.core)
        tile = Tile(batch, int(np.count_nonzero(answers.drained(batch, self.core))))
        sums, held, self.pool = bits[0].view(config.dtype.sum), self.pool, None
        self.forget_reads(self.c_load)  # the tile has its C, so that load has finished
        return sums if held is None else activation.larger(sums, held), tile

    def end_tile(self) -> Batch:
        config, sides = self.core, []
        nothing = Packed(np.zeros(1, np.uint64), bits_of(np.zeros(0, config.dtype.operand)))
        for pieces in zip(*self.pieces, (nothing, nothing), strict=True):
            bitmaps, values = map(np.concatenate, zip(*pieces, strict=True))
            sides.append(Side(bitmaps, value_offsets(bitmaps), values))
        c = Packets.none(1, config)
        if self.c is not None:
            c = Packets.of(self.c, config, keep=np.ones(config.beats, np.bool_))
        self.c, self.pieces = None, []
        return Batch(np.array([0, len(bitmaps)]), sides[0], sides[1], c)

    def use(self, pad: int, slot: int) -> _Resident:
        if (slab := self.slabs[pad].get(slot)) is None:
            raise Undefined(f"slot {slot} of {Pad(pad).name} names no slab")
        if slab.load > self.loads_done:
            raise Undefined("a product reads a slab that may still be loading")
        slab.last_product = self.products
        return slab

    def read(self, address: int, lines: int) -> Memory:
        span = range(address, address + lines * LINE_BYTES)
        stored = span.stop > self.launch.output_start and span.start < self.launch.output_end
        if stored and not self.being_written.isdisjoint(span[::LINE_BYTES]):
            raise Undefined("a load reads what a STORE may still be writing")
        if span.stop > len(self.memory):
            raise Faulted(Fault.READ)
        if stored:  # nothing else can be written
            self.being_read.append((self.loads, span))
        return self.memory[span.start : span.stop]

    def read_some(self, address: int, count: int, spans: Indices) -> Memory:
        """Lines outside the spans are not read, and are given as zeros."""
        lines = np.zeros(count * LINE_BYTES, np.uint8)
        edges = np.flatnonzero(np.bincount(spans.ravel()) % 2)  # spans that touch are one
        for first, end in edges.reshape(-1, 2).tolist():
            start, stop = first * LINE_BYTES, end * LINE_BYTES
            lines[start:stop] = self.read(address + start, end - first)
        return lines

    def write(self, address: int, data: bytes) -> None:
        span = range(address, address + len(data))
        if _overlap(span, self.program) or any(_overlap(span, r) for _, r in self.being_read):
            raise Undefined("a STORE overwrites what may still be read")
        if span.stop > len(self.memory):
            raise Faulted(Fault.WRITE)
        self.being_written.update(span[::LINE_BYTES])
        self.memory[span.start : span.stop] = np.frombuffer(data, np.uint8)

    def forget_reads(self, done: int) -> None:
        self.being_read = [(load, span) for load, span in self.being_read if load > done]


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop and bool(one) and bool(other)
