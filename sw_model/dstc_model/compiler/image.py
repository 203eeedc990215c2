"""A job's memory: the operands, then the output region, then the program."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding.pieces import Operand
from dstc_model.errors import InputError
from dstc_model.isa.activation import unbounded
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import (
    INSTRUCTION_BYTES,
    VERSIONS,
    LoadC,
    Row,
    Store,
    StoreClip,
    Target,
    encode,
    version_of,
)
from dstc_model.isa.memory import (
    HEADER,
    LINE_BYTES,
    Size,
    condense,
    lines_for,
    pack_slab,
    padded,
    store_lines,
)
from dstc_model.isa.registers import Launch
from dstc_model.workloads import Array, Matrix

from .allocation import allocate
from .work import Slab, Work

MAX_IMAGE_BYTES = 1 << 31
MAX_WORK = 1 << 23


@dataclass(frozen=True, eq=False)
class Job:
    config: Config
    image: Memory
    launch: Launch
    unpack: Callable[[Memory], Matrix]
    """From the bytes of the output region to the result, in the user's order."""
    version: int
    """The oldest instruction set that runs it."""

    @property
    def program(self) -> bytes:
        return self.image[self.launch.program :][: self.launch.length * INSTRUCTION_BYTES].tobytes()

    @property
    def output_region(self) -> slice:
        return slice(self.launch.output_start, self.launch.output_end)

    def output(self, memory: Memory) -> Matrix:
        """The result, from the memory after the job."""
        return self.unpack(memory[self.output_region])


class Image:
    """Gathers operands and work, and links them into a `Job`. The operands start at `origin`."""

    def __init__(self, config: Config, origin: int = 0) -> None:
        self.config, self._origin = config, origin
        self.operands, self._output_bytes = bytearray(), 0
        self._slabs: dict[bytes, Slab] = {}
        self._sums: dict[bytes, int] = {}
        self._rows: set[Row] = set()
        self._work: list[Work] = []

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

    def slab(self, pieces: Array) -> Slab:
        """From a row of values for each step. Slabs with the same share one copy."""
        bitmaps, values = condense(self.config, pieces)
        data = pack_slab(self.config, np.flatnonzero(bitmaps), bitmaps[bitmaps != 0], values)
        if data not in self._slabs:
            self._slabs[data] = self._place_slab(data)
        return self._slabs[data]

    def add(self, *work: Work) -> None:
        self._work += work
        if len(self._work) > MAX_WORK:
            raise InputError(f"the program would pass {MAX_WORK} instructions; split the job")

    def load_c(self, sums: Array) -> None:
        """Start a tile from these sums. Tiles with the same, as under a bias, share one copy."""
        data = sums.tobytes()
        if data.count(0) < len(data):
            if data not in self._sums:
                self._sums[data] = self._place(data)
            self.add(LoadC(self._sums[data]))

    def store(self, *, relu: bool = False, encode: bool = False, shift: int = 0) -> int:
        """End a tile, and return its place in the output region."""
        place = self._output_place(encode)
        self.add(Store(relu, encode, shift, place))
        return place

    def store_moved(self, sources: Array, *, relu: bool) -> int:
        """The same for float sums as a slab, with each row taken from its source."""
        place, (least, most) = self._output_place(encode=True), unbounded(self.config.dtype)
        rows = [Row(row, source) for row, source in enumerate(sources.tolist())]
        self.add(*(row for row in rows if row not in self._rows))
        self._rows = set(rows)
        self.add(StoreClip(True, True, place, 0 if relu else least, most))
        return place

    def link(self, unpack: Callable[[Memory], Matrix]) -> Job:
        start = len(self.operands)
        end, (code, version) = start + self._output_bytes, self.code(start)
        image = np.frombuffer(self.operands + bytes(self._output_bytes) + padded(code), np.uint8)
        image.flags.writeable = False
        launch = Launch(end, len(code) // INSTRUCTION_BYTES, start, end)
        return Job(self.config, image, launch, unpack, version)

    def code(self, output_start: int) -> tuple[bytes, int]:
        """The program, and the oldest instruction set that runs it."""
        config = self.config
        program = [Target.of(config, VERSIONS[-1]), *allocate(config, self._work, output_start)]
        version = max(map(version_of, program))
        program[0] = Target.of(config, version)
        return b"".join(map(encode, program)), version

    def _output_place(self, encode: bool) -> int:
        place = self._output_bytes
        self._output_bytes += LINE_BYTES * store_lines(self.config, encode)
        self._check_size()
        return place

    def _place_slab(self, data: bytes) -> Slab:
        blocks, count = HEADER.unpack_from(data)
        size = Size(blocks.bit_count(), lines_for(count * self.config.dtype.bits))
        return Slab(self._place(data), blocks, size)

    def _place(self, data: bytes) -> int:
        self.operands += data
        self._check_size()
        return self._origin + len(self.operands) - len(data)

    def _check_size(self) -> None:
        check_size(self._origin + len(self.operands) + self._output_bytes)


def check_size(memory_bytes: int) -> None:
    if memory_bytes > MAX_IMAGE_BYTES:
        raise InputError(
            f"the job's memory would pass {MAX_IMAGE_BYTES >> 30} GiB, which is all of the address "
            "space that it may take; split the job, or make its input smaller"
        )
