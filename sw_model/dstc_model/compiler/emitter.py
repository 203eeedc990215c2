"""What every lowering writes to: the program's constants, and its list of work."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding.pieces import Operand
from dstc_model.errors import InputError
from dstc_model.graph.operations import Operation
from dstc_model.isa.instructions import LoadC, Pad, Row, Store, StoreClip, field_width
from dstc_model.isa.memory import HEADER, Size, block_steps, condense, lines_for, pack_slab
from dstc_model.workloads import Array, Indices, check_memory

from .layout import Buffer
from .work import Slab, Work, slab_steps

MAX_WORK = 1 << 23
_Key = TypeVar("_Key")


class Weights(NamedTuple):
    """Some blocks within a slab of B: what one slab of A is multiplied by."""

    slab: Slab
    skip: int


class Emitter:
    """Constants are placed one after another, from the address `origin`."""

    def __init__(self, config: Config, origin: int) -> None:
        self.config, self._origin = config, origin
        self.constants = bytearray()
        self.work: list[Work] = []
        self._slabs: dict[bytes, Slab] = {}
        self._sums: dict[bytes, int] = {}
        self._rows: set[Row] = set()

    def add(self, *work: Work) -> None:
        self.work += work
        if len(self.work) > MAX_WORK:
            raise InputError(f"the program would pass {MAX_WORK} instructions; split the job")

    def slabs(self, operand: Operand, depth: int) -> list[dict[int, Slab]]:
        """For each strip, its non-empty slabs of `depth` steps, by their number along k."""
        pieces = operand.pieces(np.arange(operand.strips.count))
        ends = pieces.offset + np.bitwise_count(pieces.bitmap)
        strips = []
        for first, end in zip(pieces.first, pieces.end, strict=True):
            numbers, starts = np.unique(pieces.k[first:end] // depth, return_index=True)
            bounds = [*(first + starts), end]
            slabs = {}
            for number, start, stop in zip(numbers.tolist(), bounds, bounds[1:], strict=False):
                values = pieces.values[pieces.offset[start] : ends[stop - 1]]
                steps, bitmaps = pieces.k[start:stop] % depth, pieces.bitmap[start:stop]
                slabs[number] = self._place_slab(pack_slab(self.config, steps, bitmaps, values))
            strips.append(slabs)
        return strips

    def weights(self, matrices: Iterable[tuple[_Key, Array]]) -> list[tuple[_Key, Weights]]:
        """Place those that hold anything, each with a row for each step, in slabs of B.

        Each starts on a block and lies within one slab. Equal slabs share one copy.
        """
        placed = []
        for group in self._by_slab(each for each in matrices if (each[1] != 0).any()):
            *starts, _ = np.cumsum([0, *(len(matrix) for _, matrix in group)]).tolist()
            bitmaps, values = condense(self.config, np.concatenate([each for _, each in group]))
            data = pack_slab(self.config, np.flatnonzero(bitmaps), bitmaps[bitmaps != 0], values)
            if data not in self._slabs:
                self._slabs[data] = self._place_slab(data)
            for (key, _), start in zip(group, starts, strict=True):
                placed.append((key, Weights(self._slabs[data], start // block_steps(self.config))))
        return placed

    def start_tile(self, sums: Array, transposed: bool = False) -> None:
        """From sums that broadcast to a tile. Equal tiles, as under a bias, share a copy."""
        tile = np.broadcast_to(sums, (self.config.tile,) * 2)
        data = (tile.T if transposed else tile).tobytes()
        if data.count(0) < len(data):
            if data not in self._sums:
                self._sums[data] = self._place(data)
            self.add(LoadC(self._sums[data]))

    def end_tile(
        self,
        operation: Operation,
        target: Buffer,
        strip: int,
        word: int,
        slots: Indices | None = None,
    ) -> None:
        """Finish the sums and store them. `slots` has each channel's row, if they were moved."""
        dtype, address = self.config.dtype, target.place(strip, word)
        low, high = bounds = np.clip(operation.bounds, *dtype.extremes).astype(dtype.sum)
        shift = _plain_shift(operation) if slots is None else None
        plain_bounds = low in (0, dtype.extremes[0]) and high == dtype.extremes[1]
        if plain_bounds and shift is not None and (target.encoded or not shift):
            self.add(Store(bool(low == 0), target.encoded, shift, address))
            return
        if by_rows := operation.scaling is not None or slots is not None:
            self._set_rows(operation, strip, slots)
        self.add(StoreClip(target.encoded, by_rows, address, *bounds.view(np.uint32).tolist()))

    def _set_rows(self, operation: Operation, strip: int, slots: Indices | None) -> None:
        """The table lasts, so only the ROWs that change it are issued."""
        tile = self.config.tile
        table = [np.arange(tile), np.arange(tile) if slots is None else slots]
        if scaling := operation.scaling:
            channels = np.minimum(strip * tile + np.arange(tile), operation.shape[1] - 1)
            zero = np.full(tile, operation.zero % (1 << field_width(Row, "zero")))
            table += [scaling.shift[channels], scaling.multiplier[channels], zero]
        rows = [Row(*fields) for fields in np.transpose(table).tolist()]
        self.add(*(row for row in rows if row not in self._rows))
        self._rows = set(rows)

    def _by_slab(
        self, matrices: Iterable[tuple[_Key, Array]]
    ) -> Iterator[list[tuple[_Key, Array]]]:
        """Padded to whole blocks, and as many together as suit the scratchpad."""
        block, depth = block_steps(self.config), slab_steps(self.config, Pad.B)
        group: list[tuple[_Key, Array]] = []
        room = depth
        for key, matrix in matrices:
            if len(matrix) % block:
                matrix = np.pad(matrix, ((0, -len(matrix) % block), (0, 0)))
            if len(matrix) > room:
                yield group
                group, room = [], depth
            group.append((key, matrix))
            room -= len(matrix)
        if group:
            yield group

    def _place_slab(self, data: bytes) -> Slab:
        blocks, count = HEADER.unpack_from(data)
        size = Size(blocks.bit_count(), lines_for(count * self.config.dtype.bits))
        return Slab(self._place(data), blocks, size)

    def _place(self, data: bytes) -> int:
        self.constants += data
        check_memory(self._origin + len(self.constants))
        return self._origin + len(self.constants) - len(data)


def _plain_shift(operation: Operation) -> int | None:
    """The right shift that does all of its scaling, if a STORE can make one that does."""
    if operation.scaling is None:
        return 0
    multiplier, shift = operation.scaling
    plain = (multiplier == 1).all() and not np.ptp(shift) and not operation.zero
    return int(shift[0]) if plain and not shift[0] >> field_width(Store, "shift") else None
