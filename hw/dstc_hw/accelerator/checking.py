"""The faults that show in an instruction alone."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.utils import exact_log2

from dstc_hw.logic import named
from dstc_hw.pipeline import Pipeline
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.isa import instructions as isa
from dstc_model.isa.memory import LINE_BYTES, SLAB_BLOCKS, block_bits, block_steps, store_lines
from dstc_model.isa.registers import Fault

from .decoding import fields, is_any
from .streams import ADDRESS_BITS, FAULT, LINE_BITS, LINE_SHIFT
from .words import divided_up, popcount


def check(m: Module, config: Config, p: Pipeline, launch: Any) -> None:
    """Add two stages, which give each instruction's `word` its `fault`."""
    to_last_row, last_row = _extent(m, config, p.word)
    address = fields(isa.Store, p.word).address
    p.register(
        fault=_own_fault(m, config, p.word, p.error),
        to_last_row=to_last_row,
        first_row_end=address + last_row,
    )
    address, end = (
        fields(isa.Store, p.word).address,
        named(m, p.to_last_row + p.first_row_end, "end"),
    )
    outside = is_any(p.word, isa.AnyStore) & (
        (address < launch.output_start) | (end > launch.output_end)
    )
    wraps = is_any(p.word, isa.LoadPlain) & (end > 1 << ADDRESS_BITS)
    late = Mux(outside, Fault.OUTPUT, Mux(wraps, Fault.READ, Fault.NONE))
    p.register(fault=Mux(p.fault.any(), p.fault, late))


def _row_bytes(config: Config, store: Any) -> Value:
    return Mux(
        store.rounded, store.columns * (config.dtype.bits // 8), store.columns * (SUM_BITS // 8)
    )


def _extent(m: Module, config: Config, word: Value) -> tuple[Value, Value]:
    """The bytes from a store's or a LOADPLAIN's address to its last row, and the most in a row."""
    rows = Signal(range(config.tile))
    pitch = Signal(ADDRESS_BITS)
    row_bytes = Signal(range(LINE_BYTES * (store_lines(config, encode=False) + 3)))
    with m.Switch(word[: isa.OPCODE_BITS]):
        for kind in isa.Store, isa.StoreClip:
            with m.Case(kind.opcode):
                sizes = (LINE_BYTES * store_lines(config, encode) for encode in (True, False))
                m.d.comb += row_bytes.eq(Mux(fields(kind, word).encode, *sizes))
        with m.Case(isa.StoreSlab.opcode):
            slab = fields(isa.StoreSlab, word)
            rows_a_line = LINE_BITS // block_bits(config) * block_steps(config)
            values = divided_up(slab.rows * slab.columns, LINE_BITS // config.dtype.bits)
            m.d.comb += row_bytes.eq(1 + divided_up(slab.rows, rows_a_line) + values << LINE_SHIFT)
        with m.Case(isa.StorePlain.opcode):
            store = fields(isa.StorePlain, word)
            m.d.comb += [rows.eq(store.rows - 1), pitch.eq(store.pitch)]
            m.d.comb += row_bytes.eq(_row_bytes(config, store))
        with m.Case(isa.LoadPlain.opcode):
            load = fields(isa.LoadPlain, word)
            m.d.comb += [rows.eq(load.rows - 1), pitch.eq(load.pitch)]
            m.d.comb += row_bytes.eq(load.columns * (config.dtype.bits // 8))
    return rows * pitch, row_bytes


def _own_fault(m: Module, config: Config, word: Value, read_error: Value) -> Signal:
    """Those that need no address. Later assignments win."""
    fault = Signal(FAULT)

    def refuse(condition: Any, cause: Fault) -> None:
        with m.If(condition):
            m.d.comb += fault.eq(cause)

    targets = (isa.encode(isa.Target.of(config, each)) for each in isa.VERSIONS)
    is_target = word.matches(*(int.from_bytes(each, "little") for each in targets))
    with m.Switch(word[: isa.OPCODE_BITS]):
        for opcode, kind in isa.KINDS.items():
            with m.Case(opcode):
                given = fields(kind, word)
                if kind is isa.Target:
                    refuse(~is_target, Fault.TARGET)
                if kind in (isa.Load, isa.LoadAll):
                    refuse(given.pad > max(isa.Pad), Fault.SCRATCHPAD)
                refuse(Cat(_misfits(m, config, kind, given)).any(), Fault.INSTRUCTION)
                refuse(_odd_bits(config, kind, given).any(), Fault.ALIGNMENT)
                refuse((word & isa.RESERVED_BITS[kind]).any(), Fault.INSTRUCTION)
        with m.Default():
            m.d.comb += fault.eq(Fault.INSTRUCTION)
    refuse(read_error, Fault.READ)
    return fault


def _odd_bits(config: Config, kind: type[isa.Instruction], given: Any) -> Any:
    """Those of its address and its pitch that must be zero."""
    operand, sum_ = exact_log2(config.dtype.bits // 8), exact_log2(SUM_BITS // 8)
    match kind:
        case isa.LoadVector:
            return given.address[:operand]
        case isa.LoadPlain:
            return (given.address | given.pitch)[:operand]
        case isa.StorePlain:
            both = given.address | given.pitch
            return Mux(given.rounded, both[:operand], both[:sum_])
    return given.address[:LINE_SHIFT] if issubclass(kind, isa.LineAddressed) else Const(0)


def _misfits(m: Module, config: Config, kind: type[isa.Instruction], given: Any) -> list[Any]:
    """Each way in which a field can be past its range."""
    tile, floating, steps = config.tile, config.dtype.floating, block_steps(config)

    def beyond(count: Any, most: int = tile) -> Any:
        return (count == 0) | (count > most)

    match kind:
        case isa.SpConv:
            return [given.shift >= 2 * tile, given.mask[tile:]]
        case isa.SpGather:
            unpaired = popcount(m, given.mask[:tile]) != popcount(m, given.rows[:tile])
            return [given.shift >= 2 * tile, given.mask[tile:], given.rows[tile:], unpaired]
        case isa.Row:
            scaling = [given.shift, given.multiplier, given.zero] * floating
            return [given.row >= tile, given.source >= tile, *scaling]
        case isa.Scales:
            factors = (given[f"factor{n}"][isa.EXPONENT_BITS :] for n in range(isa.TABLE_WORDS))
            return [given.first >= tile, *[given.zero, *factors] * floating]
        case isa.Finish | isa.Table if config.dtype.bits != 8:
            return [given.table if kind is isa.Finish else Const(1)]
        case isa.LoadAll:
            return [beyond(given.lines, isa.MAX_LOAD_LINES), given.diagonal > tile.bit_length()]
        case isa.LoadVector:
            pieces = given.count << given.copies
            return [given.copies > exact_log2(steps), beyond(pieces, SLAB_BLOCKS * steps)]
        case isa.PoolRows:
            return [beyond(given.rows)]
        case isa.LoadBias:
            return [beyond(given.rows), given.form > max(isa.Bias)]
        case isa.LoadPlain | isa.StoreSlab:
            return [beyond(given.rows), beyond(given.columns)]
        case isa.StorePlain:
            overlap = given.pitch < _row_bytes(config, given)
            return [beyond(given.rows), beyond(given.columns), overlap]
    return []
