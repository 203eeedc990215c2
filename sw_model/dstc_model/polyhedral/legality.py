"""Whether a schedule keeps every dependence, and if not, two iterations that show it."""

from dataclasses import InitVar, dataclass
from typing import Any

import islpy as isl
import numpy as np

from dstc_model.errors import DstcError

from .affine import coordinates, evaluate, sizes_in
from .dependence import Dependence, dependences
from .limits import budget
from .schedule import Schedule


@dataclass(frozen=True)
class StatementInstance:
    statement: str
    indices: dict[str, int]
    time: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.statement}({_bindings(self.indices)})"


@dataclass(frozen=True)
class Violation:
    """The pairs of one dependence that a schedule breaks, and the smallest as a witness."""

    dependence: Dependence
    pairs: isl.Map
    source: StatementInstance
    sink: StatementInstance
    subscripts: tuple[int, ...]
    sizes: dict[str, int]
    at_once: bool  # rather than in the wrong order

    def __str__(self) -> str:
        kind = self.dependence.kind
        cell = f"{self.dependence.source_access.array}{list(self.subscripts) or ''}"
        first = "reads" if kind == "anti" else "writes"
        second = "reads" if kind == "flow" else "overwrites"
        times = " and ".join(f"({', '.join(map(str, e.time))})" for e in (self.source, self.sink))
        return (
            f"{kind} dependence: {self.source} {first} {cell} before {self.sink} {second} it, "
            f"but they would run {'at once' if self.at_once else 'in reverse'}, at times {times}"
            + (f", when {_bindings(self.sizes)}" if self.sizes else "")
        )


class IllegalSchedule(DstcError):
    """A schedule would change what its nest computes."""


@dataclass(frozen=True, eq=False)
class CheckedSchedule:
    """A schedule that is legal for all sizes. Making one of any other raises `IllegalSchedule`."""

    schedule: Schedule
    reorder_sums: InitVar[bool] = False

    def __post_init__(self, reorder_sums: bool) -> None:
        if broken := violations(self.schedule, reorder_sums):
            raise IllegalSchedule(f"{self.schedule.nest.name}: illegal schedule: {broken[0]}")

    def times(self, statement: str, /, **values: Any) -> list[np.ndarray]:
        """A statement's time, outermost entry first, broadcast over these indices and sizes."""
        arrays = {name: np.asarray(value, np.int64) for name, value in values.items()}
        zero = np.zeros(np.broadcast_shapes(*map(np.shape, arrays.values())), np.int64)
        levels = self.schedule.levels[statement]
        return [zero + evaluate(level.expression, arrays.__getitem__) for level in levels]


prove = CheckedSchedule


def violations(schedule: Schedule, reorder_sums: bool = False) -> list[Violation]:
    """None if legal. With `reorder_sums`, a reduction may change order, but never run at once."""
    found = []
    with budget(schedule.nest.name):
        for each in dependences(schedule.nest):
            _, at_once, reversed_ = schedule.compare(each.source, each.sink, each.pairs)
            broken = at_once if reorder_sums and each.is_reduction else at_once | reversed_
            if not broken.is_empty():
                found.append(_witness(schedule, each, broken))
    return found


def _witness(schedule: Schedule, dependence: Dependence, broken: isl.Map) -> Violation:
    values = iter(_smallest(broken))
    sizes = dict.fromkeys(schedule.nest.sizes, 1) | {n: next(values) for n in sizes_in(broken)}
    ends = []
    for statement in dependence.source, dependence.sink:
        indices = {index: next(values) for index in statement.scope.indices}
        value_of = (sizes | indices).__getitem__
        time = tuple(evaluate(e.expression, value_of) for e in schedule.levels[statement.name])
        ends.append(StatementInstance(statement.name, indices, time))
    source, sink = ends
    known = sizes | source.indices
    cell = tuple(evaluate(each, known.__getitem__) for each in dependence.source_access.subscripts)
    levels = (schedule.levels[end.statement] for end in ends)
    entries = zip(source.time, sink.time, *levels, strict=True)
    deciding = (a.parallel or b.parallel for first, second, a, b in entries if first != second)
    return Violation(dependence, broken, source, sink, cell, sizes, at_once=next(deciding, True))


def _smallest(pairs: isl.Map) -> list[int]:
    """Sizes, source indices and sink indices of one pair. Sizes are negative only if need be."""
    sizes = pairs.dim(isl.dim_type.param)
    points = pairs.wrap().flatten().move_dims(isl.dim_type.set, 0, isl.dim_type.param, 0, sizes)
    orthant = isl.Set.nat_universe(points.get_space())
    natural = points & orthant.eliminate(isl.dim_type.set, sizes, points.n_dim() - sizes)
    try:
        return coordinates((points if natural.is_empty() else natural.lexmin()).sample_point())
    except isl.Error:  # `lexmin` fails on a few sets, and any pair proves the point
        return coordinates(natural.sample_point())


def _bindings(values: dict[str, int]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
