"""What stands around the loops: imports, a `def`, lines that set up, and a closing `return`."""

import ast
import re

from dstc_model.polyhedral.affine import SHAPE, Scope, evaluate, sizes_in
from dstc_model.polyhedral.limits import NestError

from .accesses import MODULES, reads
from .conditions import integer
from .syntax import assigned, changed, expression, mentioned, plain, valued, with_values

MAX_LINES = 128
_NEW_ARRAY = re.compile(r"(np|numpy)\.((zeros|ones|empty|full)(_like)?|eye|arange|copy)")


class Frame:
    """Parts a module into `loops`, to be reordered, and the lines that keep their place."""

    def __init__(self, module: ast.Module) -> None:
        self.heading = [ast.unparse(node) for node in module.body if _is_import(node)]
        self.margin = ""
        self.setup: list[ast.stmt] = []
        self.closing: list[ast.stmt] = []
        self.loops: list[ast.stmt] = []
        self.integers: set[str] = set()  # names that are integers throughout
        self.definitions: dict[str, ast.expr] = {}  # of the names that are set up, but for arrays
        self.constants: dict[str, str] = {}
        self.context = Scope().everywhere  # what the definitions say of the sizes

        code = plain([node for node in module.body if not _is_import(node)])
        match code:
            case [ast.FunctionDef(name, arguments, body)]:
                self.heading.append(f"def {name}({ast.unparse(arguments)}):")
                self.margin, code = "    ", plain(body)
                for each in *arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs:
                    if each.annotation and ast.unparse(each.annotation) == "int":
                        self.integers |= {each.arg} - assigned(*code)
                if code and isinstance(code[-1], ast.Return):
                    self.closing = [code.pop()]

        if len(code) > MAX_LINES:
            cause = f"is past the limit of {MAX_LINES} lines outside the loops; use fewer"
            raise NestError.of(code[MAX_LINES], cause)
        sizes = _sizes(code)
        for position, node in enumerate(code):
            values = _values(node)
            others = [*code[:position], *code[position + 1 :]]
            if not self.may_go_first(node):
                self.loops.append(node)
            elif values and self.defines(values, sizes, others):
                self.setup.append(node)
                self.define(values, others, code[position:])
            elif _allocates(node, code) or (_checks(node) and not self.loops):
                self.setup.append(node)
            else:
                self.loops.append(node)
        self.loops = [with_values(node, self.constants) for node in self.loops]

    def may_go_first(self, node: ast.stmt) -> bool:
        """Whether a line has nothing to do with the loops above it."""
        needs_them = valued(node) & changed(*self.loops) or mentioned(node) & assigned(*self.loops)
        return not needs_them and not assigned(node) & mentioned(*self.loops)

    def defines(self, values: dict[str, ast.expr], sizes: set[str], others: list[ast.stmt]) -> bool:
        """Whether these assignments name sizes, rather than being statements of the nest."""
        tests = [n.test for node in others for n in ast.walk(node) if isinstance(n, ast.If)]
        for name, value in values.items():
            exact = integer(value, Scope(), self.integers) is not None
            needed = name in sizes or (exact and (len(values) > 1 or name in mentioned(*tests)))
            if needed and name not in assigned(*others):
                return True
        return False

    def define(
        self, values: dict[str, ast.expr], others: list[ast.stmt], onwards: list[ast.stmt]
    ) -> None:
        """Note what is known of these names, for as long as the loops run."""
        scope = Scope()
        for name, value in values.items():
            reads(value, scope)  # refuses what is not pure
            self.definitions[name] = value
            folded = with_values(expression(ast.unparse(value), value), self.constants)
            function = integer(folded, scope, mentioned(value))
            if (
                function is None
                or name in assigned(*others)
                or mentioned(value) & assigned(*onwards)
            ):
                continue
            if valued(value) <= self.integers | {"min", "max", "abs"}:
                self.integers.add(name)
            if isinstance(number := evaluate(folded, scope.variable), int):
                self.constants[name] = str(number)  # so it may be a step, a factor or a divisor
            self.context &= scope.variable(name).eq_set(function)
            for shape in filter(SHAPE.fullmatch, sizes_in(function)):
                self.context &= scope.variable(shape).nonneg_set()


def _is_import(node: ast.stmt) -> bool:
    """Whether this is an import that gives no known function's name a new meaning."""
    match node:
        case ast.Import(names):
            return all(a.name in MODULES and a.asname in (None, *MODULES) for a in names)
        case ast.ImportFrom(module, names):
            shadows = any(a.asname or a.name in ("min", "max", "*") for a in names)
            return module in MODULES and not shadows
    return False


def _values(node: ast.stmt) -> dict[str, ast.expr]:
    """What a line such as `n = len(a)`, `m, n = a.shape` or `m, n = 3, 4` gives to each name."""
    match node:
        case ast.Assign([ast.Tuple(targets)], ast.Attribute(ast.Name(array), "shape")):
            values = [expression(f"{array}.shape[{axis}]", node) for axis in range(len(targets))]
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            pass
        case ast.Assign(targets, value):
            values = [value] * len(targets)
        case _:
            return {}
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    return dict(zip(names, values, strict=True)) if len(names) == len(targets) else {}


def _sizes(code: list[ast.stmt]) -> set[str]:
    """The names that bounds, subscripts and the shapes of new arrays are made from."""
    found: set[str] = set()
    for node in reversed(code):
        for part in ast.walk(node):
            if isinstance(part, ast.For | ast.Subscript):
                found |= valued(part.iter if isinstance(part, ast.For) else part.slice)
        if isinstance(node, ast.Assign) and _allocates(node, code):
            found |= valued(node.value)
        for name, value in _values(node).items():
            found |= valued(value) if name in found else set()
    return found


def _allocates(node: ast.stmt, code: list[ast.stmt]) -> bool:
    """Whether a line names a new array, which shares no cell with any other."""
    match node:
        case ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(ast.Name(), "copy"), [], [])):
            # The copy of a list of lists shares its rows.
            cells = (p for line in code for p in ast.walk(line) if isinstance(p, ast.Subscript))
            return not any(ast.unparse(cell.value).startswith(f"{name}[") for cell in cells)
        case ast.Assign([ast.Name()], ast.Call(function)):
            return bool(_NEW_ARRAY.fullmatch(ast.unparse(function)))
        case ast.Assign([ast.Name()], value):
            return _is_new_list(value)
    return False


def _is_new_list(node: ast.expr) -> bool:
    """`[0] * n` or `[[0] * n for _ in range(m)]`, but not `[[0] * n] * m`, which has one row."""
    match node:
        case ast.BinOp(ast.List([item]), ast.Mult()) | ast.BinOp(_, ast.Mult(), ast.List([item])):
            return _is_number(item)
        case ast.ListComp(item):
            return _is_number(item) or _is_new_list(item)
    return False


def _is_number(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(_, operand):
            return _is_number(operand)
        case ast.Call(ast.Name("float")) | ast.Attribute(ast.Name("math" | "numpy" | "np")):
            return True
    return isinstance(node, ast.Constant)


def _checks(node: ast.stmt) -> bool:
    """Whether a line only lets the function go on, or ends it."""
    match node:
        case ast.Assert() | ast.If(_, [ast.Return() | ast.Raise()], []):
            return not assigned(node)
    return False
