"""Names for signals that Amaranth leaves without one, as `a` in `a, b = Signal(), Signal()`."""

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import cycle
from typing import Any


def source_names(signals: list[Any]) -> Iterator[tuple[Any, str]]:
    """Each of these that has a name or can be given one, in the order in which they were made."""
    signals = sorted(signals, key=lambda signal: signal.duid)
    lines: dict[tuple[str, int], list[Any]] = defaultdict(list)
    for signal in signals:
        lines[signal.src_loc].append(signal)
    names = {id(signal): signal.name for signal in signals if not signal.name.startswith("$")}
    for (file, line), made in lines.items():
        if any(id(signal) not in names for signal in made):
            targets = _targets(file).get(line, [])
            if targets and len(made) % len(targets) == 0:  # or else one of them is not in use
                names = dict(zip(map(id, made), cycle(targets))) | names
    return ((signal, names[id(signal)]) for signal in signals if names.get(id(signal)))


@cache
def _targets(file: str) -> dict[int, list[str]]:
    """For each line that makes signals, the variables to which they go."""
    targets: dict[int, list[str]] = defaultdict(list)
    for statement in ast.walk(ast.parse("".join(linecache.getlines(file)))):
        match statement:
            case ast.Assign([ast.Tuple(names)], ast.Tuple(values)):
                pairs = list(zip(names, values, strict=False))
            case ast.Assign([ast.Tuple(names)], value):
                pairs = [(name, value) for name in names]
            case ast.Assign([name], value):
                pairs = [(name, value)]
            case _:
                continue
        for name, value in pairs:
            for call in ast.walk(value):
                if isinstance(call, ast.Call) and ast.unparse(call.func).startswith("Signal"):
                    targets[call.lineno].append(ast.unparse(name).removeprefix("self."))
    return targets
