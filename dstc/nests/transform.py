"""Named transformations. Each rewrites the loop tree; none asks whether that is legal."""

import ast
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count

from dstc_model.errors import InputError
from dstc_model.polyhedral import Schedule, parse_schedule
from dstc_model.polyhedral.affine import parse_expression, substitute
from dstc_model.polyhedral.limits import NestError, shorten

from . import FORMS
from .reader import ParsedNest
from .tree import Body, Loop, loops_in, order_of, statements_in

MAX_TRANSFORMATIONS = 32


def transform(nest: ParsedNest, steps: Sequence[str]) -> Schedule:
    """The nest's own order after steps such as `skew j by i`, or `shift i by 1 in S1`."""
    if len(steps) > MAX_TRANSFORMATIONS:
        raise InputError(f"{nest.name}: over {MAX_TRANSFORMATIONS} transformations; use fewer")
    body = nest.body
    for step in steps:
        try:
            body = _apply(body, step)
        except NestError as refusal:
            raise InputError(f"{nest.name}: {shorten(step)!r}: {refusal}") from None
    return parse_schedule(nest, order_of(body))


def written(schedule: Schedule) -> list[str]:
    """A schedule as `parse_schedule` reads it."""
    levels = schedule.levels.items()
    return [f"{name}: {', '.join(level.text for level in time)}" for name, time in levels]


def _apply(body: Body, step: str) -> Body:
    command, _, where = " ".join(step.split()).partition(" in ")
    command, _, amount = command.partition(" by ")
    verb, *names = _words(command) or [""]
    chosen = set(_words(where.upper()) or statements_in(body))
    if unknown := chosen - set(statements_in(body)):
        raise NestError(f"there is no {min(unknown)}; use {', '.join(statements_in(body))}")
    loops = [loop.name for loop in loops_in(body)]
    repeated = len(set(names)) < len(names)

    def each(change: Callable[[Loop, Sequence[Loop]], Body]) -> Body:
        return _rewrite(body, names, chosen, change)

    match verb.lower(), names, bool(amount):
        case "reverse", [_], False:
            result = each(lambda loop, _: _retime(loop, chosen, lambda _, time: f"-({time})"))
        case "skew" | "shift", [_], True:
            result = each(lambda loop, outer: _add(loop, outer, chosen, amount))
        case "interchange", [_, _], False if not repeated:
            result = each(lambda loop, _: _interchange(loop, names))
        case "tile", [_, *_], True if not repeated:
            sizes = _tile_sizes(names, amount)
            result = each(lambda loop, _: _tile(loop, sizes, loops))
        case "fuse", [_] | [_, _], False:
            result = _fuse(body, names[0], names[-1], chosen)
        case "distribute", [_], False:
            result = each(lambda loop, _: tuple(_around(loop, (part,)) for part in loop.body))
        case "parallel", [_], False:
            result = each(lambda loop, _: (replace(loop, parallel=True),))
        case _:
            raise NestError(f"is not a transformation; write one like: {FORMS}")
    if unknown := set(names) - {loop.name for loop in loops_in(body) if chosen & set(loop.times)}:
        known = ", ".join(dict.fromkeys(loops)) or "none"
        raise NestError(f"there is no such loop as {min(unknown)}; the loops are: {known}")
    if result == body and verb.lower() == "fuse":
        raise NestError("no two such loops stand side by side; fuse the loops around them first")
    if result == body and verb.lower() in ("interchange", "tile"):
        raise NestError("these loops do not stand one inside the other; name loops of one nest")
    return result


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _rewrite(
    body: Body,
    names: Sequence[str],
    chosen: set[str],
    change: Callable[[Loop, Sequence[Loop]], Body],
    outer: tuple[Loop, ...] = (),
) -> Body:
    """Change each outermost loop that has one of `names` and holds a chosen statement."""
    result: list[Loop | str] = []
    for node in body:
        if isinstance(node, str):
            result.append(node)
        elif node.name in names and chosen & set(node.times):
            result += change(node, outer)
        else:
            inside = _rewrite(node.body, names, chosen, change, (*outer, node))
            result.append(replace(node, body=inside))
    return tuple(result)


def _around(loop: Loop, body: Body) -> Loop:
    return replace(loop, times={name: loop.times[name] for name in statements_in(body)}, body=body)


def _retime(loop: Loop, chosen: set[str], change: Callable[[str, str], str]) -> Body:
    times = {
        name: ast.unparse(parse_expression(change(name, time))) if name in chosen else time
        for name, time in loop.times.items()
    }
    return (replace(loop, times=times),)


def _add(loop: Loop, outer: Sequence[Loop], chosen: set[str], amount: str) -> Body:
    """Skew or shift. A loop's name in `amount` stands for what that loop counts by now."""

    def add(name: str, time: str) -> str:
        around = [*outer, *loops_in((loop,))]
        counts = {other.name: other.times[name] for other in around if name in other.times}
        return f"({time}) + ({substitute(ast.unparse(parse_expression(amount)), counts)})"

    return _retime(loop, chosen, add)


def _band(loop: Loop, names: Sequence[str]) -> list[Loop]:
    """The loops from this one in to the last of `names`, or none if they are not all there."""
    if not set(names) <= {inner.name for inner in loops_in((loop,))}:
        return []
    band = [loop]
    while not set(names) <= {member.name for member in band}:
        match band[-1].body:
            case [Loop() as only]:
                band.append(only)
            case _:
                name = band[-1].name
                raise NestError(
                    f"{name} holds more than one loop or statement; `distribute {name}`"
                )
    return band


def _nested(loops: Sequence[Loop], body: Body) -> Body:
    for loop in reversed(loops):
        body = (replace(loop, body=body),)
    return body


def _interchange(loop: Loop, names: Sequence[str]) -> Body:
    band = _band(loop, names)
    return _nested([band[-1], *band[1:-1], loop], band[-1].body) if band else (loop,)


def _tile_sizes(names: Sequence[str], amount: str) -> dict[str, int]:
    sizes = _words(amount.lower().replace("x", " "))
    sizes *= len(names) if len(sizes) == 1 else 1
    if len(sizes) != len(names) or not all(re.fullmatch(r"[1-9][0-9]{0,8}", s) for s in sizes):
        raise NestError("has no valid tile size; give one positive integer, or one for each loop")
    return dict(zip(names, map(int, sizes), strict=True))


def _tile(loop: Loop, sizes: dict[str, int], taken: Sequence[str]) -> Body:
    """Put loops over tiles around the band. They are called i_tile, then i_tile2, and so on."""
    tiles = []
    for member in _band(loop, list(sizes)):
        if size := sizes.get(member.name):
            fresh = (f"{member.name}_tile{n if n > 1 else ''}" for n in count(1))
            times = {name: f"({time}) // {size}" for name, time in member.times.items()}
            tiles.append(Loop(next(n for n in fresh if n not in taken), times, (), member.parallel))
    return _nested(tiles, (loop,))


def _fuse(body: Body, first: str, second: str, chosen: set[str]) -> Body:
    """Merge each loop `second` into a loop `first` right before it."""
    result: list[Loop | str] = []
    for node in body:
        if isinstance(node, Loop):
            node = replace(node, body=_fuse(node.body, first, second, chosen))
        match result[-1:], node:
            case [Loop() as a], Loop() as b if (
                (a.name, b.name) == (first, second) and chosen & {*a.times} and chosen & {*b.times}
            ):
                result[-1] = Loop(
                    first, a.times | b.times, a.body + b.body, a.parallel or b.parallel
                )
            case _:
                result.append(node)
    return tuple(result)
