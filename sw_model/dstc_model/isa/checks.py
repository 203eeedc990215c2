"""The faults that show in an instruction alone, before it is issued."""

from dstc_model.config import Config

from . import instructions as isa
from .memory import LINE_BYTES, SLAB_BLOCKS, block_steps, slab_lines, store_lines
from .registers import Fault, Launch


def static_fault(instruction: isa.Instruction | None, config: Config, launch: Launch) -> Fault:
    """Where there are several, the first in this order. `None` is a word that does not decode."""
    if instruction is None:
        return Fault.INSTRUCTION
    if not _is_aligned(instruction, config):
        return Fault.ALIGNMENT
    if not _fields_fit(instruction, config):
        return Fault.INSTRUCTION
    if isinstance(instruction, isa.AnyStore):
        end = instruction.address + _most_written(instruction, config)
        if instruction.address < launch.output_start or end > launch.output_end:
            return Fault.OUTPUT
    if isinstance(instruction, isa.LoadPlain):
        row = instruction.columns * config.dtype.operand.itemsize
        last = instruction.address + (instruction.rows - 1) * instruction.pitch
        if last + row > 1 << isa.WORD_BITS:  # the address of a row would wrap round
            return Fault.READ
    if isinstance(instruction, isa.Load | isa.LoadAll) and instruction.pad > max(isa.Pad):
        return Fault.SCRATCHPAD
    targets = (isa.Target.of(config, version) for version in isa.VERSIONS)
    if isinstance(instruction, isa.Target) and instruction not in targets:
        return Fault.TARGET
    return Fault.NONE


def element_bytes(store: isa.StorePlain, config: Config) -> int:
    return (config.dtype.operand if store.rounded else config.dtype.sum).itemsize


def _is_aligned(instruction: isa.Instruction, config: Config) -> bool:
    operand = config.dtype.operand.itemsize
    match instruction:
        case isa.LoadPlain():
            return (instruction.address | instruction.pitch) % operand == 0
        case isa.LoadVector():
            return instruction.address % operand == 0
        case isa.StorePlain():
            return (instruction.address | instruction.pitch) % element_bytes(
                instruction, config
            ) == 0
    return not isinstance(instruction, isa.LineAddressed) or instruction.address % LINE_BYTES == 0


def _fields_fit(instruction: isa.Instruction, config: Config) -> bool:
    tile, floating, block = config.tile, config.dtype.floating, block_steps(config)
    match instruction:
        case isa.SpConv(shift=shift, mask=mask):
            return shift < 2 * tile and not mask >> tile
        case isa.SpGather(shift=shift, mask=mask, rows=rows):
            paired = mask.bit_count() == rows.bit_count()
            return shift < 2 * tile and not (mask | rows) >> tile and paired
        case isa.Row(row, source, shift, multiplier, zero):
            return max(row, source) < tile and not (floating and (shift or multiplier or zero))
        case isa.Scales(first, zero):
            exponents = max(instruction.factors) < 1 << isa.EXPONENT_BITS and not zero
            return first < tile and (exponents or not floating)
        case isa.Finish(table=1) | isa.Table():
            return config.dtype.bits == 8
        case isa.LoadAll(lines=lines, diagonal=diagonal):
            return 1 <= lines <= isa.MAX_LOAD_LINES and 1 << diagonal <= 2 * tile
        case isa.LoadVector(count=count, copies=copies):
            return 1 << copies <= block and 1 <= count << copies <= SLAB_BLOCKS * block
        case isa.PoolRows(rows):
            return 1 <= rows <= tile
        case isa.LoadBias(rows, form):
            return 1 <= rows <= tile and form <= max(isa.Bias)
        case isa.LoadPlain(rows=rows, columns=columns) | isa.StoreSlab(rows, columns):
            return 1 <= rows <= tile and 1 <= columns <= tile
        case isa.StorePlain(rows, columns, pitch=pitch):
            apart = pitch >= columns * element_bytes(instruction, config)
            return 1 <= rows <= tile and 1 <= columns <= tile and apart
    return True


def _most_written(store: isa.AnyStore, config: Config) -> int:
    """The bytes from its address to the end of the last that it can write."""
    if isinstance(store, isa.StorePlain):
        return (store.rows - 1) * store.pitch + store.columns * element_bytes(store, config)
    if isinstance(store, isa.StoreSlab):
        return LINE_BYTES * slab_lines(config, store.rows, store.columns)
    return LINE_BYTES * store_lines(config, bool(store.encode))
