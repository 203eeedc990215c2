"""Compiling a loop with Numba, whose cache may save time but must never stop a run."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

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


def jit(function: _Function) -> _Function:
    """As `numba.njit(cache=True, nogil=True)`."""
    compiled: Any = numba.njit(nogil=True)(function)
    with suppress(RuntimeError):  # there is no folder that Numba can write to
        compiled._cache = _ForgivingCache(function)
    return cast(_Function, compiled)
