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
from dstc_model import polyhedral
from dstc_model.errors import DstcWarning, InputError
from dstc_model.polyhedral import Dependence, Violation
from dstc_model.polyhedral.limits import MAX_CHARACTERS
from dstc_model.polyhedral.nest import may_wrap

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
    nest = polyhedral.parse_nest(source, name)
    order = polyhedral.parse_schedule(nest, times) if times else polyhedral.transform(nest, steps)
    verdict = polyhedral.check(order, reorder_sums)
    notes = [
        f"{cell} can have a negative subscript, which is not counted from the end here"
        for cell in may_wrap(nest)
    ]
    result: dict[str, Any] = {
        "legal": verdict.legal,
        "violations": [_violation(violation) for violation in verdict.violations],
        "statements": {statement.name: statement.text for statement in nest.statements},
        "dependences": [_dependence(each) for each in polyhedral.dependences(nest)],
        "schedule": order.lines(),
        "code": None,
    }
    if verdict.legal and (times or steps):
        try:
            result["code"] = polyhedral.emit(polyhedral.prove(order, reorder_sums))
        except InputError as error:  # finding loops is harder than the proof, which stands
            notes.append(f"no code for this legal schedule: {error}")
    if plot is not None:
        from dstc.reports.iterations import draw

        draw(order, verdict, plot)
    return result, notes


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
