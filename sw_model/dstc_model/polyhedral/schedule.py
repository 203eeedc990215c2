"""Schedules: a time for every instance of every statement."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import islpy as isl

from dstc_model.errors import InputError

from .affine import parse_expression, sizes_in
from .limits import MAX_TIME_LENGTH, NestError, budget, shorten
from .nest import Nest, Statement


@dataclass(frozen=True, eq=False)
class Level:
    """One entry of a time tuple."""

    text: str
    expression: ast.expr
    function: isl.PwAff
    parallel: bool  # its values may run in any order, or overlap


@dataclass(frozen=True, eq=False)
class Schedule:
    nest: Nest
    levels: Mapping[str, tuple[Level, ...]]  # by statement, all of one length

    def time_map(self, statement: Statement) -> isl.Map:
        """From a statement's instances to their times."""
        time = statement.scope.map(level.expression for level in self.levels[statement.name])
        return time.intersect_domain(statement.domain)

    def compare(self, first: Statement, second: Statement, pairs: isl.Map) -> tuple[isl.Map, ...]:
        """Split pairs of instances by whether the first runs before, with or after the second."""
        before = along = after = isl.Map.empty(pairs.get_space())
        for a, b in zip(self.levels[first.name], self.levels[second.name], strict=True):
            less = pairs & a.function.lt_map(b.function)
            greater = pairs & a.function.gt_map(b.function)
            if a.parallel or b.parallel:
                along = along | less | greater
            else:
                before, after = before | less, after | greater
            pairs &= a.function.eq_map(b.function)  # only ties are left to the next level
        return before, along | pairs, after


def parse_schedule(nest: Nest, times: Sequence[str]) -> Schedule:
    """Read one time tuple per statement, such as `S0: i//32, j//32, k`. Equal times run at once."""
    statements = {statement.name: statement for statement in nest.statements}
    levels: dict[str, tuple[Level, ...]] = {}
    for text in [times] if isinstance(times, str) else times:
        label, colon, time = text.rpartition(":")
        name = label.strip().upper() if colon or len(statements) > 1 else "S0"
        try:
            if name not in statements:
                raise NestError(f"names no statement; start with one of {', '.join(statements)}")
            if name in levels:
                raise NestError(f"is a second time for {name}; give one")
            with budget(nest.name):
                levels[name] = _levels(nest, statements[name], time)
        except NestError as refusal:
            raise InputError(f"{nest.name}: schedule {shorten(text)!r}: {refusal}") from None
    if missing := ", ".join(name for name in statements if name not in levels):
        cause = f"the schedule has no time for {missing}"
        raise InputError(f"{nest.name}: {cause}; give one for every statement")
    if len({len(time) for time in levels.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(time)}" for name, time in levels.items())
        cause = f"the schedule's times differ in length ({lengths})"
        raise InputError(f"{nest.name}: {cause}; pad the short ones with constants")
    return Schedule(nest, {name: levels[name] for name in statements})


def _levels(nest: Nest, statement: Statement, text: str) -> tuple[Level, ...]:
    time = parse_expression(text)
    entries = time.elts if isinstance(time, ast.Tuple | ast.List) else [time]
    if not 1 <= len(entries) <= MAX_TIME_LENGTH:
        raise NestError(f"has {len(entries)} entries; give 1 to {MAX_TIME_LENGTH}")
    levels = []
    for entry in entries:
        match entry:
            case ast.Call(ast.Name("parallel"), [expression], []):
                parallel = True
            case expression:
                parallel = False
        function = statement.scope.value(expression)
        for name in sizes_in(function):
            if name not in nest.sizes:
                known = ", ".join(statement.scope.indices + nest.sizes) or "integers"
                raise NestError(
                    f"`{name}` is no size, nor an index of {statement.name}; use {known}"
                )
        levels.append(Level(ast.unparse(entry), expression, function, parallel))
    return tuple(levels)
