"""Python's affine expressions, as isl functions. No text reaches isl, so any name is safe."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

import islpy as isl

from .limits import CONTEXT, MAX_CHARACTERS, MAX_CONSTANT, MAX_SYNTAX_DEPTH, NestError

SHAPE = re.compile(r"len\(\w+(\[0])*\)|\w+\.(shape\[-?\d+]|size)")  # each is the name of a size


def parse(text: str) -> ast.Module:
    """The syntax tree of `text`, shallow enough to recurse over."""
    if len(text) > MAX_CHARACTERS:
        raise NestError(f"is longer than {MAX_CHARACTERS:,} characters; keep only the loops")
    too_deep = NestError(f"is nested more than {MAX_SYNTAX_DEPTH} deep; split the expression")
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None)
        raise NestError(f"{error.args[0]}; write it as plain Python", line) from None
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
    raise NestError("is not an expression; write one such as `i + 1`")


def substitute(text: str, values: Mapping[str, str]) -> str:
    """Python text with expressions in place of some of its variables."""

    class Substitute(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.parse(values.get(node.id, node.id), mode="eval").body

    return ast.unparse(Substitute().visit(ast.parse(text)))


def evaluate(node: ast.expr, variable: Callable[[str], Any]) -> Any:
    """An affine expression, whose variables may be integers, arrays or isl functions."""
    match node:
        case ast.Constant(int(value)) if not isinstance(value, bool):
            if value > MAX_CONSTANT:
                raise NestError(f"a number is beyond {MAX_CONSTANT:,}; use a size", node.lineno)
            return value
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            return evaluate(operand, variable) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(left, op, right):
            match evaluate(left, variable), op, evaluate(right, variable):
                case a, ast.Add() | ast.Sub(), b:
                    return a + b if isinstance(op, ast.Add) else a - b
                case (int(factor), ast.Mult(), a) | (a, ast.Mult(), int(factor)):
                    return a * factor
                case a, ast.FloorDiv() | ast.Mod(), int(divisor) if divisor:
                    quotient = a // divisor if divisor > 0 else -a // -divisor
                    return quotient if isinstance(op, ast.FloorDiv) else a - quotient * divisor
        case ast.Call(ast.Name("min" | "max" as function), [_, _, *_] as operands, []):
            flip = 1 if function == "max" else -1
            return flip * reduce(_larger, (flip * evaluate(each, variable) for each in operands))
        case ast.Call(ast.Name("abs"), [operand], []):
            signed = evaluate(operand, variable)
            return _larger(signed, -signed)
        case _ if isinstance(node, ast.Name) or SHAPE.fullmatch(ast.unparse(node)):
            return variable(ast.unparse(node))
    allowed = "+, -, min, max and abs, and *, // or % by a non-zero integer"
    raise NestError.of(node, f"is not affine; use integers, loop indices and sizes with {allowed}")


def _larger(a: Any, b: Any) -> Any:
    gap = a - b
    return b + (gap.max(gap * 0) if isinstance(gap, isl.PwAff) else gap * (gap > 0))


@dataclass(frozen=True)
class Scope:
    """The loop indices in force, outermost first. Any other name is a size."""

    indices: tuple[str, ...] = ()

    @property
    def everywhere(self) -> isl.Set:
        return isl.Set.universe(isl.Space.set_alloc(CONTEXT, 0, len(self.indices)))

    def variable(self, name: str) -> isl.PwAff:
        space = self.everywhere.get_space()
        if name in self.indices:
            kind, position = isl.dim_type.set, self.indices.index(name)
        else:
            kind, position = isl.dim_type.param, 0
            space = space.add_dims(kind, 1).set_dim_name(kind, 0, name)
        return isl.PwAff.var_on_domain(isl.LocalSpace.from_space(space), kind, position)

    def value(self, node: ast.expr) -> isl.PwAff:
        zero = isl.PwAff.val_on_domain(self.everywhere, isl.Val.zero(CONTEXT))
        return cast(isl.PwAff, zero + evaluate(node, self.variable))

    def map(self, entries: Iterable[ast.expr]) -> isl.Map:
        """From the indices to a tuple of expressions."""
        columns = (isl.Map.from_pw_aff(self.value(entry)) for entry in entries)
        return reduce(isl.Map.flat_range_product, columns, isl.Map.from_domain(self.everywhere))


def sizes_in(thing: isl.Set | isl.Map | isl.PwAff) -> list[str]:
    kind = isl.dim_type.param
    return [str(thing.get_dim_name(kind, position)) for position in range(thing.dim(kind))]


def coordinates(point: isl.Point) -> list[int]:
    values = point.get_multi_val()
    return [values.get_at(position).to_python() for position in range(len(values))]
