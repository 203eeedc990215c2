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
from dstc_model.workloads import Array

from . import activation
from .instructions import (
    INSTRUCTION_BYTES,
    VERSIONS,
    Instruction,
    Load,
    LoadC,
    Pad,
    SpConv,
    SpWMMA,
    Store,
    Target,
    Wait,
    decode,
)
from .memory import (
    HEADER,
    LINE_BYTES,
    SLAB_BLOCKS,
    block_bits,
    block_steps,
    capacity,
    condense,
    lines_for,
    pack_slab,
    store_lines,
)
from .registers import FAULTS, Fault, Launch

Memory = NDArray[np.uint8]
"""Everything from BASE upwards. The bus answers any other address with an error."""


class Faulted(DstcError):
    """The hardware would end the job with this cause."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(f"the job ended with fault {fault.name}: {FAULTS[fault]}")
        self.fault = fault


class Undefined(DstcError):
    """The result depends on timing, or on what an earlier job left behind."""


class Effect(NamedTuple):
    """What one instruction did."""

    instruction: Instruction
    lines: int = 0
    """Read or written."""
    steps: tuple[Array, NDArray[np.uint64], NDArray[np.uint64]] | None = None
    """A product's non-empty steps: their place in A's slab, and the core's two bitmaps."""
    tile: tuple[Batch, Packets] | None = None
    """What the core took and gave for the tile that a STORE ends."""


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
    if machine.in_tile:
        raise Faulted(Fault.SEQUENCE)


@dataclass
class _Slab:
    rows: range
    lines: range
    pieces: Array
    """Operand bits, step by step, with the zeros put back."""
    load: int
    last_product: int = 0


