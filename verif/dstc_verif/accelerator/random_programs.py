"""Random programs of the instructions for networks, with any fields that give a defined result."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from dstc_model.config import Config
from dstc_model.config.design import MULTIPLIER_BITS
from dstc_model.isa import instructions as isa
from dstc_model.isa.activation import unbounded
from dstc_model.isa.executor import Memory
from dstc_model.isa.memory import (
    LINE_BYTES,
    SLAB_BLOCKS,
    Size,
    block_steps,
    capacity,
    condense,
    dense_size,
    pack_slab,
    padded,
    slab_lines,
)
from dstc_model.isa.registers import Launch
from dstc_model.workloads import Array
from dstc_verif.sim.jobs import operand, sums

from .directed import job_of


def mixed_program(random: Generator, config: Config, rounds: int = 8) -> tuple[Memory, Launch]:
    """Each round loads, multiplies, pools and stores a tile. Some load what the last one stored."""
    writer = _ProgramWriter(random, config, rounds)
    return writer.job(writer.round)


def waiting_settings(random: Generator, config: Config, rounds: int = 6) -> tuple[Memory, Launch]:
    """Behind each store come so many ROWs and SCALES that the next tile is full before they end."""
    writer = _ProgramWriter(random, config, rounds)
    return writer.job(writer.hurried_round)


def every_load(random: Generator, config: Config, rounds: int = 12) -> tuple[Memory, Launch]:
    """Loads of all kinds follow each other closely, and each value that they bring shows in a sum.

    In `mixed_program` most are lost to a mask, a NaN, a clip, or the other side's shorter slab.
    """
    writer = _ProgramWriter(random, config, rounds, corners=0)
    return writer.job(writer.revealing_round)


class _ProgramWriter:
    """Memory has the output region, and then the operands."""

    def __init__(self, random: Generator, config: Config, rounds: int, corners: float = 1) -> None:
        self._random, self._config, self._tile = random, config, config.tile
        self._corners = corners  # scales the share of infinities, NaNs and the like
        self._store_room = 12 * max(config.tile**2, LINE_BYTES)  # with gaps between rows of sums
        self._rounds, self._output_bytes = rounds, rounds * self._store_room
        self._operands, self._written = b"", 0
        self._stored: tuple[isa.LoadAll | isa.LoadPlain, Size] | None = None

    def job(self, one_round: Callable[[], Iterator[isa.Instruction]]) -> tuple[Memory, Launch]:
        program = [*self._set_every_entry()]
        for _ in range(self._rounds):
            program += one_round()
        output = self._random.bytes(self._output_bytes)
        image, launch = job_of(output + padded(self._operands), b"", program)
        return image, launch._replace(output_start=0, output_end=len(output))

    def hurried_round(self) -> Iterator[isa.Instruction]:
        """Its tile is only a few rows of C, and nothing waits."""
        yield isa.LoadBias(1 + self._below(2), isa.Bias.WHOLE_ROWS, self._place(self._sums()))
        for _ in range(3):
            yield from self._settings()
        yield from (self._row(self._below(self._tile)) for _ in range(self._below(4)))
        yield self._store()

    def revealing_round(self) -> Iterator[isa.Instruction]:
        """One product of two whole slabs, stored as it is."""
        config, pad, room = self._config, isa.Pad(self._below(2)), capacity(self._config, isa.Pad.B)
        a, b = self._load(pad, 0), self._slab(room, deepest=True)[0]
        if isinstance(a, isa.LoadAll) and not a.diagonal and self._below(2):
            a = isa.Load(pad, 0, a.address, a.row, a.line)
        of_b = (
            replace(b, pad=isa.Pad.B),
            isa.Load(isa.Pad.B, 0, b.address),
            isa.LoadIf(0, b.address),
        )
        yield from (a, of_b[0 if b.diagonal else self._below(3)], isa.Wait(loads=0))
        yield isa.LoadBias(config.tile, self._below(3), self._place(self._sums()))
        yield from (isa.SpWMMA(pad), isa.Store(address=self._written), isa.Wait(products=0))
        self._written += self._store_room

    def _sums(self) -> bytes:
        shape = self._tile, self._tile
        return sums(self._random, shape, self._config.dtype, 0.8, 0.02 * self._corners).tobytes()

    def _set_every_entry(self) -> Iterator[isa.Instruction]:
        yield from map(self._row, range(self._tile))
        if self._config.dtype.bits == 8:
            yield from map(self._table, range(0, 64, isa.TABLE_WORDS))

    def round(self) -> Iterator[isa.Instruction]:
        slots = [self._below(1 << isa.SLOT_BITS) for _ in isa.Pad]
        if self._stored:
            yield isa.WaitStores(0)
        for pad in map(isa.Pad, self._random.permutation(len(isa.Pad))):
            yield self._load(pad, slots[pad])
        yield isa.Wait(loads=0)
        for _ in range(self._random.choice([0, 0, 1, 2])):
            yield from self._tile_of(slots)
            yield isa.PoolRows(self._extent()) if self._below(4) else isa.Pool()
        yield from self._tile_of(slots)
        yield from self._settings()
        yield self._store()
        yield from (isa.WaitStores(self._below(3)), isa.Wait(products=0))

    def _below(self, end: int) -> int:
        return int(self._random.integers(end))

    def _extent(self) -> int:
        """Of a tile's rows or columns in use."""
        return min(self._below(self._tile * 5 // 4) + 1, self._tile)

    def _values(self, *shape: int) -> Array:
        density, corners = self._random.choice([0.05, 0.5, 1]), self._random.choice([0, 0, 0.05])
        return operand(self._random, shape, self._config.dtype, density, corners * self._corners)

    def _place(self, data: bytes, whole_lines: bool = True) -> int:
        """Add an operand, and return its address."""
        offset = 0 if whole_lines else self._config.dtype.operand.itemsize * self._below(LINE_BYTES)
        before = padded(self._operands) + self._random.bytes(offset)
        self._operands = before + data
        return self._output_bytes + len(before)

    def _load(self, pad: isa.Pad, slot: int) -> Any:
        load: Any
        room = capacity(self._config, pad)
        if pad != isa.Pad.B and self._stored:
            (load, size), self._stored = self._stored, None
        elif pad == isa.Pad.B or self._below(3) == 0:
            load, size = self._slab(room)
        else:
            load, size = self._matrix() if self._below(2) else self._vector(room)
        row, line = (self._below(most - own + 1) for most, own in zip(room, size, strict=True))
        return replace(load, pad=pad, slot=slot, row=row, line=line)

    def _steps(self, room: Size, width: int, deepest: bool = False) -> int:
        """A count of steps that fits, with `width` values in each."""
        most = self._random.choice([2, 8, SLAB_BLOCKS]) * block_steps(self._config)
        steps = SLAB_BLOCKS * block_steps(self._config) if deepest else self._below(most) + 1
        while not dense_size(self._config, steps, width).within(room):
            steps //= 2
        return steps

    def _slab(self, room: Size, deepest: bool = False) -> tuple[isa.LoadAll, Size]:
        diagonal = self._below(self._tile.bit_length() + 1) * self._below(2)
        width = 1 if diagonal else self._tile
        pieces = self._values(self._steps(room, width, deepest), self._tile)
        if diagonal:
            step, place = np.indices(pieces.shape)
            pieces[place != step % (1 << diagonal - 1)] = 0
        bitmaps, values = condense(self._config, pieces)
        steps = np.flatnonzero(bitmaps)
        slab = pack_slab(self._config, steps, bitmaps[steps], values, bool(diagonal))
        slab += self._random.bytes(LINE_BYTES * self._below(3))
        load = isa.LoadAll(
            lines=len(slab) // LINE_BYTES, diagonal=diagonal, address=self._place(slab)
        )
        return load, dense_size(self._config, len(pieces), width)

    def _matrix(self) -> tuple[isa.LoadPlain, Size]:
        rows, columns = self._extent(), self._extent()
        matrix = self._values(rows, columns + self._below(2) * self._below(100))
        address, pitch = self._place(matrix.tobytes(), whole_lines=False), matrix.strides[0]
        load = isa.LoadPlain(rows=rows, columns=columns, address=address, pitch=pitch)
        return load, dense_size(self._config, rows, columns)

    def _vector(self, room: Size) -> tuple[isa.LoadVector, Size]:
        copies = self._below(block_steps(self._config).bit_length())
        count = max(self._steps(room, 1) >> copies, 1)
        address = self._place(self._values(count).tobytes(), whole_lines=False)
        load = isa.LoadVector(count=count, copies=copies, address=address)
        return load, dense_size(self._config, count << copies, 1)

    def _tile_of(self, slots: list[int]) -> Iterator[isa.Instruction]:
        tile, (a0, a1, b) = self._tile, slots
        if self._below(4):
            bias = self._sums()
            yield isa.LoadBias(self._extent(), self._below(3), self._place(bias))
        for _ in range(self._below(4)):
            mask = self._random.random(tile) < self._random.choice([0.3, 0.6, 1])
            bits = (
                sum(1 << int(n) for n in np.flatnonzero(each))
                for each in (mask, self._random.permutation(mask))
            )
            skip = self._below(2) * self._below(3)
            yield isa.SpGather(a0, a1, b, skip, self._below(2), self._below(2 * tile), *bits)

    def _factor(self) -> int:
        """Mostly one that leaves sums in the operand type's range, and now and then any."""
        if self._config.dtype.floating:
            reach = 8 if self._below(3) else 1 << isa.EXPONENT_BITS - 1
            return (self._below(2 * reach) - reach) % (1 << isa.EXPONENT_BITS)
        shift = MULTIPLIER_BITS + self._below(10) if self._below(4) else self._below(64)
        return shift << MULTIPLIER_BITS | self._below(1 << MULTIPLIER_BITS)

    def _zero(self) -> int:
        return 0 if self._config.dtype.floating else self._below(2) * self._below(512)

    def _row(self, row: int) -> isa.Row:
        factor = 0 if self._config.dtype.floating else self._factor()
        scaling = *divmod(factor, 1 << MULTIPLIER_BITS), self._zero()
        return isa.Row(row, self._below(self._tile), *scaling)

    def _table(self, first: int) -> isa.Table:
        entries = operand(self._random, (4 * isa.TABLE_WORDS,), self._config.dtype, 0.8, 0.1)
        return isa.Table(first, *entries.view("<u4").tolist())

    def _settings(self) -> Iterator[isa.Instruction]:
        dtype, has_table = self._config.dtype, self._config.dtype.bits == 8
        yield self._row(self._below(self._tile))
        for _ in range(self._below(4)):
            factors = (self._factor() for _ in range(isa.TABLE_WORDS))
            yield isa.Scales(self._below(self._tile), self._zero(), *factors)
        if has_table:
            yield self._table(self._below(64))
        if self._below(4):
            drawn = np.sort(sums(self._random, (2,), dtype)).view(np.uint32).tolist()
            bounds = (pair[self._below(2)] for pair in zip(drawn, unbounded(dtype), strict=True))
            flags = map(self._below, (2, len(isa.ScaleBy), 1 + has_table, 2, 2))
            yield isa.Finish(*flags, *bounds)

    def _store(self) -> isa.AnyStore:
        config, rows, columns = self._config, self._extent(), self._extent()
        start, size = self._written, dense_size(config, rows, columns)
        self._written += self._store_room
        if self._below(2):
            lines = slab_lines(config, rows, columns)
            self._stored = isa.LoadAll(lines=lines, address=start), size
            return isa.StoreSlab(rows, columns, start)
        rounded = self._below(2)
        item = (config.dtype.operand if rounded else config.dtype.sum).itemsize
        address = start + item * self._below(LINE_BYTES)
        pitch = item * (columns + self._below(2) * self._below(self._tile))
        if rounded:
            load = isa.LoadPlain(rows=rows, columns=columns, address=address, pitch=pitch)
            self._stored = load, size
        return isa.StorePlain(rows, columns, rounded, address, pitch)
