"""The golden executor: what a program does to memory, one instruction after another.

The hardware overlaps instructions. Where that could show, because a WAIT is missing or a slot
names no slab, the program has no defined result, and the executor says so.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.encoding import answers
from dstc_model.encoding.batch import Batch, Packets, Side
from dstc_model.encoding.pieces import bits_of, value_offsets
from dstc_model.errors import DstcError
from dstc_model.workloads import Array, Indices

from . import activation
from .checks import static_fault
from .effect import Effect, Tile
from .finisher import Finisher
from .instructions import (
    INSTRUCTION_BYTES,
    AnyStore,
    Bias,
    Finish,
    Instruction,
    Load,
    LoadAll,
    LoadBias,
    LoadC,
    LoadIf,
    LoadPlain,
    LoadVector,
    Pad,
    Pool,
    PoolRows,
    Row,
    Scales,
    SpConv,
    SpGather,
    SpWMMA,
    Store,
    StoreClip,
    StorePlain,
    StoreSlab,
    Table,
    Wait,
    WaitStores,
    decode,
)
from .memory import (
    HEADER,
    LINE_BYTES,
    Size,
    bitmap_lines,
    capacity,
    condense,
    dense_size,
    lines_for,
    pack_slab,
)
from .registers import FAULTS, Fault, Launch, Undefined
from .slabs import Loaded, Packed, Walk, gathered

__all__ = ["Faulted", "Memory", "Undefined", "effects", "execute"]

Memory = NDArray[np.uint8]
"""Everything from BASE upwards. The bus answers any other address with an error."""


class Faulted(DstcError):
    """The hardware would end the job with this cause."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(f"the job ended with fault {fault.name}: {FAULTS[fault]}")
        self.fault = fault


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


