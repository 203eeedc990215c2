"""The instruction set. The RTL, the assembler, the C header and the manual all come from here."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, get_args

from dstc_model.config import Config
from dstc_model.config.design import MULTIPLIER_BITS

VERSIONS = range(1, 3)
"""Of the instructions, the registers and the formats in memory. Each only adds to the last."""

INSTRUCTION_BYTES = 16
OPCODE_BITS = 8
WORD_BITS = 32
SLOT_BITS = 7
ANY = 255
"""A count in `WAIT` that is always met."""


class Pad(IntEnum):
    A0 = 0
    A1 = 1
    B = 2


class Field(NamedTuple):
    name: str
    offset: int
    width: int
    meaning: str

    @property
    def mask(self) -> int:
        return ((1 << self.width) - 1) << self.offset

    def of(self, word: int) -> int:
        return (word & self.mask) >> self.offset


def _bits(width: int, meaning: str, default: int = 0) -> Any:
    return field(default=default, metadata={"width": width, "meaning": meaning})


_ADDRESS = "bytes from BASE; a multiple of 64"
_ROW = "where its bitmaps go, a row for each block"
_LINE = "where its values go, in lines"
_B = "the slot in B"
_ENCODE = "round to the operand type and write a slab, a piece for each row"
_SKIP = "block j of A meets block j + skip of B"
_TRANSPOSE = "give B to the core's A side, so that the tile is D transposed"


@dataclass(frozen=True, slots=True)
class Target:
    """Fault unless the hardware is what the program was made for."""

    opcode: ClassVar = 1
    version: int = _bits(8, "of the instruction set that the program needs", VERSIONS[0])
    tile: int = _bits(8, "side of the output tile")
    operand_bits: int = _bits(8, "the width of an operand")
    variant: int = _bits(8, "which type of that width; 0 for fp16 and int8")

    @classmethod
    def of(cls, config: Config, version: int) -> Self:
        return cls(version, config.tile, config.dtype.bits, config.dtype.variant)


@dataclass(frozen=True, slots=True)
class Load:
    """Copy a slab from memory into a scratchpad, and name it by a slot."""

    opcode: ClassVar = 2
    pad: int = _bits(2, "0 for A0, 1 for A1, 2 for B")
    slot: int = _bits(SLOT_BITS, "the slab's name in that scratchpad")
    address: int = _bits(32, _ADDRESS)
    row: int = _bits(16, _ROW)
    line: int = _bits(16, _LINE)


@dataclass(frozen=True, slots=True)
class LoadC:
    """Start the next tile from sums in memory instead of from +0."""

    opcode: ClassVar = 3
    address: int = _bits(32, _ADDRESS)


@dataclass(frozen=True, slots=True)
class SpWMMA:
    """Add the product of two slabs to the tile, in ascending k, skipping the empty steps."""

    opcode: ClassVar = 4
    pad: int = _bits(1, "0 for A0, 1 for A1")
    a: int = _bits(SLOT_BITS, "the slot there")
    b: int = _bits(SLOT_BITS, _B)
    skip: int = _bits(6, _SKIP)
    transpose: int = _bits(1, _TRANSPOSE)

    def widened(self, tile: int) -> "SpConv":
        """The SPCONV that does the same."""
        window = self.pad * tile, (1 << tile) - 1
        return SpConv(self.a, self.a, self.b, self.skip, self.transpose, *window)


@dataclass(frozen=True, slots=True)
class SpConv:
    """SPWMMA for one kernel tap: A is a shifted, masked window on two feature-map slabs."""

    opcode: ClassVar = 5
    a0: int = _bits(SLOT_BITS, "the slot in A0: pixels 0 to tile - 1")
    a1: int = _bits(SLOT_BITS, "the slot in A1: pixels tile to 2 * tile - 1")
    b: int = _bits(SLOT_BITS, _B)
    skip: int = _bits(6, _SKIP)
    transpose: int = _bits(1, _TRANSPOSE)
    shift: int = _bits(6, "row i of A is pixel (i + shift) mod (2 * tile); below 2 * tile")
    mask: int = _bits(32, "a bit for each row of A; a clear one makes it padding")


@dataclass(frozen=True, slots=True)
class Store:
    """End the tile and write it to memory."""

    opcode: ClassVar = 6
    relu: int = _bits(1, "turn negatives and -0 into +0")
    encode: int = _bits(1, _ENCODE)
    shift: int = _bits(5, "bits by which integer sums go right before that rounding")
    address: int = _bits(32, _ADDRESS)


@dataclass(frozen=True, slots=True)
class Wait:
    """Hold back all later instructions until enough of the earlier ones have finished."""

    opcode: ClassVar = 7
    loads: int = _bits(8, "how many of the latest loads, of any kind, may be unfinished", ANY)
    products: int = _bits(8, "how many of the latest SPWMMAs and SPCONVs may be", ANY)
    stores: int = _bits(1, "wait until memory has acknowledged every STORE")


@dataclass(frozen=True, slots=True)
class LoadIf:
    """LOAD into B, but read values only for the steps that the latest slab loaded into A has."""

    opcode: ClassVar = 8
    pad: ClassVar = Pad.B
    slot: int = _bits(SLOT_BITS, "the slab's name in B")
    address: int = _bits(32, _ADDRESS)
    row: int = _bits(16, _ROW)
    line: int = _bits(16, _LINE)


@dataclass(frozen=True, slots=True)
class StoreClip:
    """STORE, with any bounds in place of the ReLU and a table of rows in place of the shift."""

    opcode: ClassVar = 9
    encode: int = _bits(1, _ENCODE)
    by_rows: int = _bits(1, "first move and scale each row as its latest ROW says")
    address: int = _bits(32, _ADDRESS)
    low: int = _bits(32, "the bits of a sum; a smaller sum becomes this")
    high: int = _bits(32, "the bits of a sum; any other that is larger becomes this")


@dataclass(frozen=True, slots=True)
class Row:
    """Say how later STORECLIPs make one row. With float sums, only `source` may be set."""

    opcode: ClassVar = 10
    row: int = _bits(5, "of what is written; below tile")
    source: int = _bits(5, "the row of the tile that it is made from; below tile")
    shift: int = _bits(6, "bits by which the product goes right, rounding to nearest even")
    multiplier: int = _bits(MULTIPLIER_BITS, "of each sum; unsigned")
    zero: int = _bits(9, "is then added; two's complement")


@dataclass(frozen=True, slots=True)
class Pool:
    """End the tile and hold it. The next tile to end takes the larger of each two sums."""

    opcode: ClassVar = 11


Added: TypeAlias = LoadIf | StoreClip | Row | Pool
"""In version 2."""
Instruction: TypeAlias = Target | Load | LoadC | SpWMMA | SpConv | Store | Wait | Added
Addressed: TypeAlias = Load | LoadIf | LoadC | Store | StoreClip
KINDS: dict[int, type[Instruction]] = {kind.opcode: kind for kind in get_args(Instruction)}


def version_of(instruction: Instruction) -> int:
    """The first version that has this instruction."""
    has_variant = isinstance(instruction, Target) and instruction.variant
    return 2 if has_variant or isinstance(instruction, Added) else 1


def mnemonic(kind: type[Instruction]) -> str:
    return kind.__name__.upper()


def _place(kind: type[Instruction]) -> tuple[Field, ...]:
    """Fields follow the opcode in order, but none straddles two 32-bit words."""
    placed, offset = [], OPCODE_BITS
    for each in fields(kind):
        width = each.metadata["width"]
        if offset % WORD_BITS + width > WORD_BITS:
            offset += -offset % WORD_BITS
        placed.append(Field(each.name, offset, width, each.metadata["meaning"]))
        offset += width
    return tuple(placed)


FIELDS = {kind: _place(kind) for kind in KINDS.values()}


def field_width(kind: type[Instruction], name: str) -> int:
    return next(each.width for each in FIELDS[kind] if each.name == name)


def _reserved_bits(placed: Iterable[Field]) -> int:
    used = sum(each.mask for each in placed) + (1 << OPCODE_BITS) - 1
    return (1 << 8 * INSTRUCTION_BYTES) - 1 - used


RESERVED_BITS = {kind: _reserved_bits(placed) for kind, placed in FIELDS.items()}
"""The bits that must be zero."""


def encode(instruction: Instruction) -> bytes:
    word: int = instruction.opcode
    for name, offset, width, _ in FIELDS[type(instruction)]:
        value = int(getattr(instruction, name))
        if not 0 <= value < 1 << width:
            raise ValueError(f"{name} is {value}, which does not fit in {width} bits")
        word |= value << offset
    return word.to_bytes(INSTRUCTION_BYTES, "little")


def decode(code: bytes) -> Instruction | None:
    """`None` for an unknown opcode or a set reserved bit."""
    word, kind = int.from_bytes(code, "little"), KINDS.get(code[0])
    if kind is None or word & RESERVED_BITS[kind]:
        return None
    return kind(*[word >> offset & (1 << width) - 1 for _, offset, width, _ in FIELDS[kind]])
