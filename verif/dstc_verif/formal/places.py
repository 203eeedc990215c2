"""Where one sum of the tile, and its operands, are found on the ports."""

from itertools import combinations, product
from typing import Any, NamedTuple

from amaranth import Cat, Const, Value
from amaranth.utils import exact_log2

from dstc_hw.core.merger import Merger
from dstc_hw.engines.condensed.accesses import bank_of
from dstc_hw.engines.condensed.buffer import AccumulationBuffer
from dstc_hw.engines.condensed.collector import OperandCollector
from dstc_hw.logic import named, transfer
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY
from dstc_model.config.engines import Lanes, group_of

from .monitor import Monitor


class Addition(NamedTuple):
    """One way for a product to enter a merger."""

    happens: Value
    product: Any


def any_sum(monitor: Monitor, config: Config) -> tuple[Any, Any]:
    """A row and a column of the prover's choice."""
    return monitor.constant(range(config.tile)), monitor.constant(range(config.tile))


def slot_of(bitmap: Value, position: Any) -> Value:
    """Where a piece packs the value of `position`: after those of the set bits below."""
    count = sum((bit & (position > n) for n, bit in enumerate(bitmap)), Const(0))
    return count[: len(bitmap).bit_length()]


def in_each_step(config: Config, piece: Any, position: Any) -> list[tuple[Value, Value]]:
    """For each step of a pack: the bit of a row or column, and the slot of its value."""
    places = (position + step * config.tile for step in range(config.pack))
    return [(piece.bitmap.bit_select(n, 1), slot_of(piece.bitmap, n)) for n in places]


def members_of(config: Config, group: int, groups: int) -> list[int]:
    return [n for n in range(config.tile) if group_of(n, groups, config.engine.lanes) == group]


def assume_packs_fit(monitor: Monitor, config: Config, payload: Any) -> None:
    """The sender's rule, which a single step always keeps."""
    if config.pack == 1:
        return
    for piece, groups in (payload.a, config.rows), (payload.b, config.cols):
        for group in range(groups):
            members = members_of(config, group, groups)
            count = sum(sum(piece.bitmap[n :: config.tile]) for n in members)
            monitor.assume("a pack overflows no group", count <= len(members))


def beat_of(config: Config, row: Any, col: Any) -> tuple[Any, Any]:
    """The index of a sum's beat, and its place in that beat."""
    height, width = config.beat_shape
    (down, i), (across, j) = _divided(row, height), _divided(col, width)
    return down * config.beat_grid[1] + across, i * width + j


def _divided(position: Any, size: int) -> tuple[Any, Any]:
    """`divmod` by a power of two, for the Verilog writer has no division."""
    return position >> exact_log2(size), position & size - 1


def additions(monitor: Monitor, config: Config, row: Any, col: Any) -> list[Addition]:
    """All the ways into the sum at `row` and `col`, on the mergers of a sparse engine."""
    lanes = list(product(range(config.rows), range(config.cols)))
    if config.engine.lanes is Lanes.PACKED:
        (buffer,) = monitor.parts(AccumulationBuffer)
        return out_of_queues(monitor, buffer.accesses, buffer.products, row, col)
    index = _divided(row, config.rows)[0] * (config.tile // config.cols)
    index += _divided(col, config.cols)[0]
    return [
        Addition(
            lane.valid
            & (lane.index == index)
            & Cat(row == n for n in members_of(config, i, config.rows)).any()
            & Cat(col == n for n in members_of(config, j, config.cols)).any(),
            lane.product,
        )
        for (i, j), lane in zip(lanes, monitor.parts(Merger), strict=True)
    ]


def into_queues(monitor: Monitor, config: Config, row: Any, col: Any) -> list[Addition]:
    """The same on the way into the operand collector."""
    (collector,) = monitor.parts(OperandCollector)
    rows, cols = collector.block.p.rows, collector.block.p.cols

    def meets(i: int, j: int) -> Any:
        used = transfer(collector.block) & rows.used[i] & cols.used[j]
        return used & (rows.positions[i] == row) & (cols.positions[j] == col)

    return [
        Addition(monitor.past(meets(i, j)), collector.products[i][j])
        for i, j in product(range(config.rows), range(config.cols))
    ]


def out_of_queues(
    monitor: Monitor, accesses: Any, products: Any, row: Any, col: Any
) -> list[Addition]:
    return [
        Addition(monitor.past(access.valid & (access.row == row) & used & (at == col)), term)
        for access, terms in zip(accesses, products, strict=True)
        for used, at, term in zip(access.cols.used, access.cols.positions, terms, strict=True)
    ]


def spacing(monitor: Monitor, ways: list[Addition]) -> tuple[Value, Value]:
    """Whether a sum gets a product now; and that it gets just one, with none still in the adder."""
    count = named(monitor.m, sum(way.happens for way in ways), "count")
    recent = Cat(monitor.past(count.any(), age) for age in range(1, ADD_LATENCY))
    return count.any(), count + recent.any() <= 1


def banks_apart(monitor: Monitor, config: Config, accesses: Any) -> Any:
    """That no two of a cycle's accesses go to one bank."""
    banks = [(each.valid, bank_of(monitor.m, config, each.row)) for each in accesses]
    return ~Cat(a & b & (here == there) for (a, here), (b, there) in combinations(banks, 2)).any()