_SlabLoad: TypeAlias = Load | LoadIf | LoadAll | LoadPlain | LoadVector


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
        self.stores = 0
        self.being_written: dict[int, int] = {}
        """For each line's address, the last store to it."""
        self.empty = self.latest_a = Loaded.of(self.core)
        self.c: NDArray[np.uint32] | None = None
        self.c_rows = 0
        self.pool: Array | None = None
        self.finisher = Finisher(config)
        self.pieces: list[tuple[Packed, Packed]] = []

    @property
    def in_tile(self) -> bool:
        return self.c is not None or bool(self.pieces)

    def run(self, instruction: Instruction | None) -> Effect:
        config = self.config
        if fault := static_fault(instruction, config, self.launch):
            raise Faulted(fault)
        assert instruction
        match instruction:
            case Load() | LoadIf() | LoadAll():
                return self.load(instruction)
            case LoadPlain() | LoadVector():
                return self.load_plain(instruction)
            case LoadC() | LoadBias():
                return Effect(instruction, self.load_c(instruction))
            case SpWMMA():
                return self.multiply(instruction, instruction.widened(config.tile))
            case SpConv() | SpGather():
                return self.multiply(instruction, instruction)
            case Store() | StoreClip() | StoreSlab() | StorePlain():
                return self.store(instruction)
            case Pool() | PoolRows():
                sums, tile = self.take_sums()
                self.pool = sums[: instruction.rows] if isinstance(instruction, PoolRows) else sums
                return Effect(instruction, tile=tile)
            case Row() | Scales() | Finish() | Table():
                self.finisher.set(instruction)
            case WaitStores():
                self.forget_writes(self.stores - instruction.stores)
            case Wait():
                self.loads_done = max(self.loads_done, self.loads - instruction.loads)
                self.products_done = max(self.products_done, self.products - instruction.products)
                self.forget_reads(self.loads_done)
                if instruction.stores:
                    self.being_written.clear()
        return Effect(instruction)

    def load(self, load: Load | LoadIf | LoadAll) -> Effect:
        config, whole = self.config, isinstance(load, LoadAll)
        self.loads += 1
        first = self.read(load.address, load.lines if isinstance(load, LoadAll) else 1)
        blocks, count = HEADER.unpack_from(first[:LINE_BYTES].tobytes())
        size = Size(blocks.bit_count(), lines_for(count * config.dtype.bits))
        self.check_room(load, size)
        period = 1 << load.diagonal >> 1 if isinstance(load, LoadAll) else 0
        before_values = 1 + bitmap_lines(config, size.rows, bool(period))
        if whole and (before_values + size.lines) * LINE_BYTES > len(first):
            raise Faulted(Fault.BITMAP)

        stored = self.read(load.address + LINE_BYTES, before_values - 1)
        slab = Loaded.of(config, blocks, stored, period)
        if slab.offsets[-1] != count:
            raise Faulted(Fault.BITMAP)
        fetched = (self.latest_a if isinstance(load, LoadIf) else slab).bitmaps != 0
        spans = slab.needed_lines(config, fetched)
        values = self.read_some(load.address + before_values * LINE_BYTES, size.lines, spans)
        slab = slab._replace(values=values.view(slab.values.dtype)[:count])
        zeros = np.flatnonzero(slab.values.view(config.dtype.operand) == 0)
        if fetched[np.searchsorted(slab.offsets, zeros, "right") - 1].any():
            raise Undefined("a slab has a zero among its values")
        self.admit(load, slab, size, fetched if isinstance(load, LoadIf) else None)
        read = before_values + int((spans[:, 1] - spans[:, 0]).sum())
        return Effect(load, len(first) // LINE_BYTES if whole else read, spans=spans)

    def load_plain(self, load: LoadPlain | LoadVector) -> Effect:
        """Each row of a matrix is a read of its own, of the lines that it touches."""
        config, operand = self.config, self.config.dtype.operand
        self.loads += 1
        if isinstance(load, LoadPlain):
            starts = [load.address + n * load.pitch for n in range(load.rows)]
            length, steps, width = load.columns, load.rows, load.columns
        else:
            starts, length, steps, width = [load.address], load.count, load.count << load.copies, 1
        self.check_room(load, size := dense_size(config, steps, width))
        spans = _line_spans(starts, length * operand.itemsize)
        rows = [
            self.read(first * LINE_BYTES, end - first)[start % LINE_BYTES :].view(operand)[:length]
            for start, (first, end) in zip(starts, spans.tolist(), strict=True)
        ]
        pieces = np.zeros((steps, config.tile), operand)
        if isinstance(load, LoadPlain):
            pieces[:, :length] = rows
        else:
            step = np.arange(steps)
            pieces[step, step % (1 << load.copies)] = rows[0][step >> load.copies]
        self.admit(load, Loaded.of_pieces(config, pieces), size)
        return Effect(load, int(np.diff(spans).sum()), spans=spans)

    def check_room(self, load: _SlabLoad, size: Size) -> None:
        room = capacity(self.config, Pad(load.pad))
        if load.row + size.rows > room.rows or load.line + size.lines > room.lines:
            raise Faulted(Fault.SCRATCHPAD)

    def admit(
        self, load: _SlabLoad, slab: Loaded, size: Size, fetched: Array | None = None
    ) -> None:
        """Put a slab into its scratchpad, in place of whatever it overwrites."""
        values = slab.values.view(self.config.dtype.sides[load.pad == Pad.B])
        slab = slab._replace(values=bits_of(values.astype(self.core.dtype.operand, copy=False)))
        if load.pad != Pad.B:
            self.latest_a = slab
        rows, lines = (
            range(load.row, load.row + size.rows),
            range(load.line, load.line + size.lines),
        )
        slabs = self.slabs[load.pad]
        for slot, old in list(slabs.items()):
            lost = slot == load.slot or _overlap(old.rows, rows) or _overlap(old.lines, lines)
            if lost and slabs.pop(slot).last_product > self.products_done:
                raise Undefined("a LOAD overwrites a slab that a product may still be reading")
        slabs[load.slot] = _Resident(slab, rows, lines, fetched, self.loads)

    def load_c(self, load: LoadC | LoadBias) -> int:
        if self.in_tile:
            raise Faulted(Fault.SEQUENCE)
        self.loads = self.c_load = self.loads + 1
        tile = self.config.tile
        rows, form = (
            (load.rows, load.form) if isinstance(load, LoadBias) else (tile, Bias.WHOLE_ROWS)
        )
        shape = [(rows, 1), (1, tile), (rows, tile)][form]
        lines = lines_for(prod(shape) * SUM_BITS)
        self.c, self.c_rows = np.zeros((1, tile, tile), np.uint32), rows
        self.c[0, :rows] = (
            self.read(load.address, lines).view(np.uint32)[: prod(shape)].reshape(shape)
        )
        return lines

    def multiply(self, instruction: Instruction, product: SpConv | SpGather) -> Effect:
        tile = self.config.tile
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
        if isinstance(product, SpGather):
            a = a._replace(bitmaps=gathered(a.bitmaps, product.mask, product.rows))
        a, b = (b, a) if product.transpose else (a, b)
        self.pieces.append((a, b))
        return Effect(instruction, steps=(live, a.bitmaps, b.bitmaps), walk=walk)

    def store(self, store: AnyStore) -> Effect:
        self.stores += 1
        sums, tile = self.take_sums()
        values, clipped = self.finisher.finished(sums, store)
        if isinstance(store, StorePlain):
            runs = {store.address + n * store.pitch: row.tobytes() for n, row in enumerate(values)}
        elif isinstance(store, StoreSlab) or store.encode:
            pieces = np.pad(values, ((0, 0), (0, self.config.tile - values.shape[1])))
            bitmaps, packed = condense(self.config, pieces)
            steps = np.flatnonzero(bitmaps | isinstance(store, StoreSlab))
            runs = {store.address: pack_slab(self.config, steps, bitmaps[steps], packed)}
        else:
            runs = {store.address: values.tobytes()}
        for address, data in runs.items():
            self.write(address, data)
        written = sum(map(len, runs.values()))
        lines = lines_for(8 * written)
        return Effect(store, lines, tile=tile, stored=values, written=written, clipped=clipped)

    def take_sums(self) -> tuple[Array, Tile]:
        """End the tile, and empty the pool into it."""
        config, side = self.config, self.config.tile
        bits = np.zeros((1, side, side), np.uint32) if self.c is None else self.c.copy()
        batch = self.end_tile()
        answers.accumulate(bits, batch, self.core)
        tile = Tile(batch, int(np.count_nonzero(answers.drained(batch, self.core))))
        sums, held, self.pool = bits[0].view(config.dtype.sum), self.pool, None
        self.forget_reads(self.c_load)  # the tile has its C, so that load has finished
        if held is not None:
            sums[: len(held)] = activation.larger(sums[: len(held)], held)
        return sums, tile

    def end_tile(self) -> Batch:
        config, sides = self.core, []
        nothing = Packed(np.zeros(1, np.uint64), bits_of(np.zeros(0, config.dtype.operand)))
        for pieces in zip(*self.pieces, (nothing, nothing), strict=True):
            bitmaps, values = map(np.concatenate, zip(*pieces, strict=True))
            sides.append(Side(bitmaps, value_offsets(bitmaps), values))
        c = Packets.none(1, config)
        if self.c is not None:
            first_rows = np.arange(config.beats) // config.beat_grid[1] * config.beat_shape[0]
            c = Packets.of(self.c, config, keep=first_rows < self.c_rows)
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
        if stored and not self.being_written.keys().isdisjoint(span[::LINE_BYTES]):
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
        lines = range(address - address % LINE_BYTES, span.stop, LINE_BYTES)
        self.being_written |= dict.fromkeys(lines, self.stores)
        self.memory[span.start : span.stop] = np.frombuffer(data, np.uint8)

    def forget_reads(self, done: int) -> None:
        self.being_read = [(load, span) for load, span in self.being_read if load > done]

    def forget_writes(self, done: int) -> None:
        self.being_written = {line: n for line, n in self.being_written.items() if n > done}


def _line_spans(starts: list[int], length: int) -> Indices:
    """For each run of so many bytes, its first line and the one after its last."""
    return np.array([(n // LINE_BYTES, lines_for(8 * (n + length))) for n in starts])


def _overlap(one: range, other: range) -> bool:
    return one.start < other.stop and other.start < one.stop and bool(one) and bool(other)
