"""`dstc legal`."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, cast

from dstc.files.output import StrPath
from dstc.files.reading import parsing
from dstc.nests.distances import describe, describe_briefly, distance
from dstc.nests.reader import may_wrap, parse_nest
from dstc.nests.timeouts import Job, attempt, stop_after
from dstc.nests.transform import transform, written
from dstc_model.errors import DstcWarning, InputError
from dstc_model.polyhedral import Schedule, parse_schedule, prove
from dstc_model.polyhedral.dependence import Dependence, dependences
from dstc_model.polyhedral.legality import Violation, violations
from dstc_model.polyhedral.limits import MAX_CHARACTERS, MAX_OPERATIONS

from .options import LEGAL, documented

MAX_SECONDS = 30  # for the verdict
DETAIL_SECONDS = 20  # for all that goes with it


@documented(LEGAL)
def legal(
    nest: StrPath,
    *,
    schedule: str | Sequence[str] = (),
    apply: str | Sequence[str] = (),
    reorder_sums: bool = False,
    plot: StrPath | None = None,
) -> dict[str, Any]:
    """A loop nest's dependences, and whether a new order keeps them, as `--json` prints it.

    `nest` is a Python file, or the text of one if it has a line break. The order is a `schedule`,
    or the transformations in `apply`; with neither, it is the nest's own.
    """
    name, source = _read(nest)
    if schedule and apply:
        raise InputError(f"{name}: has both a schedule and transformations; give one kind")
    steps = [apply] if isinstance(apply, str) else apply
    job = partial(_answer, name, source, schedule, steps, reorder_sums, plot)
    (answer,) = attempt([job], MAX_SECONDS)
    if answer is None:
        raise InputError(
            f"{name}: isl found no answer within {MAX_SECONDS} s or {MAX_OPERATIONS:,} steps; "
            "use fewer statements, smaller coefficients, or fewer of //, %, min and max"
        )
    result, notes = cast(tuple[dict[str, Any], list[str]], answer)
    for note in notes:
        warnings.warn(note, DstcWarning, stacklevel=2)
    return result


def _read(nest: StrPath) -> tuple[str, str]:
    if isinstance(nest, str) and "\n" in nest:
        return "<nest>", nest
    path = Path(nest)
    with parsing(path, "a loop nest in UTF-8"), path.open(encoding="utf-8-sig") as file:
        return str(path), file.read(MAX_CHARACTERS + 1)


def _answer(
    name: str,
    source: str,
    times: Sequence[str],
    steps: Sequence[str],
    reorder_sums: bool,
    plot: StrPath | None,
) -> tuple[dict[str, Any], list[str]]:
    """The result and its warnings."""
    nest = parse_nest(source, name)
    order = parse_schedule(nest, times) if times else transform(nest, steps)
    broken = violations(order, reorder_sums)
    stop_after(0)  # the verdict is in, and nothing below can lose it

    found = dependences(nest)
    result: dict[str, Any] = {
        "legal": not broken,
        "violations": [*map(_violation, broken)],
        "statements": {statement.name: statement.text for statement in nest.statements},
        "dependences": [*map(_dependence, found)],
        "schedule": written(order),
        "code": None,
    }
    aside: dict[str, Any] = {"wraps": []}
    # Each detail has a name for the warning, a place for its result, and a job that finds it.
    details: list[tuple[str, dict[str, Any], str, Job]] = []
    if not broken and (times or steps):
        details.append(("code", result, "code", lambda: nest.code(prove(order, reorder_sums))))
    details.append(("check for negative subscripts", aside, "wraps", partial(may_wrap, nest)))
    for entry, each in zip(result["violations"], broken, strict=True):
        details.append(("", entry, "pairs", partial(describe_briefly, each.dependence, each.pairs)))
    if plot is not None:
        details.append(("plot", aside, "plot", partial(_draw, order, broken, plot)))
    for entry, one in zip(result["dependences"], found, strict=True):
        details.append(("", entry, "pairs", partial(describe_briefly, one, one.pairs)))
        details.append(
            ("distance for some dependences", entry, "distance", partial(distance, nest, one))
        )

    notes = []
    values = attempt([job for *_, job in details], DETAIL_SECONDS, share=0.5)
    for (what, entry, key, _), value in zip(details, values, strict=True):
        if value is not None:
            entry[key] = value
        elif what:
            notes.append(f"{name}: no {what}, as isl ran out of time; the verdict stands")
    for cell in aside["wraps"]:
        notes.append(
            f"{cell} can have a negative subscript, which is not counted from the end here"
        )
    return result, list(dict.fromkeys(notes))


def _draw(order: Schedule, broken: list[Violation], path: StrPath) -> StrPath:
    from dstc.reports.iterations import draw

    draw(order, broken, path)
    return path


def _dependence(dependence: Dependence) -> dict[str, Any]:
    return {
        "kind": dependence.kind,
        "source": dependence.source.name,
        "source_access": dependence.source_access.text,
        "sink": dependence.sink.name,
        "sink_access": dependence.sink_access.text,
        "distance": None,
        "reduction": dependence.is_reduction,
        "pairs": describe(dependence, dependence.pairs),
    }


def _violation(violation: Violation) -> dict[str, Any]:
    source, sink = (
        asdict(end) | {"time": list(end.time)} for end in (violation.source, violation.sink)
    )
    return {
        "kind": violation.dependence.kind,
        "source": source,
        "sink": sink,
        "array": violation.dependence.source_access.array,
        "cell": list(violation.subscripts),
        "sizes": violation.sizes,
        "at_once": violation.at_once,
        "reduction": violation.dependence.is_reduction,
        "pairs": describe(violation.dependence, violation.pairs),
        "message": str(violation),
    }
