"""Loop nests, read from Python text that is never executed."""

import ast
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, replace

import islpy as isl

from dstc_model.errors import InputError

from .accesses import MODULES, Access, accesses
from .affine import Refusal, Scope, parse, sizes_in
from .limits import MAX_LOOP_DEPTH, MAX_STATEMENTS, budget


@dataclass(frozen=True, eq=False)
class Statement:
    name: str
    line: int
    text: str
    scope: Scope
    loops: tuple[ast.For, ...]
    domain: isl.Set  # the values of the loop indices for which it runs
    accesses: tuple[Access, ...]


@dataclass(frozen=True)
class Loop:
    """A node of the tree that orders the statements. Its leaves are their names."""

    name: str
    times: dict[str, str]  # for each statement inside, the expression that this loop counts up
    body: "Body"
    parallel: bool = False


Body = tuple[Loop | str, ...]


@dataclass(frozen=True, eq=False)
class Nest:
    name: str
    statements: tuple[Statement, ...]
    sizes: tuple[str, ...]
    body: Body
    imports: tuple[str, ...]
    header: str | None  # the `def` line, if the loops stand in a function
    words: frozenset[str]  # every name in the text, for emitted code to avoid


def parse_nest(source: str, name: str = "<nest>") -> Nest:
    """Read a nest. What is not affine raises `InputError`, with `name` and the line."""
    try:
        with budget(name):
            return _read(parse(textwrap.dedent(source)), name)
    except Refusal as refusal:
        place = f"{name}:{refusal.line}" if refusal.line else name
        raise InputError(f"{place}: {refusal}") from None


def box_nest(name: str, extents: Mapping[str, str], text: str, cell: str) -> Nest:
    """One statement, `text`, that adds to `cell`, for each index from 0 to below its size."""
    loops = "".join(
        f"{' ' * n}for {i} in range({size}):\n" for n, (i, size) in enumerate(extents.items())
    )
    nest = parse_nest(f"{loops}{' ' * len(extents)}{cell} += 1", name)
    return replace(nest, statements=(replace(nest.statements[0], text=text),))


def may_wrap(nest: Nest) -> list[str]:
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
                    found.append(f"{nest.name}:{statement.line}: `{access.text}`")
    return list(dict.fromkeys(found))


def statements_in(body: Body) -> list[str]:
    return [name for node in body for name in ([node] if isinstance(node, str) else node.times)]


def _read(module: ast.Module, name: str) -> Nest:
    words = frozenset(re.findall(r"\w+", ast.unparse(module)))
    imports = [node for node in module.body if _is_import(node)]
    code = [node for node in module.body if node not in imports and not _is_idle(node)]
    header = None
    match code:
        case [ast.FunctionDef() as function]:
            header, code = f"def {function.name}({ast.unparse(function.args)}):", function.body
    reader = _Reader()
    body = reader.block(code, Scope(), (), isl.Set.universe(Scope().space))
    if not reader.statements:
        raise Refusal("holds no assignment; write loops such as `for i in range(N): A[i] = 0`")
    sizes = reader.sizes()
    statements = tuple(reader.statements)
    return Nest(name, statements, sizes, body, tuple(map(ast.unparse, imports)), header, words)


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
        self.size_lines: dict[str, int] = {}

    def block(
        self, code: list[ast.stmt], scope: Scope, loops: tuple[ast.For, ...], domain: isl.Set
    ) -> Body:
        body: list[Loop | str] = []
        for node in code:
            match node:
                case ast.For():
                    body += self.loop(node, scope, loops, domain)
                case ast.If(test, then, otherwise):
                    holds = scope.holds(test)
                    self.note_sizes(holds.get_space(), node.lineno)
                    body += self.block(then, scope, loops, domain.intersect(holds))
                    body += self.block(otherwise, scope, loops, domain.subtract(holds))
                case ast.Assign() | ast.AugAssign():
                    body.append(self.statement(node, scope, loops, domain))
                case _ if not _is_idle(node):
                    raise Refusal.of(
                        node, "is not affine; use `for` over `range`, `if` and assignments"
                    )
        return tuple(body)

    def loop(
        self, node: ast.For, outer: Scope, loops: tuple[ast.For, ...], domain: isl.Set
    ) -> Body:
        match node:
            case ast.For(ast.Name(index), ast.Call(ast.Name("range"), limits, []), _, []) if (
                1 <= len(limits) <= 3
            ):
                pass
            case _:
                raise Refusal.of(node, "is not affine; write `for i in range(...)`, with no else")
        if index in outer.indices:
            raise Refusal.of(node, "reuses the index of a loop around it; rename one")
        if len(loops) == MAX_LOOP_DEPTH:
            raise Refusal.of(node, f"is more than {MAX_LOOP_DEPTH} loops deep; use fewer")
        step = outer.constant(limits[2]) if len(limits) == 3 else 1
        if not step:
            raise Refusal.of(limits[2], "is not affine as a step; use a non-zero integer")
        self.note(index, "a loop index", node.lineno)

        scope = Scope((*outer.indices, index))
        bounds = [outer.value(limit).add_dims(isl.dim_type.in_, 1) for limit in limits[:2]]
        start, stop = bounds if len(bounds) == 2 else (scope.number(0), bounds[0])
        value = scope.variable(index)
        if step > 0:
            visited = value.ge_set(start).intersect(value.lt_set(stop))
        else:
            visited = value.le_set(start).intersect(value.gt_set(stop))
        visited = visited.intersect(value.sub(start).mod_val(abs(step)).zero_set())
        self.note_sizes(visited.get_space(), node.lineno)

        domain = domain.add_dims(isl.dim_type.set, 1).intersect(visited)
        body = self.block(node.body, scope, (*loops, node), domain)
        times = dict.fromkeys(statements_in(body), index if step > 0 else f"-{index}")
        return (Loop(index, times, body),) if body else ()

    def statement(
        self,
        node: ast.Assign | ast.AugAssign,
        scope: Scope,
        loops: tuple[ast.For, ...],
        domain: isl.Set,
    ) -> str:
        if len(self.statements) == MAX_STATEMENTS:
            raise Refusal.of(node, f"is past the limit of {MAX_STATEMENTS} statements; use fewer")
        touched = tuple(accesses(node, scope))
        for access in touched:
            rank = len(access.subscripts)
            self.note(access.array, f"a {rank}-d array" if rank else "a scalar", node.lineno)
            self.note_sizes(access.cells.get_space(), node.lineno)
        name = f"S{len(self.statements)}"
        self.statements.append(
            Statement(name, node.lineno, ast.unparse(node), scope, loops, domain, touched)
        )
        return name

    def note(self, name: str, role: str, line: int) -> None:
        known, known_line = self.roles.setdefault(name, (role, line))
        if known != role:
            where = f" on line {known_line}" if known_line else ""
            raise Refusal(f"`{name}` is {role} here but {known}{where}; give it one role", line)

    def note_sizes(self, space: isl.Space, line: int) -> None:
        for name in sizes_in(space):
            self.note(name, "a scalar", line)
            self.size_lines.setdefault(name, line)

    def sizes(self) -> tuple[str, ...]:
        """The sizes, once it is known that nothing changes them."""
        for statement in self.statements:
            write = statement.accesses[0]
            for size, line in self.size_lines.items():
                if not write.subscripts and write.array in re.findall(r"\w+", size):
                    raise Refusal(
                        f"`{size}` is not affine, since line {statement.line} assigns to "
                        f"`{write.array}`; write its value in its place, or drop that line",
                        line,
                    )
        return tuple(sorted(self.size_lines))
