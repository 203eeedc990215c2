"""Whether a schedule keeps every dependence, and if not, two iterations that show it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import final

import islpy as isl
import numpy as np
from numpy.typing import NDArray

from dstc_model.errors import DstcError, InputError

from .affine import coordinates, evaluate, sizes_in
from .dependence import Dependence, dependences
from .limits import budget
from .nest import Statement
from .schedule import Schedule, compare


@dataclass(frozen=True)
class Instance:
    statement: str
    indices: Mapping[str, int]
    time: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.statement}({_bindings(self.indices)})"


@dataclass(frozen=True)
class Violation:
    """The pairs of one dependence that a schedule breaks, and the smallest as a witness."""

    dependence: Dependence
    pairs: isl.Map
    source: Instance
    sink: Instance
    subscripts: tuple[int, ...]
    sizes: Mapping[str, int]
    at_once: bool  # rather than in the wrong order

    @property
    def cell(self) -> str:
        array = self.dependence.source_access.array
        return f"{array}{list(self.subscripts)}" if self.subscripts else array

    def __str__(self) -> str:
        kind = self.dependence.kind
        first = "reads" if kind == "anti" else "writes"
        second = "reads" if kind == "flow" else "overwrites"
        times = " and ".join(f"({', '.join(map(str, e.time))})" for e in (self.source, self.sink))
        return (
            f"{kind} dependence: {self.source} {first} {self.cell} before {self.sink} {second} it, "
            f"but they would run {'at once' if self.at_once else 'in reverse'}, at times {times}"
            + (f", when {_bindings(self.sizes)}" if self.sizes else "")
        )


@dataclass(frozen=True)
class Verdict:
    violations: tuple[Violation, ...]

    @property
    def legal(self) -> bool:
        return not self.violations


class IllegalSchedule(DstcError):
    """A schedule would change what its nest computes."""


@final
class CheckedSchedule:
    """A schedule that is legal for all sizes. Only `prove` makes one."""

    _schedule: Schedule

    def __init__(self) -> None:
        raise TypeError("a CheckedSchedule comes only from prove()")

    @property
    def schedule(self) -> Schedule:
        return self._schedule

    def times(
        self, statement: str, /, **indices: NDArray[np.int64] | int
    ) -> list[NDArray[np.int64]]:
        """A statement's time at the given loop indices and sizes, outermost entry first.

        Every entry has the shape that the arguments broadcast to, so `np.lexsort(times[::-1])`
        orders one-dimensional arguments.
        """
        values = {name: np.asarray(value, np.int64) for name, value in indices.items()}
        shape = np.broadcast_shapes(*(value.shape for value in values.values()))
        try:
            time = [evaluate(level.expression, values) for level in self.schedule.levels[statement]]
        except KeyError as missing:
            raise InputError(f"times({statement!r}): {missing} is not given; give it") from None
        return [np.broadcast_to(np.asarray(entry, np.int64), shape) for entry in time]


def check(schedule: Schedule, reorder_sums: bool = False) -> Verdict:
    """Decide legality for all sizes.

    With `reorder_sums`, a reduction's updates of a cell may run in any order, but never at once.
    """
    violations = []
    with budget(schedule.nest.name):
        for dependence in dependences(schedule.nest):
            times = (schedule.levels[end.name] for end in (dependence.source, dependence.sink))
            _, at_once, reversed_ = compare(dependence.pairs, *times)
            excused = reorder_sums and dependence.is_reduction
            broken = at_once if excused else at_once.union(reversed_)
            if not broken.is_empty():
                violations.append(_violation(schedule, dependence, broken))
    return Verdict(tuple(violations))


def prove(schedule: Schedule, reorder_sums: bool = False) -> CheckedSchedule:
    """As `check`, but an illegal schedule raises `IllegalSchedule` with a witness."""
    if violations := check(schedule, reorder_sums).violations:
        raise IllegalSchedule(f"{schedule.nest.name}: illegal schedule: {violations[0]}")
    checked = object.__new__(CheckedSchedule)
    checked._schedule = schedule
    return checked


def _violation(schedule: Schedule, dependence: Dependence, broken: isl.Map) -> Violation:
    names = sizes_in(broken.get_space())
    values = iter(_smallest(broken))
    sizes = dict.fromkeys(schedule.nest.sizes, 1) | {name: next(values) for name in names}

    def instance(statement: Statement) -> Instance:
        indices = {index: next(values) for index in statement.scope.indices}
        levels = schedule.levels[statement.name]
        time = tuple(evaluate(level.expression, sizes | indices) for level in levels)
        return Instance(statement.name, indices, time)

    source, sink = instance(dependence.source), instance(dependence.sink)
    subscripts = dependence.source_access.subscripts
    cell = tuple(evaluate(subscript, {**sizes, **source.indices}) for subscript in subscripts)
    levels = schedule.levels[source.statement], schedule.levels[sink.statement]
    deciding = (
        a.parallel or b.parallel
        for a, b, first, second in zip(*levels, source.time, sink.time, strict=True)
        if first != second
    )
    return Violation(dependence, broken, source, sink, cell, sizes, at_once=next(deciding, True))


def _smallest(pairs: isl.Map) -> list[int]:
    """Sizes, source indices and sink indices of one pair. Sizes are negative only if need be."""
    sizes = pairs.dim(isl.dim_type.param)
    points = pairs.wrap().flatten().move_dims(isl.dim_type.set, 0, isl.dim_type.param, 0, sizes)
    natural = points
    for position in range(sizes):
        natural = natural.lower_bound_val(isl.dim_type.set, position, 0)
    return coordinates((points if natural.is_empty() else natural.lexmin()).sample_point())


def _bindings(values: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
