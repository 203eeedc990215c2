"""Compiling a loop with Numba, whose cache may save time but must never stop a run."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from numba.core import caching
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Cache: Any = caching.FunctionCache


class _ForgivingCache(_Cache):  # type: ignore[misc]
    """Damaged files can raise anything when Numba reads them, which it also does to add one."""

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(Exception):
            return super().load_overload(*arguments)
        with suppress(OSError):
            self.flush()
        return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)

    def _index_key(self, *arguments: Any) -> Any:
        return super()._index_key(*arguments), frozenset(_borrowed(self._py_func))


def _borrowed(function: Any) -> Iterator[tuple[str, float]]:
    """Numba builds in the numbers and loops that a function names, but watches only its file."""
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if isinstance(value, int):
            yield name, int(value)
        elif isinstance(callee := getattr(value, "py_func", value), FunctionType):
            yield name, Path(callee.__code__.co_filename).stat().st_mtime
            yield from _borrowed(callee)


def jit(function: _Function) -> _Function:
    """As `numba.njit(cache=True, nogil=True)`."""
    compiled: Any = numba.njit(nogil=True)(function)
    with suppress(RuntimeError):  # there is no folder that Numba can write to
        compiled._cache = _ForgivingCache(function)
    return cast(_Function, compiled)


def inner(function: _Function) -> _Function:
    """For what only compiled loops call, and what makes no new array.

    It compiles faster, as Python gets no way into it, and runs faster, as it counts no references.
    """
    return register_jitable(_nrt=False)(function)
