"""A checked schedule as runnable Python. isl finds the loops; this module spells them."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import islpy as isl

from .affine import parse_expression, substitute
from .legality import CheckedSchedule
from .limits import CONTEXT, budget
from .nest import Statement

# islpy's type stubs misdescribe these enumerations.
_NODE: Any = isl.ast_node_type
_EXPRESSION: Any = isl.ast_expr_type
_OP: Any = isl.ast_expr_op_type
_INFIX = {
    _OP.and_: "and",
    _OP.and_then: "and",
    _OP.or_: "or",
    _OP.or_else: "or",
    _OP.add: "+",
    _OP.sub: "-",
    _OP.mul: "*",
    _OP.div: "//",  # exact
    _OP.fdiv_q: "//",
    _OP.pdiv_q: "//",
    _OP.pdiv_r: "%",
    _OP.zdiv_r: "%",  # only ever compared with zero, so its sign does not matter
    _OP.eq: "==",
    _OP.le: "<=",
    _OP.lt: "<",
    _OP.ge: ">=",
    _OP.gt: ">",
}
_INDENT = "    "


def emit(checked: CheckedSchedule) -> str:
    """The nest in its new order. Loops whose iterations are meant to run at once say so."""
    schedule, nest = checked.schedule, checked.schedule.nest
    length = len(schedule.levels["S0"])
    depth = max(len(statement.loops) for statement in nest.statements)
    fresh = (name for n in count() if (name := f"t{n}") not in nest.words)
    counters = [next(fresh) for _ in range(length + 1 + depth)]
    parallel = {
        counters[n]
        for time in schedule.levels.values()
        for n, level in enumerate(time)
        if level.parallel
    }
    printer = _Printer({s.name: s for s in nest.statements}, parallel | {*counters[length:]})

    with budget(nest.name):
        times = isl.UnionMap.empty(isl.Space.params_alloc(CONTEXT, 0))
        for place, statement in enumerate(nest.statements):
            time = schedule.time_map(statement).flat_range_product(_tie(statement, place, depth))
            times = times.union(
                time.set_tuple_name(isl.dim_type.in_, statement.name).to_union_map()
            )
        iterators = isl.IdList.alloc(CONTEXT, 0)
        for counter in counters:
            iterators = iterators.add(isl.Id(counter, context=CONTEXT))
        build = isl.AstBuild.from_context(isl.Set.universe(times.get_space()))
        lines = list(printer.lines(build.set_iterators(iterators).node_from_schedule_map(times)))

    lines = lines or ["pass"]
    if nest.header:
        lines = [nest.header, *(_INDENT + line for line in lines)]
    return "\n".join([*nest.imports, *lines, ""])


def _tie(statement: Statement, place: int, depth: int) -> isl.Map:
    """An order among instances of equal time, which Python must run one after another."""
    scope = statement.scope
    padding = [scope.number(0)] * (depth - len(scope.indices))
    order = isl.Map.from_pw_aff(scope.number(place))
    for entry in *map(scope.variable, scope.indices), *padding:
        order = order.flat_range_product(isl.Map.from_pw_aff(entry))
    return order


@dataclass
class _Printer:
    statements: dict[str, Statement]
    parallel: set[str]

    def lines(self, node: isl.AstNode) -> Iterator[str]:
        match node.get_type():
            case _NODE.block:
                children = node.block_get_children()
                for position in range(len(children)):
                    yield from self.lines(children.get_at(position))
            case _NODE.for_:
                counter = _text(node.for_get_iterator())
                note = "  # at once" if counter in self.parallel else ""
                yield f"for {counter} in {_range(node)}:{note}"
                yield from self.indented(node.for_get_body())
            case _NODE.if_:
                yield f"if {_text(node.if_get_cond())}:"
                yield from self.indented(node.if_get_then_node())
                if node.if_has_else_node():
                    yield "else:"
                    yield from self.indented(node.if_get_else_node())
            case _:
                name, *values = _operands(node.user_get_expr())
                statement = self.statements[name]
                indices = dict(zip(statement.scope.indices, values, strict=True))
                yield substitute(statement.text, indices)

    def indented(self, node: isl.AstNode) -> list[str]:
        return [_INDENT + line for line in self.lines(node)]


def _range(loop: isl.AstNode) -> str:
    condition = loop.for_get_cond()  # `counter < bound` or `counter <= bound`
    start, stop, step = map(
        _text, (loop.for_get_init(), condition.op_get_arg(1), loop.for_get_inc())
    )
    if condition.op_get_type() == _OP.le:
        stop = _successor(parse_expression(stop))
    limits = [start, stop, step] if step != "1" else [start, stop] if start != "0" else [stop]
    return f"range({', '.join(limits)})"


def _successor(bound: ast.expr) -> str:
    """`bound + 1`, as a person would write it."""
    match bound:
        case ast.Constant(int(value)):
            return str(value + 1)
        case ast.BinOp(left, ast.Sub(), ast.Constant(1)):
            return ast.unparse(left)
        case ast.BinOp(left, ast.Add(), ast.Constant(int(value))):
            return f"{ast.unparse(left)} + {value + 1}"
        case ast.BinOp(left, ast.Sub(), ast.Constant(int(value))):
            return f"{ast.unparse(left)} - {value - 1}"
        case ast.Call(ast.Name("min"), operands):
            return f"min({', '.join(map(_successor, operands))})"
    return ast.unparse(ast.BinOp(bound, ast.Add(), ast.Constant(1)))


def _operands(expression: isl.AstExpr) -> list[str]:
    return [_text(expression.op_get_arg(n)) for n in range(expression.op_get_n_arg())]


def _text(expression: isl.AstExpr) -> str:
    if expression.get_type() == _EXPRESSION.id:
        return str(expression.id_get_id().get_name())
    if expression.get_type() == _EXPRESSION.int:
        return str(expression.int_get_val())
    op, operands = expression.op_get_type(), [f"({text})" for text in _operands(expression)]
    match op:
        case _OP.minus:
            text = f"-{operands[0]}"
        case _OP.min | _OP.max:
            text = f"{'min' if op == _OP.min else 'max'}({', '.join(operands)})"
        case _OP.cond | _OP.select:
            text = "{1} if {0} else {2}".format(*operands)
        case _:
            text = f" {_INFIX[op]} ".join(operands)
    return ast.unparse(ast.parse(text))  # drops the needless parentheses
