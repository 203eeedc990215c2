"""Questions about Python's syntax trees, and everyday idioms rewritten as plain loops."""

import ast
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar, cast

from dstc_model.polyhedral.affine import SHAPE, parse_expression
from dstc_model.polyhedral.limits import NestError

Node = TypeVar("Node", bound=ast.AST)


def _parts(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (part for node in nodes for part in ast.walk(node))


def mentioned(*nodes: ast.AST) -> set[str]:
    return {part.id for part in _parts(nodes) if isinstance(part, ast.Name)}


def assigned(*nodes: ast.AST) -> set[str]:
    """The names that get a new value as a whole."""
    names = (part for part in _parts(nodes) if isinstance(part, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def changed(*nodes: ast.AST) -> set[str]:
    """The names that get a new value, as a whole or in a cell."""
    found = assigned(*nodes)
    for part in _parts(nodes):
        if isinstance(part, ast.Subscript) and isinstance(part.ctx, ast.Store):
            while isinstance(part, ast.Subscript):
                part = part.value
            found |= mentioned(part)
    return found


def valued(node: ast.AST) -> set[str]:
    """The names whose value matters, and not only their shape."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.expr) and SHAPE.fullmatch(ast.unparse(node)):
        return set()
    return set().union(*map(valued, ast.iter_child_nodes(node)))


def rewritten(node: Node, change: Callable[[ast.AST], str | None]) -> Node:
    """Replace, in place, each expression for which `change` has a text. Lines are kept."""

    class Rewrite(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            text = change(node)
            return self.generic_visit(node) if text is None else expression(text, node)

    return cast(Node, Rewrite().visit(node))


def with_values(node: Node, values: dict[str, str]) -> Node:
    return rewritten(node, lambda part: values.get(part.id) if isinstance(part, ast.Name) else None)


def expression(text: str, origin: ast.AST) -> ast.expr:
    """An expression that stands on the line of `origin`."""
    node = parse_expression(text)
    for part in ast.walk(node):
        ast.copy_location(part, origin)
    return node


def plain(code: list[ast.stmt]) -> list[ast.stmt]:
    """The same code without annotations, `enumerate`, `continue` and what does nothing."""
    loops = [part for part in _parts(code) if isinstance(part, ast.For)]
    targets = assigned(*(loop.target for loop in loops))
    code = _plain(code, ends_loop=False)
    items = targets - assigned(*(part.target for part in _parts(code) if isinstance(part, ast.For)))
    for part in _parts(code):
        if isinstance(part, ast.Name) and part.id in items:
            raise NestError.of(part, "is an item of `enumerate` and more; give it one role")
    return code


def _plain(code: list[ast.stmt], ends_loop: bool) -> list[ast.stmt]:
    result: list[ast.stmt] = []
    for position, node in enumerate(code):
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.AnnAssign(value=None):
                continue
            case ast.Continue() if ends_loop:
                break
            case ast.AnnAssign(target, _, ast.expr() as value):
                node = ast.copy_location(ast.Assign([target], value), node)
            case ast.If(_, [*_, ast.Continue()]) if ends_loop:
                node.orelse += code[position + 1 :]
                node.body, node.orelse = _plain(node.body, True), _plain(node.orelse, True)
                return [*result, node]
            case ast.If():
                last = ends_loop and position == len(code) - 1
                node.body, node.orelse = _plain(node.body, last), _plain(node.orelse, last)
            case ast.For():
                _count_by_index(node)
                node.body = _plain(node.body, True)
        result.append(node)
    return result


def _count_by_index(loop: ast.For) -> None:
    """Turn `for i, x in enumerate(a)` into a loop over `range`, if x stays a[i] throughout."""
    match loop.target, loop.iter:
        case (
            ast.Tuple([ast.Name(index) as target, ast.Name(item)]),
            ast.Call(ast.Name("enumerate"), [ast.Name(array)], []),
        ) if array not in changed(*loop.body) and item not in assigned(*loop.body):
            loop.target, loop.iter = target, expression(f"range(len({array}))", loop)
            loop.body = [with_values(node, {item: f"{array}[{index}]"}) for node in loop.body]
