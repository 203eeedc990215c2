"""Python's integer expressions and conditions, as isl functions and sets.

isl's objects are built by calls and never from text, so a user's names cannot meet its keywords.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import islpy as isl

from .limits import CONTEXT, MAX_CHARACTERS, MAX_CONSTANT, MAX_SYNTAX_DEPTH

_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_COMPARISONS: dict[type[ast.cmpop], Callable[[isl.PwAff, isl.PwAff], isl.Set]] = {
    ast.Lt: isl.PwAff.lt_set,
    ast.LtE: isl.PwAff.le_set,
    ast.Gt: isl.PwAff.gt_set,
    ast.GtE: isl.PwAff.ge_set,
    ast.Eq: isl.PwAff.eq_set,
    ast.NotEq: isl.PwAff.ne_set,
}


class Refusal(Exception):
    """Text that cannot be analysed. The caller knows where it came from, and says so."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line

    @classmethod
    def of(cls, node: ast.expr | ast.stmt, cause: str) -> "Refusal":
        return cls(f"`{shorten(ast.unparse(node).splitlines()[0])}` {cause}", node.lineno)


def shorten(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


def parse(text: str) -> ast.Module:
    """The syntax tree of `text`, shallow enough to recurse over."""
    if len(text) > MAX_CHARACTERS:
        raise Refusal(f"is longer than {MAX_CHARACTERS:,} characters; keep only the loops")
    too_deep = Refusal(f"is nested more than {MAX_SYNTAX_DEPTH} deep; split the expression")
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None)
        raise Refusal(f"{error.args[0]}; write it as plain Python", line) from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_SYNTAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise too_deep
    return tree


def parse_expression(text: str) -> ast.expr:
    match parse(text.strip()).body:
        case [ast.Expr(value)]:
            return value
    raise Refusal("is not an expression; write one such as `i + 1`")


def substitute(text: str, values: Mapping[str, str]) -> str:
    """Python text with expressions in place of some of its variables."""

    class Substitute(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.parse(values.get(node.id, node.id), mode="eval").body

    return ast.unparse(Substitute().visit(ast.parse(text)))


def symbol(node: ast.expr) -> str | None:
    """The name of a variable. `len(A)` and `A.shape[0]` count as the names of sizes."""
    match node:
        case ast.Name(name):
            return name
        case ast.Call(ast.Name("len")) | ast.Subscript(ast.Attribute(attr="shape")):
            text = ast.unparse(node)
            return text if re.fullmatch(r"len\(\w+(\[0])*\)|\w+\.shape\[\d+]", text) else None
    return None


def evaluate(node: ast.expr, values: Mapping[str, Any]) -> Any:
    """An expression that `Scope.value` accepted, on integers or on NumPy arrays of them."""
    if name := symbol(node):
        return values[name]
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(sign, operand):
            return evaluate(operand, values) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, op, right):
            return _ARITHMETIC[type(op)](evaluate(left, values), evaluate(right, values))
        case ast.Call(ast.Name("abs"), [operand]):
            return abs(evaluate(operand, values))
        case ast.Call(ast.Name(function), operands):
            wins = operator.lt if function == "min" else operator.gt
            candidates = [evaluate(operand, values) for operand in operands]
            return reduce(lambda a, b: b + (a - b) * wins(a, b), candidates)
    raise AssertionError(ast.dump(node))


@dataclass(frozen=True)
class Scope:
    """The loop indices in force, outermost first. Any other name is a size."""

    indices: tuple[str, ...] = ()

    @property
    def space(self) -> isl.Space:
        return isl.Space.set_alloc(CONTEXT, 0, len(self.indices))

    def number(self, value: int) -> isl.PwAff:
        return isl.PwAff.val_on_domain(isl.Set.universe(self.space), _val(value))

    def variable(self, name: str) -> isl.PwAff:
        if name in self.indices:
            space, kind, position = self.space, isl.dim_type.set, self.indices.index(name)
        else:
            kind, position = isl.dim_type.param, 0
            space = self.space.add_dims(kind, 1).set_dim_name(kind, 0, name)
        return isl.PwAff.var_on_domain(isl.LocalSpace.from_space(space), kind, position)

    def constant(self, node: ast.expr) -> int | None:
        """The value of an expression without variables."""
        if any(isinstance(part, ast.Name) for part in ast.walk(node)):
            return None
        self.value(node)
        value: int = evaluate(node, {})
        if abs(value) > MAX_CONSTANT:
            raise Refusal.of(node, f"is beyond {MAX_CONSTANT:,}; use a symbolic size")
        return value

    def value(self, node: ast.expr) -> isl.PwAff:
        if name := symbol(node):
            return self.variable(name)
        match node:
            case ast.Constant(int(value)) if not isinstance(value, bool):
                if value > MAX_CONSTANT:
                    raise Refusal(f"a number is beyond {MAX_CONSTANT:,}; use a size", node.lineno)
                return self.number(value)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.value(operand)
            case ast.UnaryOp(ast.USub(), operand):
                return self.value(operand).neg()
            case ast.BinOp(left, ast.Add(), right):
                return self.value(left).add(self.value(right))
            case ast.BinOp(left, ast.Sub(), right):
                return self.value(left).sub(self.value(right))
            case ast.BinOp(left, ast.Mult(), right):
                for factor, other in (left, right), (right, left):
                    if (scale := self.constant(factor)) is not None:
                        return self.value(other).scale_val(_val(scale))
            case ast.BinOp(left, ast.FloorDiv() | ast.Mod() as op, right):
                if divisor := self.constant(right):
                    # As in Python, the quotient rounds down and the rest has the divisor's sign.
                    dividend = self.value(left)
                    quotient = dividend.scale_val(_val(divisor).inv()).floor()
                    if isinstance(op, ast.FloorDiv):
                        return quotient
                    return dividend.sub(quotient.scale_val(_val(divisor)))
            case ast.Call(ast.Name("min" | "max" as function), [_, _, *_] as operands, []):
                choose = isl.PwAff.min if function == "min" else isl.PwAff.max
                return reduce(choose, map(self.value, operands))
            case ast.Call(ast.Name("abs"), [operand], []):
                signed = self.value(operand)
                return signed.max(signed.neg())
        raise Refusal.of(
            node,
            "is not affine; use integers, loop indices and sizes with +, -, min, max and abs, "
            "and *, // or % by a non-zero integer",
        )

    def holds(self, node: ast.expr) -> isl.Set:
        """Where a condition is true."""
        match node:
            case ast.BoolOp(op, operands):
                join = isl.Set.intersect if isinstance(op, ast.And) else isl.Set.union
                return reduce(join, map(self.holds, operands))
            case ast.UnaryOp(ast.Not(), operand):
                return self.holds(operand).complement()
            case ast.Compare(first, ops, rest) if all(type(op) in _COMPARISONS for op in ops):
                sides = pairwise(map(self.value, [first, *rest]))
                links = (_COMPARISONS[type(op)](*pair) for op, pair in zip(ops, sides, strict=True))
                return reduce(isl.Set.intersect, links)
        return self.value(node).non_zero_set()


def sizes_in(space: isl.Space) -> list[str]:
    kind = isl.dim_type.param
    return [str(space.get_dim_name(kind, position)) for position in range(space.dim(kind))]


def coordinates(point: isl.Point) -> list[int]:
    kind = isl.dim_type.set
    return [
        point.get_coordinate_val(kind, n).to_python() for n in range(point.get_space().dim(kind))
    ]


def _val(value: int) -> isl.Val:
    return isl.Val.int_from_si(CONTEXT, value)
