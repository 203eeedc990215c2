"""`dstc legal`."""

import multiprocessing
import signal
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dstc.files.output import StrPath
from dstc.files.reading import parsing
from dstc.legal.distances import describe, distance
from dstc.legal.reader import Program, may_wrap, parse_nest
from dstc.legal.transform import transform, written
from dstc_model.errors import DstcWarning, InputError
from dstc_model.polyhedral import parse_schedule, prove
from dstc_model.polyhedral.dependence import Dependence, dependences
from dstc_model.polyhedral.legality import Violation, violations
from dstc_model.polyhedral.limits import MAX_CHARACTERS

MAX_SECONDS = 30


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
    # isl holds the interpreter while it works, so only another process can time it out.
    with multiprocessing.get_context("fork").Pool(1, _detach) as pool:
        job = pool.apply_async(_answer, (name, source, schedule, steps, reorder_sums, plot))
        try:
            result, notes = job.get(MAX_SECONDS)
        except multiprocessing.TimeoutError:
            raise InputError(
                f"{name}: isl found no answer within {MAX_SECONDS} s; "
                "use smaller coefficients, or fewer of //, %, min and max"
            ) from None
    for note in notes:
        warnings.warn(note, DstcWarning, stacklevel=2)
    return result


def _read(nest: StrPath) -> tuple[str, str]:
    if isinstance(nest, str) and "\n" in nest:
        return "<nest>", nest
    path = Path(nest)
    with parsing(path, "a loop nest in UTF-8"), path.open(encoding="utf-8-sig") as file:
        return str(path), file.read(MAX_CHARACTERS + 1)


def _detach() -> None:
    """Leave Ctrl-C to the parent, and do not run on for long should the parent be killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for fatal in signal.SIGTERM, signal.SIGALRM:
        signal.signal(fatal, signal.SIG_DFL)
    signal.alarm(2 * MAX_SECONDS)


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
    notes = [
        f"{cell} can have a negative subscript, which is not counted from the end here"
        for cell in may_wrap(nest)
    ]
    result: dict[str, Any] = {
        "legal": not broken,
        "violations": [_violation(nest, violation) for violation in broken],
        "statements": {statement.name: statement.text for statement in nest.statements},
        "dependences": [_dependence(nest, each) for each in dependences(nest)],
        "schedule": written(order),
        "code": None,
    }
    if not broken and (times or steps):
        try:
            result["code"] = nest.code(prove(order, reorder_sums))
        except InputError as error:  # finding loops is harder than the proof, which stands
            notes.append(f"no code for this legal schedule: {error}")
    if plot is not None:
        from dstc.reports.iterations import draw

        draw(order, broken, plot)
    return result, notes


def _dependence(nest: Program, dependence: Dependence) -> dict[str, Any]:
    return {
        "kind": dependence.kind,
        "source": dependence.source.name,
        "source_access": dependence.source_access.text,
        "sink": dependence.sink.name,
        "sink_access": dependence.sink_access.text,
        "distance": distance(nest, dependence),
        "reduction": dependence.is_reduction,
        "pairs": describe(nest, dependence, dependence.pairs),
    }


def _violation(nest: Program, violation: Violation) -> dict[str, Any]:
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
        "pairs": describe(nest, violation.dependence, violation.pairs),
        "message": str(violation),
    }
