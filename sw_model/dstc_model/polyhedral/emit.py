"""A checked schedule as runnable Python. isl finds the loops; this module spells them."""

import ast
import re
from functools import reduce
from itertools import count
from textwrap import indent
from typing import Any

import islpy as isl

from .affine import parse_expression, substitute
from .legality import CheckedSchedule
from .limits import CONTEXT, budget

# isl's operators, by their names. `zdiv_r` is only compared with zero, so its sign is no matter.
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "//", "fdiv_q": "//", "pdiv_q": "//"}
_INFIX |= {"pdiv_r": "%", "zdiv_r": "%", "eq": "==", "le": "<=", "lt": "<", "ge": ">=", "gt": ">"}
_INFIX |= {"and_": "and", "and_then": "and", "or_": "or", "or_else": "or"}


def emit(checked: CheckedSchedule, around: str = "") -> str:
    """The nest in its new order. Its counters avoid the names in the code `around` it."""
    schedule, nest = checked.schedule, checked.schedule.nest
    statements = {statement.name: statement for statement in nest.statements}
    length = len(schedule.levels["S0"])
    depth = max(len(statement.scope.indices) for statement in nest.statements)
    taken = re.findall(r"\w+", " ".join([around, *nest.sizes, *(s.text for s in nest.statements)]))
    fresh = (name for n in count() if (name := f"t{n}") not in taken)
    counters = [next(fresh) for _ in range(length + 1 + depth)]
    parallel = {n for time in schedule.levels.values() for n, e in enumerate(time) if e.parallel}
    serial = [counters[n] for n in range(length) if n not in parallel]

    def block(node: Any) -> str:
        return indent(code(node), "    ")

    def code(node: Any) -> str:
        match node.get_type().name:
            case "block":
                children = node.block_get_children()
                return "".join(code(children.get_at(n)) for n in range(len(children)))
            case "for_":
                counter = _text(node.for_get_iterator())
                note = "" if counter in serial else "  # at once"
                return f"for {counter} in {_range(node)}:{note}\n{block(node.for_get_body())}"
            case "if_":
                rest = f"else:\n{block(node.if_get_else_node())}" if node.if_has_else_node() else ""
                return f"if {_text(node.if_get_cond())}:\n{block(node.if_get_then_node())}{rest}"
        name, *values = _operands(node.user_get_expr())
        indices = dict(zip(statements[name].scope.indices, values, strict=True))
        return substitute(statements[name].text, indices) + "\n"

    with budget(nest.name):
        times = isl.UnionMap.empty(nest.context.get_space())
        for place, each in enumerate(nest.statements):
            # Python must run instances of equal time one after another: by place, then by index.
            tie = map(parse_expression, [str(place), *each.scope.indices, *["0"] * depth])
            time = schedule.time_map(each).flat_range_product(each.scope.map([*tie][: 1 + depth]))
            times = times.union(time.set_tuple_name(isl.dim_type.in_, each.name).to_union_map())
        names = (isl.Id(counter, context=CONTEXT) for counter in counters)
        iterators = reduce(isl.IdList.add, names, isl.IdList.alloc(CONTEXT, 0))
        build = isl.AstBuild.from_context(nest.context)
        return code(build.set_iterators(iterators).node_from_schedule_map(times)) or "pass\n"


def _range(loop: Any) -> str:
    start, step = _text(loop.for_get_init()), _text(loop.for_get_inc())
    _, stop = _operands(loop.for_get_cond())
    if loop.for_get_cond().op_get_type().name == "le":
        stop = _successor(parse_expression(stop))
    limits = [start, stop, step] if step != "1" else [start, stop] if start != "0" else [stop]
    return f"range({', '.join(limits)})"


def _successor(bound: ast.expr) -> str:
    """`bound + 1`, as a person would write it."""
    match bound:
        case ast.Constant(int(value)):
            return str(value + 1)
        case ast.BinOp(left, ast.Add() | ast.Sub() as sign, ast.Constant(int(value))):
            offset = f"+ {value + 1}" if isinstance(sign, ast.Add) else f"- {value - 1}"
            return f"{ast.unparse(left)} {offset}".removesuffix(" - 0")
        case ast.Call(ast.Name("min"), operands):
            return f"min({', '.join(map(_successor, operands))})"
    return ast.unparse(ast.BinOp(bound, ast.Add(), ast.Constant(1)))


def _operands(expression: isl.AstExpr) -> list[str]:
    return [_text(expression.op_get_arg(n)) for n in range(expression.op_get_n_arg())]


def _text(expression: Any) -> str:
    if expression.get_type().name != "op":
        return str(expression.to_C_str())  # a name or a number
    operands = [f"({text})" for text in _operands(expression)]
    if (op := expression.op_get_type().name) in _INFIX:
        text = f" {_INFIX[op]} ".join(operands)
    elif op in ("cond", "select"):
        text = "{1} if {0} else {2}".format(*operands)
    else:
        text = f"{'-' if op == 'minus' else op}({', '.join(operands)})"  # or min, or max
    return ast.unparse(ast.parse(text))  # drops the needless parentheses
