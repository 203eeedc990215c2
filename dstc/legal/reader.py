"""Loop nests, read from Python text that is never executed."""

import ast
import re
import textwrap
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import islpy as isl

from dstc_model.errors import InputError
from dstc_model.polyhedral import CheckedSchedule, emit
from dstc_model.polyhedral.affine import Scope, evaluate, parse, sizes_in
from dstc_model.polyhedral.limits import Refusal, budget
from dstc_model.polyhedral.nest import Nest, Statement

from .accesses import MODULES, accesses
from .tree import Body, Loop, order_of, statements_in

MAX_STATEMENTS = 64
MAX_LOOP_DEPTH = 16

_COMPARISONS = {"Lt": "lt", "LtE": "le", "Gt": "gt", "GtE": "ge", "Eq": "eq", "NotEq": "ne"}


@dataclass(frozen=True, eq=False)
class Program(Nest):
    """A nest, with what else its text holds."""

    body: Body
    lines: dict[str, int]  # of each statement
    before: str  # the imports, and the `def` line if the loops stand in a function
    margin: str  # of the loops

    def code(self, checked: CheckedSchedule) -> str:
        """The text, with its loops in a new order."""
        return self.before + textwrap.indent(emit(checked, self.before), self.margin)


def parse_nest(source: str, name: str = "<nest>") -> Program:
    """Read a nest. What is not affine raises `InputError`, with `name` and the line."""
    try:
        with budget(name):
            return _read(parse(textwrap.dedent(source)), name)
    except Refusal as refusal:
        place = f"{name}:{refusal.line}" if refusal.line else name
        raise InputError(f"{place}: {refusal}") from None


def may_wrap(nest: Program) -> list[str]:
    """Cells of written arrays with a subscript that can be negative, at positive sizes.

    Python would count such a subscript from the end. Here it names a cell of its own.
    """
    written = {statement.accesses[0].array for statement in nest.statements}
    found = []
    with budget(nest.name):
        for statement in nest.statements:
            scope, domain = statement.scope, statement.domain
            for size in nest.sizes:
                domain = domain.intersect(scope.variable(size).pos_set())
            for access in statement.accesses:
                negative = (scope.value(s).neg().pos_set() for s in access.subscripts)
                if access.array in written and not all(map(domain.is_disjoint, negative)):
                    found.append(f"{nest.name}:{nest.lines[statement.name]}: `{access.text}`")
    return list(dict.fromkeys(found))


def _read(module: ast.Module, name: str) -> Program:
    before = "".join(f"{ast.unparse(node)}\n" for node in module.body if _is_import(node))
    code = [node for node in module.body if not _is_import(node) and not _is_idle(node)]
    margin = ""
    match code:
        case [ast.FunctionDef() as function]:
            before += f"def {function.name}({ast.unparse(function.args)}):\n"
            code, margin = function.body, "    "
    reader = _Reader()
    body = reader.block(code, Scope(), Scope().everywhere)
    if not reader.statements:
        raise Refusal("holds no assignment; write loops such as `for i in range(N): A[i] = 0`")
    statements, sizes = tuple(reader.statements), reader.sizes()
    return Program(name, statements, sizes, order_of(body), body, reader.lines, before, margin)


def _holds(test: ast.expr, scope: Scope) -> isl.Set:
    """Where a condition is true."""
    match test:
        case ast.BoolOp(word, operands):
            join = isl.Set.intersect if isinstance(word, ast.And) else isl.Set.union
            return reduce(join, (_holds(operand, scope) for operand in operands))
        case ast.UnaryOp(ast.Not(), operand):
            return _holds(operand, scope).complement()
        case ast.Compare(first, ops, rest) if all(type(op).__name__ in _COMPARISONS for op in ops):
            holds = scope.everywhere
            for op, (a, b) in zip(ops, pairwise(map(scope.value, [first, *rest])), strict=True):
                holds &= getattr(a, f"{_COMPARISONS[type(op).__name__]}_set")(b)
            return holds
    return scope.value(test).non_zero_set()


def _is_import(node: ast.stmt) -> bool:
    """Whether this is an import that gives no known function's name a new meaning."""
    match node:
        case ast.Import(names):
            return all(a.name in MODULES and a.asname in (None, *MODULES) for a in names)
        case ast.ImportFrom(module, names):
            shadows = any(a.asname or a.name in ("min", "max", "*") for a in names)
            return module in MODULES and not shadows
    return False


def _is_idle(node: ast.stmt) -> bool:
    match node:
        case ast.Pass() | ast.Expr(ast.Constant()):
            return True
    return False


