"""Loop nests, read from Python text that is never executed."""

import ast
import re
import textwrap
from dataclasses import dataclass, replace
from itertools import count

import islpy as isl

from dstc_model.errors import InputError
from dstc_model.polyhedral import CheckedSchedule, emit
from dstc_model.polyhedral.affine import Scope, evaluate, parse, sizes_in
from dstc_model.polyhedral.limits import NestError, budget
from dstc_model.polyhedral.nest import Access, Nest, Statement

from .accesses import accesses, reads
from .conditions import Guard, outcomes, proved_integers
from .frame import Frame
from .syntax import assigned, changed, expression, mentioned, rewritten, valued
from .tree import Body, Loop, order_of, statements_in

MAX_STATEMENTS = 64
MAX_LOOP_DEPTH = 16


@dataclass(frozen=True, eq=False)
class ParsedNest(Nest):
    """A nest, with what else its text holds."""

    body: Body
    lines: dict[str, int]  # of each statement
    frame: Frame
    records: tuple[str, ...]  # the dictionaries that keep the outcomes of conditions

    def code(self, checked: CheckedSchedule) -> str:
        """The text, with its loops in a new order."""
        frame = self.frame
        setup = [*map(ast.unparse, frame.setup), *(f"{name} = {{}}" for name in self.records)]
        closing = [*map(ast.unparse, frame.closing)]
        loops = emit(checked, " ".join([*frame.heading, *setup, *closing])).rstrip()
        inside = textwrap.indent("\n".join([*setup, loops, *closing]), frame.margin)
        return "\n".join([*frame.heading, inside, ""])


def parse_nest(source: str, name: str = "<nest>") -> ParsedNest:
    """Read a nest. What is not affine raises `InputError`, with `name` and the line."""
    try:
        with budget(name):
            return _read(parse(textwrap.dedent(source)), name)
    except NestError as refusal:
        place = f"{name}:{refusal.line}" if refusal.line else name
        raise InputError(f"{place}: {refusal}") from None
    except RecursionError:  # each `continue` nests the rest of its loop
        raise InputError(f"{name}: is nested too deep; use fewer conditions") from None


def may_wrap(nest: ParsedNest) -> list[str]:
    """Cells of written arrays with a subscript that can be negative, at positive sizes.

    Python would count such a subscript from the end. Here it names a cell of its own.
    """
    written = changed(*nest.frame.loops)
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


def _read(module: ast.Module, name: str) -> ParsedNest:
    words = set(re.findall(r"\w+", ast.unparse(module)))
    frame = Frame(module)
    reader = _Reader(frame, words)
    body = reader.block(frame.loops, _Place(Scope(), Scope().everywhere, frame.integers))
    if not reader.statements:
        raise NestError("holds no assignment; write loops such as `for i in range(N): A[i] = 0`")
    for node in frame.closing:
        if stale := (mentioned(node) - assigned(node)) & reader.indices:
            raise NestError.of(node, f"uses `{min(stale)}` after its loop; write its value instead")

    sizes, context = reader.sizes(), frame.context.params()
    for position, size in reversed([*enumerate(sizes_in(context))]):
        if size not in sizes:
            context = context.project_out(isl.dim_type.param, position, 1)
    statements = tuple(
        replace(s, domain=s.domain.intersect_params(context)) for s in reader.statements
    )
    order, records = order_of(body), tuple(reader.records)
    return ParsedNest(name, statements, sizes, order, context, body, reader.lines, frame, records)


@dataclass(frozen=True)
class _Place:
    """What is known at one point of the text."""

    scope: Scope
    domain: isl.Set  # as the loops alone have it
    integers: set[str]
    guards: tuple[Guard, ...] = ()

    def under(self, guard: Guard) -> "_Place":
        return replace(self, guards=(*self.guards, guard))


