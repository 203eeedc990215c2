"""What cannot be analysed. Integer programming can take exponential time."""

import ast
from collections.abc import Iterator
from contextlib import contextmanager

import islpy as isl

from dstc_model.errors import InputError

MAX_CHARACTERS = 100_000
MAX_SYNTAX_DEPTH = 200
MAX_TIME_LENGTH = 64
MAX_CONSTANT = 2**32
MAX_OPERATIONS = 10_000_000  # isl's own count: allocations and simplex pivots

CONTEXT = isl.Context()


class NestError(Exception):
    """Text that cannot be analysed. The caller knows where it came from, and says so."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line

    @classmethod
    def of(cls, node: ast.expr | ast.stmt, cause: str) -> "NestError":
        return cls(f"`{shorten(ast.unparse(node).splitlines()[0])}` {cause}", node.lineno)


def shorten(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


@contextmanager
def budget(name: str) -> Iterator[None]:
    """Stop isl after `MAX_OPERATIONS`. This bounds the steps, not the cost of each."""
    if CONTEXT.get_max_operations():  # already on a caller's budget
        yield
        return
    CONTEXT.reset_operations()
    CONTEXT.set_max_operations(MAX_OPERATIONS)
    try:
        yield
    except isl.Error as error:
        remedy = "use fewer statements, or fewer of //, %, min and max"
        cause = str(error).partition(" in /")[0]
        raise InputError(f"{name}: isl found no answer ({cause}); {remedy}") from error
    finally:
        CONTEXT.set_max_operations(0)
