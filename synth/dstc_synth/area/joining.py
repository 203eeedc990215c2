"""One Liberty text from a library that comes in several files."""

import re
from collections.abc import Iterator
from pathlib import Path

from dstc_model.errors import InputError

_UNIT = re.compile(r"\b(time_unit|capacitive_load_unit)\b([^;\n]*)")
_TEMPLATE = re.compile(r'\b\w+_template\s*\(\s*"?(\w+)')
_WANTED = re.compile(r"\b(cell|\w+_template)\s*\([^()]*\)\s*$")


def joined(texts: dict[Path, str]) -> str:
    """The first file, with the others' cells and the templates of their tables."""
    (first, whole), *others = texts.items()
    more: list[str] = []
    for number, (path, text) in enumerate(others, 2):
        if _units(text) != _units(whole):
            raise InputError(
                f"{path}: its units are not those of {first}; give parts of one library"
            )
        more += _groups(_with_templates_apart(text, number))
    head, brace, tail = whole.rpartition("}")
    return "".join([head, *more, brace, tail])


def _units(text: str) -> dict[str, str]:
    units = {kind: re.sub(r"\.0*(?!\d)|[^\w.]", "", unit) for kind, unit in _UNIT.findall(text)}
    return {"time_unit": "1ns"} | {kind: unit.lower() for kind, unit in units.items()}


def _with_templates_apart(text: str, number: int) -> str:
    """Two files may give one name to different templates."""
    names = set(_TEMPLATE.findall(text))
    return re.sub(
        r'\(\s*"?(\w+)"?\s*\)', lambda m: f"({m[1]}_file{number})" if m[1] in names else m[0], text
    )


def _groups(text: str) -> Iterator[str]:
    depth, after_last, head = 0, 0, None
    for brace in re.finditer("[{}]", text):
        if brace[0] == "{" and depth == 1:
            head = _WANTED.search(text, after_last, brace.start())
        depth += 1 if brace[0] == "{" else -1
        after_last = brace.end()
        if depth == 1 and head:
            yield text[head.start() : after_last] + "\n"
