"""Where one sum of the tile, and its operands, are found on the ports."""

from itertools import combinations, product
from typing import Any, NamedTuple

from amaranth import Cat, Const, Value

from dstc_hw.core.merger import Merger
from dstc_hw.engines.condensed.buffer import AccumulationBuffer
from dstc_hw.logic import named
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
            monitor.assume(count <= len(members))


def beat_of(config: Config, row: Any, col: Any) -> tuple[Any, Any]:
    """The index of a sum's beat, and its place in that beat."""
    height, width = config.beat_shape
    return row // height * config.beat_grid[1] + col // width, row % height * width + col % width


def additions(monitor: Monitor, config: Config, row: Any, col: Any) -> list[Addition]:
    """All the ways into the sum at `row` and `col`, on the mergers of a sparse engine."""
    lanes = list(product(range(config.rows), range(config.cols)))
    if config.engine.lanes is Lanes.PACKED:
        (buffer,) = monitor.parts(AccumulationBuffer)

        def meets(access: Any, j: int) -> Any:
            in_row = access.valid & (access.row == row)
            return in_row & access.cols.used[j] & (access.cols.positions[j] == col)

        return [
            Addition(monitor.past(meets(buffer.accesses[i], j)), buffer.products[i][j])
            for i, j in lanes
        ]
    index = row // config.rows * (config.tile // config.cols) + col // config.cols
    return [
        Addition(
            lane.valid
            & (lane.index == index)
            & (group_of(row, config.rows, config.engine.lanes) == i)
            & (group_of(col, config.cols, config.engine.lanes) == j),
            lane.product,
        )
        for (i, j), lane in zip(lanes, monitor.parts(Merger), strict=True)
    ]


def spacing(monitor: Monitor, ways: list[Addition]) -> tuple[Value, Value]:
    """Whether a sum gets a product now; and that it gets just one, with none still in the adder."""
    count = named(monitor.m, sum(way.happens for way in ways), "count")
    recent = Cat(monitor.past(count.any(), age) for age in range(1, ADD_LATENCY))
    return count.any(), count + recent.any() <= 1


def banks_apart(config: Config, buffer: AccumulationBuffer) -> Any:
    """That no two of a cycle's accesses go to one bank."""
    banks = [(each.valid, group_of(each.row, config.bank_count)) for each in buffer.accesses]
    return ~Cat(a & b & (here == there) for (a, here), (b, there) in combinations(banks, 2)).any()
