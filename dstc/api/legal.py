"""`dstc legal`."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dstc.files.output import StrPath
from dstc.files.reading import parsing
from dstc_model import polyhedral
from dstc_model.errors import DstcWarning, InputError
from dstc_model.polyhedral import CheckedSchedule, Dependence, Nest, Violation
from dstc_model.polyhedral.limits import MAX_CHARACTERS
from dstc_model.polyhedral.nest import may_wrap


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
    parsed = _read(nest)
    if schedule and apply:
        raise InputError(f"{parsed.name}: has both a schedule and transformations; give one kind")
    if schedule:
        order = polyhedral.parse_schedule(parsed, schedule)
    else:
        order = polyhedral.transform(parsed, [apply] if isinstance(apply, str) else apply)
    for cell in may_wrap(parsed):
        message = f"{cell} can have a negative subscript, which is not counted from the end here"
        warnings.warn(message, DstcWarning, stacklevel=2)

    verdict = polyhedral.check(order, reorder_sums)
    reordered = verdict.legal and bool(schedule or apply)
    result = {
        "legal": verdict.legal,
        "violations": [_violation(violation) for violation in verdict.violations],
        "statements": {statement.name: statement.text for statement in parsed.statements},
        "dependences": [_dependence(each) for each in polyhedral.dependences(parsed)],
        "schedule": order.lines(),
        "code": _code(polyhedral.prove(order, reorder_sums)) if reordered else None,
    }
    if plot is not None:
        from dstc.reports.iterations import draw

        draw(order, verdict, plot)
    return result


def _read(nest: StrPath) -> Nest:
    if isinstance(nest, str) and "\n" in nest:
        return polyhedral.parse_nest(nest)
    path = Path(nest)
    with parsing(path, "a loop nest in UTF-8"), path.open(encoding="utf-8-sig") as file:
        source = file.read(MAX_CHARACTERS + 1)
    return polyhedral.parse_nest(source, str(nest))


def _code(checked: CheckedSchedule) -> str | None:
    """Finding loops is harder for isl than the proof, which stands even if this fails."""
    try:
        return polyhedral.emit(checked)
    except InputError as error:
        warnings.warn(f"no code for this legal schedule: {error}", DstcWarning, stacklevel=3)
        return None


def _dependence(dependence: Dependence) -> dict[str, Any]:
    return {
        "kind": dependence.kind,
        "source": dependence.source.name,
        "source_access": dependence.source_access.text,
        "sink": dependence.sink.name,
        "sink_access": dependence.sink_access.text,
        "distance": list(dependence.distance()),
        "reduction": dependence.is_reduction,
        "pairs": dependence.describe(dependence.pairs),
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
        "pairs": violation.dependence.describe(violation.pairs),
        "message": str(violation),
    }
