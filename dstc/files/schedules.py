"""Schedule files: a mapping, and the sizes and design that it was tuned for, in JSON."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dstc_model.config.design import MAX_TILE
from dstc_model.errors import InputError
from dstc_model.schedule.folds import FOLDS
from dstc_model.schedule.plan import Arrangement
from dstc_model.schedule.strips import NOBODY
from dstc_model.workloads import MAX_DIMENSION

from .output import StrPath, replacing
from .reading import naming, read_json

VERSION = 2
"""Version 1 has no fold and no overlay."""
MAX_BYTES = 1 << 26
MAX_SLOTS_PER_LINE = 4
"""Past the first strip. Empty slots make tiles, so without a limit they could make any number."""


class SavedSchedule(NamedTuple):
    mapping: Arrangement
    mnk: tuple[int, int, int]
    config: dict[str, Any] | None = None
    """The hardware options that it was tuned for."""


def _numbers(value: Any, least: int, count: int | None = None) -> bool:
    return (
        isinstance(value, list)
        and count in (None, len(value))
        and all(type(each) is int and least <= each <= MAX_DIMENSION for each in value)
    )


_FLAG = lambda value: isinstance(value, bool), "true or false"
_PLACEMENT = lambda value: _numbers(value, NOBODY), f"a list of indices, with {NOBODY} for none"
_KEYS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "mnk": (lambda value: _numbers(value, 1, 3), "the sizes M, N and K"),
    "config": (lambda value: isinstance(value, dict), "an object of hardware options"),
    "order": (lambda value: value in ("rows", "columns"), '"rows" or "columns"'),
    "block": (lambda value: _numbers(value, 1, 2), "two counts of tiles"),
    "swap": _FLAG,
    "reverse_k": _FLAG,
    "fold": (lambda value: value in tuple(FOLDS), f"one of {', '.join(FOLDS)}"),
    "parts": (lambda value: _numbers([value], 1), "a count of parts"),
    "overlay": _FLAG,
    "rows": _PLACEMENT,
    "columns": _PLACEMENT,
}


def schedule_json(saved: SavedSchedule) -> dict[str, Any]:
    fields = {"mnk": saved.mnk, "config": saved.config} | vars(saved.mapping)
    return {"version": VERSION} | {key: np.asarray(fields[key]).tolist() for key in _KEYS}


def write_schedule(path: StrPath, saved: SavedSchedule) -> None:
    """A key to a line, so that the long placements leave the rest readable."""
    lines = (f'  "{key}": {json.dumps(value)}' for key, value in schedule_json(saved).items())
    with replacing(path) as scratch:
        scratch.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def read_schedule(path: StrPath) -> SavedSchedule:
    """Only the file's form is checked here. A `Plan` checks its meaning."""
    remedy = "give a file from `dstc tune`"
    stored = read_json(Path(path), "a schedule file", MAX_BYTES, VERSION, remedy)
    del stored["version"]
    with naming(path):
        return _schedule(stored)


def _schedule(stored: Any) -> SavedSchedule:
    if unknown := sorted(stored.keys() - _KEYS.keys()):
        raise InputError(f"has the unknown key {unknown[0][:40]!r}; use {', '.join(_KEYS)}")
    fields = {key: value for key, value in stored.items() if value is not None}
    fields.setdefault("mnk", None)
    for key, value in fields.items():
        fits, wanted = _KEYS[key]
        if not fits(value):
            raise InputError(f'"{key}" is {json.dumps(value)[:40]}; give {wanted}')
    mnk, config = tuple(fields.pop("mnk")), fields.pop("config", None)
    for key, lines in zip(("rows", "columns"), mnk, strict=False):
        if key in fields:
            if len(fields[key]) > (most := MAX_SLOTS_PER_LINE * lines + MAX_TILE):
                raise InputError(f'"{key}" has too many slots for {lines}; give {most} at most')
            fields[key] = np.array(fields[key], np.int64)
    if "block" in fields:
        fields["block"] = tuple(fields["block"])
    return SavedSchedule(Arrangement(**fields), mnk, config)
