"""A loop nest: statements, the indices for which each runs, and the cells that it touches."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass

import islpy as isl

from .affine import Scope, parse_expression, sizes_in


@dataclass(frozen=True, eq=False)
class Access:
    """One mention of a cell. A scalar is an array without subscripts."""

    text: str
    array: str
    subscripts: tuple[ast.expr, ...]
    writes: bool = False
    reduction: str | None = None  # the operator's family, on both halves of a reduction's update


@dataclass(frozen=True, eq=False)
class Statement:
    name: str
    text: str  # Python, in terms of the loop indices
    scope: Scope
    domain: isl.Set  # the values of the loop indices for which it runs
    accesses: tuple[Access, ...]


@dataclass(frozen=True, eq=False)
class Nest:
    name: str
    statements: tuple[Statement, ...]
    sizes: tuple[str, ...]
    order: tuple[str, ...]  # its own schedule, as `parse_schedule` reads it
    context: isl.Set  # what is known of the sizes


def box_nest(name: str, extents: Mapping[str, str], text: str, cell: str) -> Nest:
    """One statement, `text`, that adds to `cell`, for each index from 0 to below its size."""
    scope = Scope(tuple(extents))
    domain = scope.everywhere
    for index, size in extents.items():
        value = scope.variable(index)
        domain &= value.nonneg_set() & value.lt_set(scope.value(parse_expression(size)))
    array, _, inside = cell.removesuffix("]").partition("[")
    subscripts = tuple(map(parse_expression, inside.split(",")))
    update = tuple(Access(cell, array, subscripts, writes, "+") for writes in (True, False))
    statement = Statement("S0", text, scope, domain, update)
    order = (", ".join(extents),)
    return Nest(name, (statement,), tuple(sizes_in(domain)), order, scope.everywhere.params())