class _Machine:
    """Loads and products are numbered from 1; `*_done` are those known to have finished."""

    def __init__(self, config: Config, memory: Memory, launch: Launch) -> None:
        self.config, self.memory, self.launch = config, memory, launch
        self.core = config.inner
        self.program = range(launch.program, launch.program + launch.length * INSTRUCTION_BYTES)
        self.slabs: dict[Pad, dict[int, _Slab]] = {pad: {} for pad in Pad}
        self.loads = self.loads_done = self.products = self.products_done = self.c_load = 0
        self.being_read: list[tuple[int, range]] = []
        self.being_written: set[int] = set()
        self.c: NDArray[np.uint32] | None = None
        self.pieces: list[tuple[Array, Array]] = []

    @property
    def in_tile(self) -> bool:
        return self.c is not None or bool(self.pieces)

    def run(self, instruction: Instruction | None) -> Effect:
        config = self.config
        if isinstance(instruction, Load | LoadC | Store) and instruction.address % LINE_BYTES:
            raise Faulted(Fault.ALIGNMENT)
        match instruction:
            case None:
                raise Faulted(Fault.INSTRUCTION)
            case Target():
                if instruction not in (Target.of(config, version) for version in VERSIONS):
                    raise Faulted(Fault.TARGET)
            case Load():
                return Effect(instruction, self.load(instruction))
            case LoadC():
                return Effect(instruction, self.load_c(instruction))
            case SpWMMA():
                return Effect(instruction, steps=self.multiply(instruction.widened(config.tile)))
            case SpConv():
                return Effect(instruction, steps=self.multiply(instruction))
            case Store():
                return self.store(instruction)
            case Wait():
                self.loads_done = max(self.loads_done, self.loads - instruction.loads)
                self.products_done = max(self.products_done, self.products - instruction.products)
                self.forget_reads(self.loads_done)
                if instruction.stores:
                    self.being_written.clear()
        return Effect(instruction)

    def load(self, load: Load) -> int:
        config = self.config
        if load.pad > max(Pad):
            raise Faulted(Fault.SCRATCHPAD)
        self.loads += 1
        present, count = HEADER.unpack_from(self.read(load.address, 1).tobytes())
        blocks = [block for block in range(SLAB_BLOCKS) if present >> block & 1]
        rows = range(load.row, load.row + len(blocks))
        lines = range(load.line, load.line + lines_for(count * config.dtype.bits))
        room = capacity(config, Pad(load.pad))
        if rows.stop > room.rows or lines.stop > room.lines:
            raise Faulted(Fault.SCRATCHPAD)

        bits = len(blocks) * block_bits(config)
        stored = self.read(load.address + LINE_BYTES, lines_for(bits))
        shape = block_steps(config), config.tile
        bitmaps = np.zeros((max(blocks, default=-1) + 1, *shape), np.bool_)
        bitmaps[blocks] = np.unpackbits(stored, count=bits, bitorder="little").reshape(-1, *shape)
        if np.count_nonzero(bitmaps) != count:
            raise Faulted(Fault.BITMAP)
        values = self.read(load.address + LINE_BYTES + len(stored), len(lines))
        pieces = np.zeros(bitmaps.shape, f"<u{config.dtype.operand.itemsize}")
        pieces[bitmaps] = values.view(pieces.dtype)[:count]
        if np.count_nonzero(pieces.view(config.dtype.operand) != 0) != count:
            raise Undefined("a slab has a zero among its values")

        slabs = self.slabs[Pad(load.pad)]
        for slot, old in list(slabs.items()):
            lost = slot == load.slot or _overlap(old.rows, rows) or _overlap(old.lines, lines)
            if lost and slabs.pop(slot).last_product > self.products_done:
                raise Undefined("a LOAD overwrites a slab that a product may still be reading")
        slabs[load.slot] = _Slab(rows, lines, pieces.reshape(-1, config.tile), self.loads)
        return 1 + lines_for(bits) + len(lines)

    def load_c(self, load: LoadC) -> int:
        if self.in_tile:
            raise Faulted(Fault.SEQUENCE)
        self.loads = self.c_load = self.loads + 1
        lines, tile = store_lines(self.config, encode=False), self.config.tile
        self.c = self.read(load.address, lines).view(np.uint32).reshape(1, tile, tile).copy()
        return lines

    def multiply(self, product: SpConv) -> tuple[Array, NDArray[np.uint64], NDArray[np.uint64]]:
        config, core, tile = self.config, self.core, self.config.tile
        if product.shift >= 2 * tile or product.mask >> tile:
            raise Faulted(Fault.INSTRUCTION)
        self.products += 1
        b = self.use(Pad.B, product.b)[product.skip * block_steps(config) :]
        a = np.zeros_like(b)
        rows = np.flatnonzero(product.mask >> np.arange(tile) & 1)
        source, pixel = np.divmod((rows + product.shift) % (2 * tile), tile)
        for pad, slot in (Pad.A0, product.a0), (Pad.A1, product.a1):
            if (own := source == pad).any():
                pieces = self.use(pad, slot)[: len(b)]
                a[: len(pieces), rows[own]] = pieces[:, pixel[own]]
        live = np.flatnonzero(a.any(axis=1) & b.any(axis=1))
        a, b = (
            bits_of(side[live].view(kind).astype(core.dtype.operand, copy=False))
            for side, kind in zip((a, b), config.dtype.sides, strict=True)
        )
        sides = (b, a) if product.transpose else (a, b)
        self.pieces.append(sides)
        return live, condense(core, sides[0])[0], condense(core, sides[1])[0]

    def store(self, store: Store) -> Effect:
        config, launch = self.config, self.launch
        most = LINE_BYTES * store_lines(config, bool(store.encode))
        if store.address < launch.output_start or store.address + most > launch.output_end:
            raise Faulted(Fault.OUTPUT)
        batch = self.end_tile()
        results = answers.results(batch, self.core)
        bits = np.zeros((1, config.tile, config.tile), np.uint32)
        bits[results.coordinates(config)] = results.sums
        sums = bits[0].view(config.dtype.sum)
        if store.relu:
            sums = activation.relu(sums)
        data = sums.tobytes()
        if store.encode:
            bitmaps, values = condense(config, activation.narrow(sums, config.dtype, store.shift))
            data = pack_slab(config, np.flatnonzero(bitmaps), bitmaps[bitmaps != 0], values)
        self.forget_reads(self.c_load)  # the tile has its C, so that load has finished
        self.write(store.address, data)
        return Effect(store, len(data) // LINE_BYTES, tile=(batch, results))

    def end_tile(self) -> Batch:
        config, sides = self.core, []
        nothing = bits_of(np.zeros((1, config.tile), config.dtype.operand))
        for pieces in zip(*self.pieces, (nothing, nothing), strict=True):
            bitmaps, values = condense(config, np.concatenate(pieces))
            sides.append(Side(bitmaps, value_offsets(bitmaps), values))
        c = Packets.none(1, config)
        if self.c is not None:
            c = Packets.of(self.c, config, keep=np.ones(config.beats, np.bool_))
        self.c, self.pieces = None, []
        return Batch(np.array([0, len(bitmaps)]), sides[0], sides[1], c)

    def use(self, pad: Pad, slot: int) -> Array:
        if (slab := self.slabs[pad].get(slot)) is None:
            raise Undefined(f"slot {slot} of {pad.name} names no slab")
        if slab.load > self.loads_done:
            raise Undefined("a product reads a slab that may still be loading")
        slab.last_product = self.products
        return slab.pieces

    def read(self, address: int, lines: int) -> Memory:
        span = range(address, address + lines * LINE_BYTES)
        if not self.being_written.isdisjoint(span[::LINE_BYTES]):
            raise Undefined("a load reads what a STORE may still be writing")
        if span.stop > len(self.memory):
            raise Faulted(Fault.READ)
        self.being_read.append((self.loads, span))
        return self.memory[span.start : span.stop]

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
    return max(one.start, other.start) < min(one.stop, other.stop)
