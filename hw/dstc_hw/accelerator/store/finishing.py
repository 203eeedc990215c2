"""What happens to sums between the D buffer and their rounding: pooling, scaling and clipping."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, memory, stream
from amaranth.utils import exact_log2

from dstc_hw.accelerator.scratchpad import ram
from dstc_hw.accelerator.streams import ROW
from dstc_hw.accelerator.tile_buffers import DBuffer, groups
from dstc_hw.arithmetic.fp32 import INFINITY
from dstc_hw.arithmetic.words import shift_to_nearest_even
from dstc_hw.logic import named, transfer
from dstc_hw.pipeline import Pipeline
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS

UNSCALED = {"multiplier": 1, "shift": 0, "zero": 0}


def finish(m: Module, config: Config, p: Pipeline, store: stream.Interface, tile: DBuffer) -> None:
    """Add the stages from a `group` to its `sums`: two, or four if those are integers.

    They serve the instruction at the head of `store`, which stays there until they are empty.
    """
    floating, instruction = config.dtype.floating, store.p
    to_pool, pool = ram(m, "pool", config.cols * SUM_BITS, groups(config))
    pooling = Signal()
    with m.If(transfer(store) & ~instruction.sets_row):
        m.d.sync += pooling.eq(instruction.pools)

    across = exact_log2(config.tile // config.cols)
    row = _table(m, config, store, p.group[across:])
    source = Mux(instruction.by_rows, row.source, p.group[across:])
    m.d.comb += [tile.group.eq(Cat(p.group[:across], source)), pool.addr.eq(tile.group)]
    scaling = {} if floating else UNSCALED
    read = p.register(**{k: Mux(instruction.by_rows, row[k], v) for k, v in scaling.items()})
    m.d.comb += [tile.read.eq(read), pool.en.eq(read)]

    sums = []
    for n in range(config.cols):
        new, held = (each.word_select(n, SUM_BITS) for each in (tile.sums, pool.data))
        smaller = _rank(new, floating) < _rank(held, floating)
        sums.append(named(m, Mux(pooling & smaller, held, new), "pooled"))
    if not floating:
        sums = _scaled(m, p, sums)
    p.register(sums=[_clipped(each, instruction.detail.bounds, floating) for each in sums])
    m.d.comb += [
        to_pool.en.eq(p.valid & instruction.pools),
        to_pool.addr.eq(p.group),
        to_pool.data.eq(Cat(p.sums)),
    ]


def _table(m: Module, config: Config, store: stream.Interface, row: Value) -> Any:
    """What the latest ROW said of this row."""
    fields: dict[str, Any] = {"source": range(config.tile)}
    if not config.dtype.floating:
        fields |= {name: ROW[name].shape for name in UNSCALED}
    table: Any = memory.Memory(shape=data.StructLayout(fields), depth=config.tile, init=[])
    m.submodules.rows = table
    write, read, given = table.write_port(), table.read_port(domain="comb"), store.p.detail.row
    m.d.comb += [
        write.en.eq(transfer(store) & store.p.sets_row),
        write.addr.eq(given.row),
        *(write.data[name].eq(given[name]) for name in fields),
        read.addr.eq(row),
    ]
    return read.data


def _scaled(m: Module, p: Pipeline, sums: list[Any]) -> list[Any]:
    p.register(sums=sums)
    products = [each.as_signed() * p.multiplier for each in p.sums]
    p.forget("sums", "multiplier")
    p.register(products=products)
    rounded = [shift_to_nearest_even(m, each, p.shift) + p.zero.as_signed() for each in p.products]
    p.forget("products", "shift", "zero")
    return [named(m, each, "scaled") for each in rounded]


def _rank(sum_: Value, floating: bool) -> Value:
    """A signed number in the order of the sums. For floats that is IEEE 754's total order."""
    if floating:
        sum_ = Cat(Mux(sum_[-1], ~sum_[:-1], sum_[:-1]), sum_[-1])
    return sum_.as_signed()


def _clipped(sum_: Value, bounds: Any, floating: bool) -> Value:
    own, low, high = (_rank(each, floating) for each in (sum_, bounds.low, bounds.high))
    clipped = Mux(own < low, bounds.low, Mux(own > high, bounds.high, sum_[:SUM_BITS]))
    return Mux(sum_[:-1] > INFINITY, sum_, clipped) if floating else clipped
