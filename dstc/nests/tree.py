"""The tree of loops that orders a nest's statements. Its leaves are their names."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest


@dataclass(frozen=True)
class Loop:
    name: str
    times: dict[str, str]  # for each statement inside, the expression that this loop counts up
    body: "Body"
    parallel: bool = False


Body = tuple[Loop | str, ...]


def statements_in(body: Body) -> list[str]:
    return [name for node in body for name in ([node] if isinstance(node, str) else node.times)]


def loops_in(body: Body) -> Iterator[Loop]:
    for node in body:
        if isinstance(node, Loop):
            yield node
            yield from loops_in(node.body)


def order_of(body: Body) -> tuple[str, ...]:
    """The tree's schedule: places in the text alternate with what the loops count."""
    paths = dict(_paths(body))
    columns = zip_longest(*paths.values(), fillvalue="0")
    telling = [column for column in columns if set(column) != {"0"}] or [("0",)]
    rows = zip(paths, *telling, strict=True)
    return tuple(f"{name}: {', '.join(time)}" for name, *time in rows)


def _paths(body: Body) -> Iterator[tuple[str, list[str]]]:
    for place, node in enumerate(body):
        if isinstance(node, str):
            yield node, [str(place)]
            continue
        for name, rest in _paths(node.body):
            time = f"parallel({node.times[name]})" if node.parallel else node.times[name]
            yield name, [str(place), time, *rest]
