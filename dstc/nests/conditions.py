"""Where a condition may hold. Only one on integers is decided; any other may go either way."""

import ast
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import islpy as isl

from dstc_model.polyhedral.affine import Scope
from dstc_model.polyhedral.limits import NestError
from dstc_model.polyhedral.nest import Access

from .syntax import valued

_COMPARISONS = {"Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Eq": "eq", "NotEq": "ne"}


@dataclass(frozen=True)
class Guard:
    """A condition that a statement stands under."""

    test: ast.expr | None  # without one, nothing is known of where it holds
    text: str  # how emitted code finds out
    accesses: tuple[Access, ...]  # and what that touches


def outcomes(test: ast.expr | None, scope: Scope, integers: set[str]) -> tuple[isl.Set, isl.Set]:
    """Where a condition may be true, and where it may be false."""
    match test:
        case ast.BoolOp(word, operands):
            true, false = zip(*(outcomes(each, scope, integers) for each in operands), strict=True)
            if isinstance(word, ast.And):
                return reduce(isl.Set.intersect, true), reduce(isl.Set.union, false)
            return reduce(isl.Set.union, true), reduce(isl.Set.intersect, false)
        case ast.UnaryOp(ast.Not(), operand):
            return outcomes(operand, scope, integers)[::-1]
        case ast.Compare(first, [_, _, *_] as signs, rest):
            links = zip(signs, pairwise([first, *rest]), strict=True)
            chain = ast.BoolOp(ast.And(), [ast.Compare(a, [sign], [b]) for sign, (a, b) in links])
            return outcomes(chain, scope, integers)
        case ast.Compare(left, [sign], [right]) if type(sign).__name__ in _COMPARISONS:
            a, b = (integer(side, scope, integers) for side in (left, right))
            if a is not None and b is not None:
                holds = getattr(a, f"{_COMPARISONS[type(sign).__name__]}_set")(b)
                return holds, holds.complement()
        case ast.expr() if (value := integer(test, scope, integers)) is not None:
            return value.non_zero_set(), value.zero_set()
    return scope.everywhere, scope.everywhere


def integer(node: ast.expr, scope: Scope, integers: set[str]) -> isl.PwAff | None:
    """An expression's value, if it is affine in loop indices, shapes and `integers`."""
    if not valued(node) <= {*integers, *scope.indices, "min", "max", "abs"}:
        return None
    try:
        return scope.value(node)
    except NestError:
        return None


def proved_integers(node: ast.AST) -> set[str]:
    """The names that Python needs to be integers whenever it runs this line."""
    match node:
        case ast.If() | ast.IfExp() | ast.BoolOp() | ast.Compare():
            return set()  # their parts may be passed over
        case ast.For(iter=values):
            return proved_integers(values)
        case ast.Call(ast.Name("range"), limits):
            return set().union(*map(_terms, limits))
        case ast.Subscript(array, subscript):
            return proved_integers(array) | _terms(subscript)
    return set().union(*map(proved_integers, ast.iter_child_nodes(node)))


def _terms(node: ast.AST) -> set[str]:
    """The names that would make this a float if they were one. `min(i, x)` might hide that."""
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.Tuple):
        return set().union(*map(_terms, ast.iter_child_nodes(node)))
    return {node.id} if isinstance(node, ast.Name) else set()
