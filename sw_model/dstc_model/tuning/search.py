"""A greedy search: change one choice of the best mapping so far, and keep what gains."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dstc_model.config import Config
from dstc_model.errors import InputError
from dstc_model.polyhedral import IllegalSchedule
from dstc_model.schedule.plan import Arrangement, Plan
from dstc_model.workloads import Workload

from .gathering import ORDERS, graph_of
from .patterns import patterns
from .placement import Aim, place, step_weights

MAX_PLACED = 1 << 18
"""No fibres are exchanged on a side with more than this."""
CYCLE_BUDGET = 100_000_000
LEAST_CANDIDATES = 4
"""The search ends early once it has so many candidates, and has modelled that many cycles."""
BLOCK_SIDES = 2, 4, 8


@dataclass(frozen=True, eq=False)
class Candidate:
    mapping: Arrangement
    cycles: int
    changes: dict[str, str]
    """In words, each choice that is not the default's."""

    def __str__(self) -> str:
        return ", ".join(self.changes.values()) or "the default"


class _Move(NamedTuple):
    choice: str
    words: str
    fields: dict[str, Any]


def search(
    workload: Workload,
    config: Config,
    default: Arrangement,
    cycles: Callable[[Plan], int],
    weights_only: bool = False,
) -> list[Candidate]:
    """The legal candidates tried, best first. The default is among them, and wins a tie.

    `cycles` may raise InputError for a plan that the design cannot run. With `weights_only`, rows
    keep their order and columns are placed without a look at A.
    """
    tried = [Candidate(default, cycles(Plan(workload, config, default)), {})]

    def best() -> Candidate:
        return min(tried, key=lambda each: each.cycles)

    for move in _moves(workload, config, weights_only, default, lambda: best().mapping):
        mapping = replace(best().mapping, **move.fields)
        changes = best().changes | {move.choice: move.words}
        try:
            tried.append(Candidate(mapping, cycles(Plan(workload, config, mapping)), changes))
        except (IllegalSchedule, InputError):
            continue
        if len(tried) >= LEAST_CANDIDATES and sum(each.cycles for each in tried) > CYCLE_BUDGET:
            break
    return sorted(tried, key=lambda each: each.cycles)


def _moves(
    workload: Workload,
    config: Config,
    weights_only: bool,
    default: Arrangement,
    best: Callable[[], Arrangement],
) -> Iterator[_Move]:
    """The most promising first, for a search that ends early."""
    if config.engine.sparse:
        yield from _gatherings(workload, config, weights_only)
    yield _Move("swap", "sides swapped", {"swap": True})
    if config.engine.sparse:
        yield from _placements(workload, config, weights_only, best())
    for order in "rows", "columns":
        if (order, None) != (default.order, default.block):
            yield _Move("tiles", f"tiles by {order}", {"order": order, "block": None})
    for side in BLOCK_SIDES:
        if side * config.tile < max(workload.mnk[:2]):
            yield _Move(
                "tiles", f"blocks of {side}x{side}", {"order": "rows", "block": (side, side)}
            )
    yield _Move("k", "k reversed", {"reverse_k": True})


def _gatherings(workload: Workload, config: Config, weights_only: bool) -> Iterator[_Move]:
    """Both sides move at once, as a tile is empty only by the two together."""
    sides = zip(("rows", "columns"), patterns(workload, config), workload.mnk, strict=False)
    graphs = {
        field: graph
        for field, pattern, length in list(sides)[weights_only:]
        if (graph := graph_of(pattern, length, config.tile)) is not None
    }
    for name, order in ORDERS.items() if graphs else ():
        placements = {field: order(graph, config.tile) for field, graph in graphs.items()}
        yield _Move("gathering", f"{' and '.join(graphs)} {name}", placements)


def _placements(
    workload: Workload, config: Config, weights_only: bool, start: Arrangement
) -> Iterator[_Move]:
    """On the sides that were not gathered. Exchanges would undo more than they gain there."""
    m, n, _ = workload.mnk
    a, b = patterns(workload, config)
    down, across = (config.cols, config.rows) if start.swap else (config.rows, config.cols)
    if weights_only:
        sides = [("columns", b, n, np.ones(b.shape[1], np.int64), across)]
    else:
        sides = [("columns", b, n, step_weights(a), across), ("rows", a, m, step_weights(b), down)]
    for aim in _aims(config):
        for field, pattern, length, weights, lanes in sides:
            if length <= MAX_PLACED and getattr(start, field) is None:
                placement = place(pattern, length, weights, config.tile, lanes, aim)
                yield _Move(field, f"{field} {aim}", {field: placement})


def _aims(config: Config) -> list[Aim]:
    clustered = Aim(0, 1)
    if config.engine.window is None:
        return [clustered]
    window = config.slots
    return [Aim(window, 2), Aim(2 * window, 1), Aim(4 * window, 0), Aim(window, 8), clustered]
