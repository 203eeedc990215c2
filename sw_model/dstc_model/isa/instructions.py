"""The instruction set. The RTL, the assembler, the C header and the manual all come from here."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias, get_args

from dstc_model.config import Config
from dstc_model.config.design import MULTIPLIER_BITS

VERSIONS = range(1, 4)
"""Of the instructions, the registers and the formats in memory. Each only adds to the last."""

INSTRUCTION_BYTES = 16
OPCODE_BITS = 8
WORD_BITS = 32
SLOT_BITS = 7
EXPONENT_BITS = 9
"""Of the power of two by which a store scales float sums."""
MAX_LOAD_LINES = 1 << 10
TABLE_WORDS = 3
ANY = 255
"""A count in `WAIT` that is always met."""


class Pad(IntEnum):
    A0 = 0
    A1 = 1
    B = 2


class ScaleBy(IntEnum):
    """Which entry of the table of rows scales a sum."""

    NONE = 0
    ROW = 1
    COLUMN = 2
    FIRST = 3


class Bias(IntEnum):
    """What a LOADBIAS reads."""

    BY_ROW = 0
    BY_COLUMN = 1
    WHOLE_ROWS = 2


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
_ELEMENT = "bytes from BASE; a multiple of an element's size"
_PAD = "0 for A0, 1 for A1, 2 for B"
_A_PAD = "0 for A0, 1 for A1"
_SLOT = "the slab's name in that scratchpad"
_ROWS = "how many of the tile's first rows; 1 to tile"
_COLUMNS = "how many of its first columns; 1 to tile"
_FACTOR = "ROW's multiplier, with its shift in the top 6 bits; for floats, a signed exponent of 9"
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
    pad: int = _bits(2, _PAD)
    slot: int = _bits(SLOT_BITS, _SLOT)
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
    pad: int = _bits(1, _A_PAD)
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


@dataclass(frozen=True, slots=True)
class LoadAll:
    """LOAD in one round trip, for a slab whose length is known or bounded."""

    opcode: ClassVar = 12
    pad: int = _bits(2, _PAD)
    slot: int = _bits(SLOT_BITS, _SLOT)
    lines: int = _bits(11, "to read, from 1 to 1,024; the slab must end within them")
    diagonal: int = _bits(3, "0, or n for a diagonal slab whose period is 2^(n-1), up to tile")
    address: int = _bits(32, _ADDRESS)
    row: int = _bits(16, _ROW)
    line: int = _bits(16, _LINE)


@dataclass(frozen=True, slots=True)
class LoadPlain:
    """Make a slab of A from a plain matrix of operands, a piece for each row, less its zeros."""

    opcode: ClassVar = 13
    pad: int = _bits(1, _A_PAD)
    slot: int = _bits(SLOT_BITS, _SLOT)
    rows: int = _bits(6, "of the matrix; 1 to tile")
    columns: int = _bits(6, "of the matrix; 1 to tile")
    address: int = _bits(32, _ELEMENT)
    row: int = _bits(16, _ROW)
    line: int = _bits(16, _LINE)
    pitch: int = _bits(32, "bytes from one row of the matrix to the next; whole elements")


@dataclass(frozen=True, slots=True)
class LoadVector:
    """Make a folded slab of A from a plain vector: piece k * parts + p has element k at p."""

    opcode: ClassVar = 14
    pad: int = _bits(1, _A_PAD)
    slot: int = _bits(SLOT_BITS, _SLOT)
    count: int = _bits(10, "of elements, at least 1; count * parts pieces must fit a slab")
    copies: int = _bits(2, "n for 2^n parts, up to the pieces of a block")
    address: int = _bits(32, _ELEMENT)
    row: int = _bits(16, _ROW)
    line: int = _bits(16, _LINE)


@dataclass(frozen=True, slots=True)
class LoadBias:
    """LOADC for the tile's first rows only; the others start from +0."""

    opcode: ClassVar = 15
    rows: int = _bits(6, _ROWS)
    form: int = _bits(2, "0: a sum for each row; 1: one for each column; 2: whole rows of sums")
    address: int = _bits(32, _ADDRESS)


@dataclass(frozen=True, slots=True)
class SpGather:
    """SPCONV for a strided tap: the n-th pixel under `mask` goes to the n-th row under `rows`."""

    opcode: ClassVar = 16
    a0: int = _bits(SLOT_BITS, "as in SPCONV")
    a1: int = _bits(SLOT_BITS, "as in SPCONV")
    b: int = _bits(SLOT_BITS, _B)
    skip: int = _bits(6, _SKIP)
    transpose: int = _bits(1, _TRANSPOSE)
    shift: int = _bits(6, "place i of the window is pixel (i + shift) mod (2 * tile)")
    mask: int = _bits(32, "a bit for each place of the window")
    rows: int = _bits(32, "a bit for each row of A; as many are set as in `mask`")


