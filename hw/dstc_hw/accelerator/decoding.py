"""From an instruction's word to what its unit is given. Older kinds are cases of newer ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, get_args

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import data

from dstc_hw.logic import select
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.isa import instructions as isa
from dstc_model.isa.activation import unbounded
from dstc_model.isa.memory import LINE_BITS, lines_for, store_lines

from .streams import Section, StoreKind, word_layout
from .words import divided_up

LOADS_OF_C = isa.LoadC | isa.LoadBias
LOADS = LOADS_OF_C | isa.Load | isa.LoadIf | isa.LoadAll | isa.LoadPlain | isa.LoadVector
PRODUCTS = isa.SpWMMA | isa.SpConv | isa.SpGather
POOLS = isa.Pool | isa.PoolRows


def fields(kind: type[isa.Instruction], word: Value) -> Any:
    return data.View(word_layout(len(word), isa.FIELDS[kind]), word)


def opcodes(kinds: Any) -> list[int]:
    """Of one kind of instruction, or of a union of kinds."""
    return [kind.opcode for kind in get_args(kinds) or [kinds]]


def is_any(word: Value, kinds: Any) -> Value:
    return word[: isa.OPCODE_BITS].matches(*opcodes(kinds))


def no_finish(config: Config) -> dict[str, int]:
    """The fields of a FINISH that leaves sums as they are."""
    return dict(zip(("low", "high"), unbounded(config.dtype), strict=True))


def assignments(target: Any, **values: Any) -> list[Any]:
    return [target[name].eq(value) for name, value in values.items()]


def copied(target: Any, source: Any) -> list[Any]:
    """Assignments of the fields that have the same name on both sides."""
    names = (name for name, _ in source.shape() if name in target.shape().members)
    return [target[name].eq(source[name]) for name in names]


@contextmanager
def _case(m: Module, kind: type[isa.Instruction], word: Value, target: Any) -> Iterator[Any]:
    """A case of a switch on the opcode. It copies the fields that the target has, and gives all."""
    with m.Case(kind.opcode):
        given = fields(kind, word)
        m.d.comb += copied(target, given)
        yield given


def decode_load(m: Module, config: Config, word: Value, load: Any) -> None:
    tile = config.tile
    with m.Switch(word[: isa.OPCODE_BITS]):
        with _case(m, isa.Load, word, load):
            m.d.comb += assignments(load, section=Section.HEADER, length=1)
        with _case(m, isa.LoadIf, word, load):
            m.d.comb += assignments(
                load, section=Section.HEADER, length=1, pad=isa.Pad.B, filtered=1
            )
        with _case(m, isa.LoadAll, word, load) as given:
            m.d.comb += assignments(load, section=Section.WHOLE, length=given.lines)
        with _case(m, isa.LoadPlain, word, load) as given:
            m.d.comb += assignments(load, section=Section.PLAIN, length=given.columns)
        with _case(m, isa.LoadVector, word, load) as given:
            m.d.comb += assignments(load, section=Section.PLAIN, length=given.count)
            m.d.comb += assignments(load, rows=1, diagonal=given.copies + 1)
        with _case(m, isa.LoadC, word, load):
            m.d.comb += assignments(load, section=Section.SUMS, length=store_lines(config, False))
            m.d.comb += assignments(load, rows=tile, form=isa.Bias.WHOLE_ROWS)
        with _case(m, isa.LoadBias, word, load) as given:
            lines = (divided_up(given.rows * n, LINE_BITS // SUM_BITS) for n in (1, tile))
            length = select([next(lines), lines_for(tile * SUM_BITS), next(lines)], given.form)
            m.d.comb += assignments(load, section=Section.SUMS, length=length)
    # Every load has these in the same place, or reserved zeros there, so they need no multiplexer.
    shared = fields(isa.LoadPlain, word)
    m.d.comb += [load[name].eq(shared[name]) for name in ("address", "row", "line", "pitch")]


def decode_product(m: Module, config: Config, word: Value, product: Any) -> None:
    with m.Switch(word[: isa.OPCODE_BITS]):
        with _case(m, isa.SpWMMA, word, product) as given:
            m.d.comb += product.slots.eq(Cat(given.a, given.a, given.b))
            m.d.comb += assignments(product, shift=given.pad * config.tile, mask=-1, rows=-1)
        with _case(m, isa.SpConv, word, product) as given:
            m.d.comb += assignments(
                product, slots=Cat(given.a0, given.a1, given.b), rows=given.mask
            )
        with _case(m, isa.SpGather, word, product) as given:
            m.d.comb += product.slots.eq(Cat(given.a0, given.a1, given.b))
        with m.Default():
            m.d.comb += product.last.eq(1)


def decode_store(m: Module, config: Config, word: Value, store: Any, finish: Any) -> None:
    """`finish` has the fields of the latest FINISH."""
    tile, write, setting = config.tile, store.detail.write, store.detail.setting

    def whole_tile(encode: Value) -> list[Any]:
        shape = assignments(write, rows=tile, columns=tile, pitch=tile * SUM_BITS // 8)
        return shape + assignments(write, rounded=encode, slab=encode, compact=encode)

    with m.Switch(word[: isa.OPCODE_BITS]):
        with _case(m, isa.Store, word, write) as given:
            m.d.comb += whole_tile(given.encode) + assignments(write.finish, **no_finish(config))
            m.d.comb += write.shift.eq(Mux(given.encode, given.shift, 0))
            with m.If(given.relu):
                m.d.comb += write.finish.low.eq(0)
        with _case(m, isa.StoreClip, word, write) as given:
            scale_by = Mux(given.by_rows, isa.ScaleBy.ROW, isa.ScaleBy.NONE)
            m.d.comb += whole_tile(given.encode) + copied(write.finish, given)
            m.d.comb += assignments(write.finish, moved=given.by_rows, scale_by=scale_by)
        with _case(m, isa.StoreSlab, word, write):
            m.d.comb += assignments(write, rounded=1, slab=1, finish=finish)
        with _case(m, isa.StorePlain, word, write):
            m.d.comb += write.finish.eq(finish)
        with _case(m, isa.Pool, word, write):
            m.d.comb += [store.kind.eq(StoreKind.POOL), write.rows.eq(tile)]
        with _case(m, isa.PoolRows, word, write):
            m.d.comb += store.kind.eq(StoreKind.POOL)
        with _case(m, isa.Row, word, setting) as given:
            m.d.comb += [store.kind.eq(StoreKind.ROW), setting.first.eq(given.row)]
            m.d.comb += setting.words[0].eq(Cat(given.multiplier, given.shift))
        for kind, name, code in (
            (isa.Scales, "factor", StoreKind.SCALES),
            (isa.Table, "word", StoreKind.TABLE),
        ):
            with _case(m, kind, word, setting) as given:
                m.d.comb += store.kind.eq(code)
                m.d.comb += [
                    setting.words[n].eq(given[f"{name}{n}"]) for n in range(isa.TABLE_WORDS)
                ]
