"""Schedules: a time for every instance of every statement."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType

import islpy as isl

from dstc_model.errors import InputError

from .affine import Refusal, parse_expression, shorten, sizes_in
from .limits import MAX_TIME_LENGTH, budget
from .nest import Body, Nest, Statement


@dataclass(frozen=True, eq=False)
class Level:
    """One entry of a time tuple."""

    expression: ast.expr
    function: isl.PwAff
    parallel: bool  # its values may run in any order, or overlap

    def __str__(self) -> str:
        text = ast.unparse(self.expression)
        return f"parallel({text})" if self.parallel else text


@dataclass(frozen=True, eq=False)
class Schedule:
    nest: Nest
    levels: Mapping[str, tuple[Level, ...]]  # by statement, all of one length

    def lines(self) -> list[str]:
        """This schedule as `parse_schedule` reads it."""
        return [f"{name}: {', '.join(map(str, time))}" for name, time in self.levels.items()]

    def time_map(self, statement: Statement) -> isl.Map:
        """From a statement's instances to their times."""
        time = isl.Map.from_domain(statement.domain)
        for level in self.levels[statement.name]:
            time = time.flat_range_product(isl.Map.from_pw_aff(level.function))
        return time


def parse_schedule(nest: Nest, times: Sequence[str]) -> Schedule:
    """Read one time tuple per statement, such as `S0: i//32, j//32, k`. Equal times run at once."""
    statements = {statement.name: statement for statement in nest.statements}
    levels: dict[str, tuple[Level, ...]] = {}
    for text in [times] if isinstance(times, str) else times:
        label, colon, time = text.rpartition(":")
        name = label.strip().upper() if colon or len(statements) > 1 else "S0"
        try:
            if name not in statements:
                raise Refusal(f"names no statement; start with one of {', '.join(statements)}")
            if name in levels:
                raise Refusal(f"is a second time for {name}; give one")
            with budget(nest.name):
                levels[name] = _levels(nest, statements[name], time)
        except Refusal as refusal:
            raise InputError(f"{nest.name}: schedule {shorten(text)!r}: {refusal}") from None
    if missing := [name for name in statements if name not in levels]:
        raise InputError(
            f"{nest.name}: the schedule has no time for {', '.join(missing)}; "
            "give one for every statement"
        )
    if len({len(time) for time in levels.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(time)}" for name, time in levels.items())
        raise InputError(
            f"{nest.name}: the schedule's times differ in length ({lengths}); "
            "pad the short ones with constants"
        )
    return Schedule(nest, MappingProxyType({name: levels[name] for name in statements}))


def _levels(nest: Nest, statement: Statement, text: str) -> tuple[Level, ...]:
    time = parse_expression(text)
    entries = time.elts if isinstance(time, ast.Tuple | ast.List) else [time]
    if not 1 <= len(entries) <= MAX_TIME_LENGTH:
        raise Refusal(f"has {len(entries)} entries; give 1 to {MAX_TIME_LENGTH}")
    levels = []
    for entry in entries:
        match entry:
            case ast.Call(ast.Name("parallel"), [expression], []):
                level = Level(expression, statement.scope.value(expression), parallel=True)
            case _:
                level = Level(entry, statement.scope.value(entry), parallel=False)
        for name in sizes_in(level.function.get_space()):
            if name not in nest.sizes:
                known = ", ".join(statement.scope.indices + nest.sizes) or "integers"
                raise Refusal(f"`{name}` is no size, nor an index of {statement.name}; use {known}")
        levels.append(level)
    return tuple(levels)


def schedule_of(nest: Nest, body: Body) -> Schedule:
    """The order of a loop tree: places in the text alternate with what the loops count."""
    times = _paths(body)
    length = max(map(len, times.values()))
    columns = zip(*(time + ["0"] * (length - len(time)) for time in times.values()), strict=True)
    telling = [column for column in columns if set(column) != {"0"}] or [("0",)]
    rows = zip(times, zip(*telling, strict=True), strict=True)
    return parse_schedule(nest, [f"{name}: {', '.join(time)}" for name, time in rows])


def _paths(body: Body) -> dict[str, list[str]]:
    paths = {}
    for place, node in enumerate(body):
        if isinstance(node, str):
            paths[node] = [str(place)]
            continue
        for name, rest in _paths(node.body).items():
            time = f"parallel({node.times[name]})" if node.parallel else node.times[name]
            paths[name] = [str(place), time, *rest]
    return paths


def compare(
    pairs: isl.Map, first: Sequence[Level], second: Sequence[Level]
) -> tuple[isl.Map, isl.Map, isl.Map]:
    """Split pairs of instances by whether the first runs before, along with or after the second.

    This is lexicographic order: the outermost level at which two times differ decides.
    """
    before = along = after = isl.Map.empty(pairs.get_space())
    for a, b in zip(first, second, strict=True):
        if pairs.is_empty():
            break
        less = pairs.intersect(a.function.lt_map(b.function))
        greater = pairs.intersect(a.function.gt_map(b.function))
        if a.parallel or b.parallel:
            along = along.union(less).union(greater)
        else:
            before, after = before.union(less), after.union(greater)
        pairs = pairs.intersect(a.function.eq_map(b.function))
    return before, along.union(pairs), after
