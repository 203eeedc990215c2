"""Compiling a loop with Numba, whose cache may save time but must never stop or falsify a run."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from functools import cache, wraps
from pathlib import Path
from traceback import walk_tb
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload, register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])


def jit(function: _Function) -> _Function:
    """As `numba.njit(cache=True, nogil=True)`, but a damaged cache is deleted and made again."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        compiled = _compiled(function)
        try:
            return compiled(*arguments, **keywords)
        except Exception as error:  # a damaged file can raise anything
            if not _raised_by_numba(error):
                raise
        if folder := compiled.stats.cache_path:
            for file in Path(folder).glob(f"*{function.__qualname__}*"):
                file.unlink(missing_ok=True)
        return compiled(*arguments, **keywords)

    overload(call, strict=False)(lambda *types: function)  # so that other loops can call it
    return cast(_Function, call)


def inner(function: _Function) -> _Function:
    """For what only compiled loops call, and what makes no new array.

    It compiles faster, as Python gets no way into it, and runs faster, as it counts no references.
    """
    return register_jitable(_nrt=False)(function)


@cache
def _compiled(function: Any) -> Any:
    """Numba caches a loop under its name, so that gets a digest of what Numba does not watch."""
    digest = hashlib.sha256(repr(list(_borrowed(function))).encode()).hexdigest()
    function.__qualname__ = f"{function.__name__}_{digest[:16]}"
    try:
        return numba.njit(cache=True, nogil=True)(function)
    except RuntimeError:  # there is no folder that Numba can write to
        return numba.njit(nogil=True)(function)


def _borrowed(function: Any) -> Iterator[tuple[str, int | bytes]]:
    """Numba builds in the numbers and loops that a function names, but watches only its file."""
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if isinstance(value, int):
            yield name, int(value)
        elif inspect.isfunction(value):
            callee = inspect.unwrap(value)
            yield name, Path(callee.__code__.co_filename).read_bytes()
            yield from _borrowed(callee)


def _raised_by_numba(error: Exception) -> bool:
    """If so, the loop has not started and has changed no argument, so it may be called again."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    return any(module.startswith("numba.") for module in modules)
