"""The register map and the causes of a fault."""

from enum import IntEnum
from typing import NamedTuple

from dstc_model.config import Config
from dstc_model.config.engines import Lanes
from dstc_model.errors import DstcError

from .instructions import VERSIONS, WORD_BITS, Field, Pad
from .memory import capacity

ADDRESS_BITS = 8
MAGIC = int.from_bytes(b"DSTC", "big")


class Fault(IntEnum):
    NONE = 0
    INSTRUCTION = 1
    TARGET = 2
    SEQUENCE = 3
    ALIGNMENT = 4
    OUTPUT = 5
    SCRATCHPAD = 6
    BITMAP = 7
    READ = 8
    WRITE = 9


FAULTS = {
    Fault.NONE: "the job ran to its end",
    Fault.INSTRUCTION: "an unknown opcode, a set reserved bit, or a field past its range",
    Fault.TARGET: "the program was made for another version, tile or operand type",
    Fault.SEQUENCE: "a load of C or the program's end came inside a tile, or the end after a POOL",
    Fault.ALIGNMENT: "an address or a pitch is not a multiple of what its instruction needs",
    Fault.OUTPUT: "a STORE, at its largest, would leave the output region",
    Fault.SCRATCHPAD: "a slab would reach outside its scratchpad",
    Fault.BITMAP: "a slab's bitmaps disagree with its count, or it passes a LOADALL's lines",
    Fault.READ: "memory answered a read with an error",
    Fault.WRITE: "memory answered a write with an error",
}


class Undefined(DstcError):
    """The result depends on timing, or on what an earlier job left behind."""


class Launch(NamedTuple):
    """What the registers of the same names tell a job, apart from where its memory starts."""

    program: int
    length: int
    output_start: int
    output_end: int


class Register(NamedTuple):
    offset: int
    access: str
    meaning: str
    fields: dict[str, Field]


def _register(offset: int, access: str, meaning: str, **fields: tuple[int, int, str]) -> Register:
    return Register(offset, access, meaning, {k: Field(k, *v) for k, v in fields.items()})


def _size(offset: int, pad: str) -> Register:
    rows, lines = (0, 16, "of bitmaps"), (16, 16, "of values")
    return _register(offset, "R", f"the size of {pad}", rows=rows, lines=lines)


CAUSES = {
    "active": "the array started products",
    "core": "the core filled or emptied its pipeline, met a hazard, took C or gave D",
    "skip": "the core waited while bitmaps were searched for the next step",
    "load": "the core waited for operands or C from memory",
    "store": "the core, or the job's end, waited for results to be written",
    "fetch": "nothing ran, for want of an instruction",
}
"""Every cycle of a job is counted under exactly one of these."""

COUNTERS = {
    "cycles": "cycles from start to done",
    "products": "multiplications of two non-zeros",
    "steps": "steps given to the core, without the one that ends each tile",
    "bytes_read": "bytes read from memory, instructions included",
    "bytes_written": "bytes written to memory",
    **{f"{cause}_cycles": f"cycles in which {meaning}" for cause, meaning in CAUSES.items()},
    "clipped": "stored values that overflowed the operand type, or met a bound that FINISH counts",
}
"""Each has 64 bits, low word first, and starts from zero with each job."""
COUNTER_OFFSETS = {name: 0x80 + 8 * index for index, name in enumerate(COUNTERS)}

REGISTERS = {
    "id": _register(0x00, "R", f"{MAGIC:#x}, which spells DSTC"),
    "version": _register(0x04, "R", "the oldest version of the instruction set that runs"),
    "array": _register(
        0x08,
        "R",
        "the core",
        rows=(0, 8, "of multipliers"),
        cols=(8, 8, "of multipliers"),
        tile=(16, 8, "side of the output tile"),
        window=(24, 8, "steps in flight; 0 on condensed"),
    ),
    "build": _register(
        0x0C,
        "R",
        "the other parameters",
        condensed=(0, 1, "which engine"),
        operand_bits=(8, 8, "the width of an operand"),
        bus_bytes=(16, 8, "of the memory port"),
        variant=(24, 8, "which operand type of that width; 0 for fp16 and int8"),
    ),
    "a_size": _size(0x10, "A0, and of A1"),
    "b_size": _size(0x14, "B"),
    "newest": _register(0x18, "R", "the newest version that runs; 0 on hardware of version 1"),
    "control": _register(
        0x20,
        "W",
        "commands",
        start=(0, 1, "run a job, unless one is running"),
        reset=(1, 1, "abandon the job, and clear done and the fault"),
        acknowledge=(2, 1, "clear done, and so the interrupt"),
    ),
    "status": _register(
        0x24,
        "R",
        "the job",
        busy=(0, 1, "it runs, or its last bursts are open"),
        done=(1, 1, "it has ended, with or without a fault"),
        fault=(8, 8, "why it ended"),
    ),
    "interrupt": _register(0x28, "RW", "the irq pin", enable=(0, 1, "irq follows done")),
    "position": _register(0x2C, "R", "instructions issued so far"),
    "base": _register(0x30, "RW", "the bus address from which all other addresses count"),
    "program": _register(0x34, "RW", "the first instruction's address"),
    "length": _register(0x38, "RW", "instructions in the program"),
    "output_start": _register(0x3C, "RW", "the first address that the job may write"),
    "output_end": _register(0x40, "RW", "the first address after those"),
}


def pack(register: str, **values: int) -> int:
    return sum(value << REGISTERS[register].fields[name].offset for name, value in values.items())


def unpack(register: str, word: int) -> dict[str, int]:
    return {name: field.of(word) for name, field in REGISTERS[register].fields.items()}


def join(low: int, high: int) -> int:
    """A counter from its two words."""
    return low | high << WORD_BITS


def identity(config: Config) -> dict[str, int]:
    """The registers that never change."""
    array = {"rows": config.rows, "cols": config.cols, "tile": config.tile}
    operands = {"operand_bits": config.dtype.bits, "variant": config.dtype.variant}
    condensed = config.engine.lanes is Lanes.PACKED
    return {
        "id": MAGIC,
        "version": VERSIONS[0],
        "newest": VERSIONS[-1],
        "array": pack("array", **array, window=config.window or 0),
        "build": pack("build", condensed=condensed, bus_bytes=config.bus // 8, **operands),
        "a_size": pack("a_size", **capacity(config, Pad.A0)._asdict()),
        "b_size": pack("b_size", **capacity(config, Pad.B)._asdict()),
    }
