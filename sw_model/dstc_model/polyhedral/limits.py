"""What is too large to analyse. Integer programming can take exponential time."""

from collections.abc import Iterator
from contextlib import contextmanager

import islpy as isl

from dstc_model.errors import InputError

MAX_CHARACTERS = 100_000
MAX_SYNTAX_DEPTH = 200
MAX_STATEMENTS = 64
MAX_LOOP_DEPTH = 16
MAX_TIME_LENGTH = 64
MAX_TRANSFORMATIONS = 32
MAX_CONSTANT = 2**32
MAX_OPERATIONS = 10_000_000  # isl's own count: allocations and simplex pivots

CONTEXT = isl.Context()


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
        raise InputError(
            f"{name}: isl found no answer ({str(error).partition(' in /')[0]}); "
            "use fewer statements, or fewer of //, %, min and max"
        ) from error
    finally:
        CONTEXT.set_max_operations(0)
