"""The cells that an assignment reads and writes, and whether it is a reduction."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from dstc_model.polyhedral.affine import SHAPE, Scope, evaluate
from dstc_model.polyhedral.limits import NestError
from dstc_model.polyhedral.nest import Access

# Functions that touch nothing, by their number of arguments: NumPy writes to one more.
_UNARY = "abs fabs int float round floor ceil sqrt exp log log2 sin cos tan tanh erf sign"
_UNARY += " bool isnan isinf isfinite log10 log1p"
_BINARY = "pow hypot copysign minimum maximum"
_PURE = dict.fromkeys(_UNARY.split(), 1) | dict.fromkeys(_BINARY.split(), 2)
MODULES = ("math", "numpy", "np")

# Updates of one family commute with each other, rounding aside.
_FAMILIES = {"Add": "+", "Sub": "+", "Mult": "*", "BitAnd": "&", "BitOr": "|", "BitXor": "^"}


def accesses(node: ast.Assign | ast.AugAssign, scope: Scope) -> list[Access]:
    """The writes, then the reads."""
    match node:
        case ast.AugAssign(target, op, operand):
            return _update(target, ast.BinOp(target, op, operand), scope)
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            pass
        case ast.Assign([target], value):
            return _update(target, value, scope)
        case _:
            targets, values = node.targets, [node.value]
    writes = [replace(_access(target, scope), writes=True) for target in targets]
    return [*writes, *(read for value in values for read in reads(value, scope))]


def reads(value: ast.expr, scope: Scope) -> list[Access]:
    distinct = {ast.unparse(cell): cell for cell in _cells(value, scope)}
    return [_access(cell, scope) for cell in distinct.values()]


def _update(target: ast.expr, value: ast.expr, scope: Scope) -> list[Access]:
    write = _access(target, scope)
    cells = {cell: _access(cell, scope) for cell in _cells(value, scope)}
    family = _family(value)
    for term in _terms(value, family) if family else ():
        read = cells.get(term)
        if read and read.array == write.array and _same_cells(read, write, scope):
            # Only this read belongs to the update: in `a += a`, the second `a` keeps its order.
            write, cells[term] = replace(write, reduction=family), replace(read, reduction=family)
            break
    distinct = {(read.text, read.reduction): read for read in cells.values()}
    return [replace(write, writes=True), *distinct.values()]


def _same_cells(a: Access, b: Access, scope: Scope) -> bool:
    same_rank = len(a.subscripts) == len(b.subscripts)
    return same_rank and scope.map(a.subscripts).is_equal(scope.map(b.subscripts))


def _access(node: ast.expr, scope: Scope) -> Access:
    if isinstance(node, ast.Tuple | ast.List):
        raise NestError.of(
            node, "is not one cell; give each a value of its own, as in `x, y = y, x`"
        )
    base, subscripts = node, list[ast.expr]()
    while isinstance(base, ast.Subscript):
        subscripts[:0] = base.slice.elts if isinstance(base.slice, ast.Tuple) else [base.slice]
        base = base.value
    if not isinstance(base, ast.Name):
        raise NestError.of(node, "is not a cell of a named array; write `A[i, j]` or `A[i][j]`")
    for subscript in subscripts:
        if isinstance(value := evaluate(subscript, scope.variable), int) and value < 0:
            raise NestError.of(node, "counts from the end; count from the start, as in `A[N - 1]`")
    return Access(ast.unparse(node), base.id, tuple(subscripts))


def _cells(node: ast.expr, scope: Scope) -> Iterator[ast.expr]:
    """Every cell that an expression may read."""
    match node:
        case ast.Name(name) if name in scope.indices:
            return
        case ast.Constant() | ast.Attribute(ast.Name("math" | "numpy" | "np")):
            return
        case ast.Call() | ast.Subscript() | ast.Attribute() if SHAPE.fullmatch(ast.unparse(node)):
            return
        case ast.Name() | ast.Subscript():
            yield node
            return
        case ast.Call(function, operands, keywords):
            if keywords or not _is_pure(function, len(operands)):
                raise NestError.of(
                    node,
                    "may read or write anything; write it out with operators, "
                    "or with functions such as min, max, abs and math.sqrt",
                )
        case ast.Compare(item, [ast.In() | ast.NotIn()], [ast.Tuple(choices) | ast.List(choices)]):
            operands = [item, *choices]
        case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.Compare() | ast.IfExp():
            operands = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        case _:
            raise NestError.of(node, "is not arithmetic on cells; write it out with loops")
    for operand in operands:
        yield from _cells(operand, scope)


def _is_pure(function: ast.expr, arguments: int) -> bool:
    match function:
        case ast.Name("min" | "max"):
            return arguments >= 2
        case ast.Name(name) | ast.Attribute(ast.Name("math" | "numpy" | "np"), name):
            return _PURE.get(name) == arguments
    return False


def _family(node: ast.expr) -> str | None:
    match node:
        case ast.BinOp(op=op):
            return _FAMILIES.get(type(op).__name__)
        case ast.Call(ast.Name("min" | "max" as function)):
            return function
    return None


def _terms(node: ast.expr, family: str) -> list[ast.expr]:
    """The operands of a chain of one family's operators, but for those subtracted."""
    match node:
        case ast.BinOp(left, op, right) if _family(node) == family:
            operands = [left] if isinstance(op, ast.Sub) else [left, right]
        case ast.Call(args=operands) if _family(node) == family:
            pass
        case _:
            return [node]
    return [term for operand in operands for term in _terms(operand, family)]