@dataclass(frozen=True, slots=True)
class Finish:
    """Say what later STORESLABs and STOREPLAINs do to their sums. A job starts with nothing."""

    opcode: ClassVar = 17
    moved: int = _bits(1, "take each row from the `source` of its latest ROW")
    scale_by: int = _bits(2, "the entry that scales a sum. 0: none, 1: row, 2: column, 3: first")
    table: int = _bits(1, "look each rounded value up, as TABLE says; 8-bit types only")
    counts_low: int = _bits(1, "whether a sum below `low` counts in CLIPPED")
    counts_high: int = _bits(1, "whether a sum above `high` does")
    low: int = _bits(32, "the bits of a sum; a smaller sum becomes this")
    high: int = _bits(32, "the bits of a sum; any other that is larger becomes this")


@dataclass(frozen=True, slots=True)
class Scales:
    """Set how three entries of ROW's table scale, but none past tile. Their sources stay."""

    opcode: ClassVar = 18
    first: int = _bits(5, "entry; below tile")
    zero: int = _bits(9, "as in ROW, for all three; 0 with float sums")
    factor0: int = _bits(30, _FACTOR)
    factor1: int = _bits(30, "the same for the next entry")
    factor2: int = _bits(30, "and for the one after that")

    @property
    def factors(self) -> tuple[int, ...]:
        return self.factor0, self.factor1, self.factor2


@dataclass(frozen=True, slots=True)
class Table:
    """Set twelve entries of the activation table, which maps 8-bit operands to new ones."""

    opcode: ClassVar = 19
    first: int = _bits(6, "word of the table, which has 64 of four entries; they wrap round")
    word0: int = _bits(32, "four entries, the lowest first")
    word1: int = _bits(32, "the next four")
    word2: int = _bits(32, "and the four after those")

    @property
    def words(self) -> tuple[int, ...]:
        return self.word0, self.word1, self.word2


@dataclass(frozen=True, slots=True)
class StoreSlab:
    """End the tile, and write the part in use as a slab in one pass, empty blocks included."""

    opcode: ClassVar = 20
    rows: int = _bits(6, _ROWS)
    columns: int = _bits(6, _COLUMNS)
    address: int = _bits(32, _ADDRESS)


@dataclass(frozen=True, slots=True)
class StorePlain:
    """End the tile, and write the part in use into a plain matrix. No other byte is written."""

    opcode: ClassVar = 21
    rows: int = _bits(6, _ROWS)
    columns: int = _bits(6, _COLUMNS)
    rounded: int = _bits(1, "write operands, and not sums")
    address: int = _bits(32, _ELEMENT)
    pitch: int = _bits(32, "bytes from one row to the next; whole elements, and at least a row")


@dataclass(frozen=True, slots=True)
class WaitStores:
    """Hold back all later instructions until memory has acknowledged enough earlier stores."""

    opcode: ClassVar = 22
    stores: int = _bits(8, "how many of the latest stores, of any kind, may be unacknowledged")


@dataclass(frozen=True, slots=True)
class PoolRows:
    """POOL for the tile's first rows only. The others are dropped."""

    opcode: ClassVar = 23
    rows: int = _bits(6, _ROWS)


_InVersion2: TypeAlias = LoadIf | StoreClip | Row | Pool
_NewLoad: TypeAlias = LoadAll | LoadPlain | LoadVector | LoadBias
_InVersion3: TypeAlias = (
    _NewLoad | SpGather | Finish | Scales | Table | StoreSlab | StorePlain | WaitStores | PoolRows
)
Instruction: TypeAlias = (
    Target | Load | LoadC | SpWMMA | SpConv | Store | Wait | _InVersion2 | _InVersion3
)
AnyStore: TypeAlias = Store | StoreClip | StoreSlab | StorePlain
LineAddressed: TypeAlias = (
    Load | LoadIf | LoadAll | LoadC | LoadBias | Store | StoreClip | StoreSlab
)
KINDS: dict[int, type[Instruction]] = {kind.opcode: kind for kind in get_args(Instruction)}


def version_of(instruction: Instruction) -> int:
    """The first version that has this instruction."""
    if isinstance(instruction, _InVersion3):
        return 3
    has_variant = isinstance(instruction, Target) and instruction.variant
    return 2 if has_variant or isinstance(instruction, _InVersion2) else 1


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