class _Reader:
    """Walks the loops once, and sees to it that each name keeps one role."""

    def __init__(self, frame: Frame, words: set[str]) -> None:
        self.statements: list[Statement] = []
        self.lines: dict[str, int] = {}
        self.size_lines: dict[str, int] = {}
        self.indices: set[str] = set()
        self.records: list[str] = []
        self.fresh = (name for n in count() if (name := f"held{n}") not in words)
        self.variables = assigned(*frame.loops)
        # Emitted code calls these, whether or not the nest does.
        self.roles = dict.fromkeys(("range", "min", "max"), ("a function", 0))
        for name, value in frame.definitions.items():
            if name != "_":
                self.note(name, "a scalar", value.lineno)
            self.note_cells(reads(value, Scope()), Scope(), value.lineno)

    def block(self, code: list[ast.stmt], place: _Place) -> Body:
        place = replace(place, integers=place.integers.union(*map(proved_integers, code)))
        body: list[Loop | str] = []
        for node in code:
            match node:
                case ast.For():
                    body += self.loop(node, place)
                case ast.If():
                    body += self.branch(node, place)
                case ast.Assign() | ast.AugAssign():
                    body.append(self.statement(node, place))
                case _:
                    remedy = "use `for` over `range`, `if` and assignments"
                    raise NestError.of(node, f"is not affine; {remedy}")
        return tuple(body)

    def loop(self, node: ast.For, place: _Place) -> Body:
        index, limits, backwards = _range(node)
        outer = place.scope
        if index in outer.indices:
            raise NestError.of(node, "reuses the index of a loop around it; rename one")
        if len(outer.indices) == MAX_LOOP_DEPTH:
            raise NestError.of(node, f"is more than {MAX_LOOP_DEPTH} loops deep; use fewer")
        step = evaluate(limits[2], outer.variable) if len(limits) == 3 else 1
        if not isinstance(step, int) or not step:
            raise NestError.of(limits[2], "is not affine as a step; use a non-zero integer")
        self.note(index, "a loop index", node.lineno)
        self.indices.add(index)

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

        domain = place.domain.add_dims(isl.dim_type.set, 1) & visited
        body = self.block(node.body, replace(place, scope=scope, domain=domain))
        times = dict.fromkeys(
            statements_in(body), f"-{index}" if (step < 0) != backwards else index
        )
        return (Loop(index, times, body),) if body else ()

    def branch(self, node: ast.If, place: _Place) -> Body:
        """Each statement takes the condition with it, wherever a schedule moves it."""
        test, then, otherwise = node.test, node.body, node.orelse
        if not then:
            test, then, otherwise = ast.UnaryOp(ast.Not(), test), otherwise, []
        text, touched = ast.unparse(test), self.tested(node.test, place.scope)
        body: Body = ()
        if then and _undoes(valued(test), [*then, *otherwise]):
            # Asked again, it might answer otherwise. The first statement records the answer.
            self.records.append(record := next(self.fresh))
            key = ast.Tuple([expression(index, node) for index in place.scope.indices])
            cell = Access(ast.unparse(ast.Subscript(ast.Name(record), key)), record, (*key.elts,))
            asking = f"{record}.setdefault({ast.unparse(key)}, {text})"
            first = Guard(None, asking, (*touched, replace(cell, writes=True)))
            if not isinstance(then[0], ast.Assign | ast.AugAssign):
                then = [ast.copy_location(ast.Pass(), node), *then]
            body = (self.statement(then[0], place.under(first)),)
            then, text, touched = then[1:], cell.text, (cell,)
        body += self.block(then, place.under(Guard(test, text, touched)))
        denial = Guard(ast.UnaryOp(ast.Not(), test), f"not ({text})", touched)
        return body + self.block(otherwise, place.under(denial))

    def tested(self, test: ast.expr, scope: Scope) -> tuple[Access, ...]:
        """What a condition reads."""

        def settled(node: ast.AST) -> str | None:
            match node:  # no write to a cell changes whether its array is None
                case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
                    return None if name in self.variables else "0"
            return None

        touched = reads(rewritten(expression(ast.unparse(test), test), settled), scope)
        self.note_cells(touched, scope, test.lineno)
        return tuple(touched)

    def statement(self, node: ast.stmt, place: _Place) -> str:
        if len(self.statements) == MAX_STATEMENTS:
            raise NestError.of(node, f"is past the limit of {MAX_STATEMENTS} statements; use fewer")
        scope, domain, text = place.scope, place.domain, ast.unparse(node)
        touched = accesses(node, scope) if isinstance(node, ast.Assign | ast.AugAssign) else []
        self.note_cells(touched, scope, node.lineno)
        undecided = []
        for guard in place.guards:
            true, false = outcomes(guard.test, scope, place.integers)
            domain &= true
            if not true.is_disjoint(false):
                undecided.append(f"({guard.text})")
                known = {(each.text, each.writes) for each in touched if not each.reduction}
                touched += [
                    each for each in guard.accesses if (each.text, each.writes) not in known
                ]
        if undecided:
            text = f"if {ast.unparse(expression(' and '.join(undecided), node))}: {text}"
        self.note_sizes(domain, node.lineno)
        name = f"S{len(self.statements)}"
        self.statements.append(Statement(name, text, scope, domain, tuple(touched)))
        self.lines[name] = node.lineno
        return name

    def note(self, name: str, role: str, line: int) -> None:
        known, known_line = self.roles.setdefault(name, (role, line))
        if known != role:
            where = f" on line {known_line}" if known_line else ""
            raise NestError(f"`{name}` is {role} here but {known}{where}; give it one role", line)

    def note_cells(self, touched: list[Access], scope: Scope, line: int) -> None:
        for access in touched:
            rank = len(access.subscripts)
            self.note(access.array, f"a {rank}-d array" if rank else "a scalar", line)
            self.note_sizes(scope.map(access.subscripts), line)

    def note_sizes(self, thing: isl.Set | isl.Map, line: int) -> None:
        for name in sizes_in(thing):
            self.note(name, "a scalar", line)
            self.size_lines.setdefault(name, line)

    def sizes(self) -> tuple[str, ...]:
        """The sizes, once it is known that nothing changes them."""
        for statement in self.statements:
            scalars = {a.array for a in statement.accesses if a.writes and not a.subscripts}
            for size, line in self.size_lines.items():
                for scalar in scalars & mentioned(ast.parse(size)):
                    raise NestError(
                        f"`{size}` is not affine, since line {self.lines[statement.name]} assigns "
                        f"to `{scalar}`; write its value in its place, or drop that line",
                        line,
                    )
        return tuple(sorted(self.size_lines))


def _range(loop: ast.For) -> tuple[str, list[ast.expr], bool]:
    """A loop's index, the arguments of its `range`, and whether it takes that backwards."""
    values, backwards = loop.iter, False
    while True:
        match values:
            case ast.Call(ast.Name("reversed"), [inner], []):
                values, backwards = inner, not backwards
            case ast.Subscript(inner, part) if ast.unparse(part) == "::-1":
                values, backwards = inner, not backwards
            case ast.Call(ast.Name("range"), limits, []) if (
                1 <= len(limits) <= 3 and isinstance(loop.target, ast.Name) and not loop.orelse
            ):
                return loop.target.id, limits, backwards
            case _:
                raise NestError.of(loop, "is not affine; write `for i in range(...)`, with no else")


def _undoes(tested: set[str], code: list[ast.stmt]) -> bool:
    """Whether `code` may change one of these names before its last statement runs."""
    single = isinstance(code[-1], ast.Assign | ast.AugAssign)
    return bool(tested & changed(*(code[:-1] if single else code)))
