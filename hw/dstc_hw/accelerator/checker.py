"""What shows in an instruction alone, before its issue: its faults, and what it waits for."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import In
from amaranth.utils import exact_log2

from dstc_hw.pipeline import Pipeline, StreamBlock, queued
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.config.queues import DISPATCH_STAGES
from dstc_model.isa import instructions as isa
from dstc_model.isa.memory import (
    LINE_BITS,
    LINE_BYTES,
    SLAB_BLOCKS,
    block_bits,
    block_steps,
    store_lines,
)
from dstc_model.isa.registers import Fault

from .decoding import LOADS, POOLS, PRODUCTS, fields, is_any
from .fetcher import FETCHED
from .streams import ADDRESS_BITS, FAULT, LAUNCH, LINE_SHIFT
from .words import divided_up, popcount, total

UNITS = data.StructLayout({"load": 1, "product": 1, "store": 1})
CHECKED = data.StructLayout(
    {
        "word": FETCHED["word"].shape,
        "fault": FAULT,
        "goes_to": UNITS,
        "allowed": data.StructLayout(dict.fromkeys(UNITS.members, range(isa.ANY + 1))),
    }
)
"""An instruction, the queues that it `goes_to`, and the unfinished work that it allows."""


class Checker(StreamBlock):
    """Takes an instruction a cycle, and finds any fault, and what its issue must wait for."""

    launch: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(FETCHED, CHECKED, launch=In(LAUNCH))

    def elaborate(self, platform: object) -> Module:
        m, config = Module(), self._config
        p = Pipeline(m, queued(m, "skid", self.i))
        gather = fields(isa.SpGather, p.word)
        p.register(
            fault=_own_fault(m, config, p.word, p.error),
            counts=[popcount(m, each[: config.tile]) for each in (gather.mask, gather.rows)],
            **_extent(m, config, p.word),
        )

        unpaired = is_any(p.word, isa.SpGather) & (p.counts[0] != p.counts[1])
        address, half = fields(isa.Store, p.word).address, len(p.rows) // 2
        p.register(
            fault=_first_of(p.fault, Mux(unpaired, Fault.INSTRUCTION, 0)),
            terms=[address + p.rows[:half] * p.pitch, (p.rows[half:] * p.pitch).shift_left(half)],
        )
        p.register(beyond=total([*p.terms, p.row_bytes]))

        fault = _first_of(p.fault, self._region_fault(p.word, p.beyond))
        p.register(fault=fault, goes_to=_queues_of(p.word), allowed=_allowed_by(m, p.word))
        p.check_stages(DISPATCH_STAGES - 1)
        p.into(self.o)
        return m

    def _region_fault(self, word: Value, beyond: Value) -> Value:
        """`beyond` is the address after the last that a store or a LOADPLAIN can touch."""
        address = fields(isa.Store, word).address
        outside = (address < self.launch.output_start) | (beyond > self.launch.output_end)
        wraps = is_any(word, isa.LoadPlain) & (beyond > 1 << ADDRESS_BITS)
        return Mux(is_any(word, isa.AnyStore) & outside, Fault.OUTPUT, Mux(wraps, Fault.READ, 0))


def _first_of(fault: Value, other: Value) -> Value:
    return Mux(fault.any(), fault, other)


def _queues_of(word: Value) -> Value:
    """What ends a tile goes to the storer, and as an empty step to the walker."""
    ends_tile = isa.AnyStore | POOLS
    kinds = LOADS, PRODUCTS | ends_tile, ends_tile | isa.Row | isa.Scales | isa.Table
    return Value.cast(Cat(is_any(word, each) for each in kinds))


def _allowed_by(m: Module, word: Value) -> Value:
    allowed: Any = Signal(CHECKED["allowed"].shape, init=dict.fromkeys(UNITS.members, isa.ANY))
    with m.If(is_any(word, isa.Wait)):
        wait = fields(isa.Wait, word)
        m.d.comb += [allowed.load.eq(wait.loads), allowed.product.eq(wait.products)]
        m.d.comb += allowed.store.eq(Mux(wait.stores, 0, isa.ANY))
    with m.If(is_any(word, isa.WaitStores)):
        m.d.comb += allowed.store.eq(fields(isa.WaitStores, word).stores)
    return Value.cast(allowed)


def _row_bytes(config: Config, store: Any) -> Value:
    return Mux(
        store.rounded, store.columns * (config.dtype.bits // 8), store.columns * (SUM_BITS // 8)
    )


def _extent(m: Module, config: Config, word: Value) -> dict[str, Value]:
    """Of a store or a LOADPLAIN: the `rows` before its last, their `pitch`, and a row's bytes."""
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
    return {"rows": rows, "pitch": pitch, "row_bytes": row_bytes}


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
                refuse(Cat(_misfits(config, kind, given)).any(), Fault.INSTRUCTION)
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


def _misfits(config: Config, kind: type[isa.Instruction], given: Any) -> list[Any]:
    """Each way in which a field can be past its range."""
    tile, floating, steps = config.tile, config.dtype.floating, block_steps(config)

    def beyond(count: Any, most: int = tile) -> Any:
        return (count == 0) | (count > most)

    match kind:
        case isa.SpConv:
            return [given.shift >= 2 * tile, given.mask[tile:]]
        case isa.SpGather:
            return [given.shift >= 2 * tile, given.mask[tile:], given.rows[tile:]]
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
            too_many = given.copies.matches(*range(steps.bit_length(), 1 << len(given.copies)))
            return [too_many, beyond(pieces, SLAB_BLOCKS * steps)]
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