class _Reader:
    """Walks the text once, and sees to it that each name keeps one role."""

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        # Emitted code calls these, whether or not the nest does.
        self.roles = dict.fromkeys(("range", "min", "max"), ("a function", 0))
        self.lines: dict[str, int] = {}
        self.size_lines: dict[str, int] = {}

    def block(self, code: list[ast.stmt], scope: Scope, domain: isl.Set) -> Body:
        body: list[Loop | str] = []
        for node in code:
            match node:
                case ast.For():
                    body += self.loop(node, scope, domain)
                case ast.If(test, then, otherwise):
                    holds = _holds(test, scope)
                    self.note_sizes(holds, node.lineno)
                    body += self.block(then, scope, domain.intersect(holds))
                    body += self.block(otherwise, scope, domain.subtract(holds))
                case ast.Assign() | ast.AugAssign():
                    body.append(self.statement(node, scope, domain))
                case _ if not _is_idle(node):
                    raise Refusal.of(
                        node, "is not affine; use `for` over `range`, `if` and assignments"
                    )
        return tuple(body)

    def loop(self, node: ast.For, outer: Scope, domain: isl.Set) -> Body:
        match node:
            case ast.For(ast.Name(index), ast.Call(ast.Name("range"), limits, []), _, []) if (
                1 <= len(limits) <= 3
            ):
                pass
            case _:
                raise Refusal.of(node, "is not affine; write `for i in range(...)`, with no else")
        if index in outer.indices:
            raise Refusal.of(node, "reuses the index of a loop around it; rename one")
        if len(outer.indices) == MAX_LOOP_DEPTH:
            raise Refusal.of(node, f"is more than {MAX_LOOP_DEPTH} loops deep; use fewer")
        step = evaluate(limits[2], outer.variable) if len(limits) == 3 else 1
        if not isinstance(step, int) or not step:
            raise Refusal.of(limits[2], "is not affine as a step; use a non-zero integer")
        self.note(index, "a loop index", node.lineno)

        scope = Scope((*outer.indices, index))
        bounds = limits[:2] if len(limits) > 1 else [ast.Constant(0), *limits]
        start, stop = (outer.value(bound).add_dims(isl.dim_type.in_, 1) for bound in bounds)
        value = scope.variable(index)
        if step > 0:
            visited = value.ge_set(start) & value.lt_set(stop)
        else:
            visited = value.le_set(start) & value.gt_set(stop)
        visited &= value.sub(start).mod_val(abs(step)).zero_set()
        self.note_sizes(visited, node.lineno)

        domain = domain.add_dims(isl.dim_type.set, 1).intersect(visited)
        body = self.block(node.body, scope, domain)
        times = dict.fromkeys(statements_in(body), index if step > 0 else f"-{index}")
        return (Loop(index, times, body),) if body else ()

    def statement(self, node: ast.Assign | ast.AugAssign, scope: Scope, domain: isl.Set) -> str:
        if len(self.statements) == MAX_STATEMENTS:
            raise Refusal.of(node, f"is past the limit of {MAX_STATEMENTS} statements; use fewer")
        touched = tuple(accesses(node, scope))
        for access in touched:
            rank = len(access.subscripts)
            self.note(access.array, f"a {rank}-d array" if rank else "a scalar", node.lineno)
            self.note_sizes(scope.map(access.subscripts), node.lineno)
        name = f"S{len(self.statements)}"
        self.statements.append(Statement(name, ast.unparse(node), scope, domain, touched))
        self.lines[name] = node.lineno
        return name

    def note(self, name: str, role: str, line: int) -> None:
        known, known_line = self.roles.setdefault(name, (role, line))
        if known != role:
            where = f" on line {known_line}" if known_line else ""
            raise Refusal(f"`{name}` is {role} here but {known}{where}; give it one role", line)

    def note_sizes(self, thing: isl.Set | isl.Map, line: int) -> None:
        for name in sizes_in(thing):
            self.note(name, "a scalar", line)
            self.size_lines.setdefault(name, line)

    def sizes(self) -> tuple[str, ...]:
        """The sizes, once it is known that nothing changes them."""
        for statement in self.statements:
            write = statement.accesses[0]
            for size, line in self.size_lines.items():
                if not write.subscripts and write.array in re.findall(r"\w+", size):
                    raise Refusal(
                        f"`{size}` is not affine, since line {self.lines[statement.name]} assigns "
                        f"to `{write.array}`; write its value in its place, or drop that line",
                        line,
                    )
        return tuple(sorted(self.size_lines))
