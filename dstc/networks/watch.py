"""Range checks on a network's run: which values left their range, and whether that matters."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from dstc_model.errors import InputError
from dstc_model.golden.limits import Breach

from .drift import Drift, errors

TOLERANCE = 0.05
"""The share by which breaches of range may move an output."""

Suffered: TypeAlias = Collection[tuple[Hashable, Breach]]
"""Tensors, each by its place in the network, and how each leaves its range."""
Unrounded: TypeAlias = Callable[[Suffered], Mapping[str, Any]]
"""Gives the network's outputs without any rounding, and with only these breaches."""


class RangeWatch:
    """For one input or a stack. It evaluates nothing more unless some value left its range."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[Hashable, Breach]]()
        self._names: dict[Hashable, str] = {}

    def add(self, place: Hashable, name: str, counts: Mapping[Breach, int]) -> None:
        self._names[place] = name
        self._counts.update({(place, breach): count for breach, count in counts.items()})

    @property
    def found(self) -> list[tuple[Hashable, Breach]]:
        return list(self._counts)

    def harm(self, outputs: Mapping[str, Any], unrounded: Unrounded) -> tuple[Breach, str] | None:
        """The breach that moves an output too far, and that in words; None if there is none.

        Underflow and clips are judged without rounding on either side, since the least change
        makes later values round the other way, and eight bits alone can move an output by 5%.
        """
        if not (found := self.found):
            return None
        free = unrounded(())
        output, moved = _worst(outputs, free)
        if moved <= TOLERANCE:
            return None
        if not (culprit := next((each for each in found if not each[1].gradual), None)):

            def too_far(count: int) -> bool:
                return is_moved(unrounded(found[:count]), free)

            if not too_far(len(found)):
                return None
            culprit = found[bisect_left(range(1, len(found)), True, key=too_far)]
        place, breach = culprit
        return breach, (
            f"{self._counts[culprit]:,} value(s) of {self._names[place]!r} {breach.value}, and so "
            f"{output!r} is " + (f"off by {moved:.0%}" if moved < 10 else "wholly wrong")
        )

    def check(
        self, source: Path, outputs: Mapping[str, Any], unrounded: Unrounded, drift: Drift | None
    ) -> None:
        """Refuse a run that range errors spoil. A compiled folder's run has no `drift`."""
        if (drift and drift.severity <= TOLERANCE) or not (harm := self.harm(outputs, unrounded)):
            return
        breach, words = harm
        remedy = "use --dtype bf16" if drift else "compile with this --input, or with --dtype bf16"
        raise InputError(
            f"{source}: {words}; {'check the input' if breach is Breach.NAN else remedy}"
        )


def is_moved(outputs: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    close = all(_is_close(outputs[name], wanted[name]) for name in outputs)
    return not close and _worst(outputs, wanted)[1] > TOLERANCE


@np.errstate(all="ignore")
def _is_close(got: Any, wanted: Any) -> bool:
    """A short cut for the usual case: finite FP32 arrays, well within the tolerance."""
    if not all(isinstance(x, np.ndarray) and x.dtype == np.float32 for x in (got, wanted)):
        return False
    if got.shape != wanted.shape:
        return False
    error = got - wanted
    return bool(np.vdot(error, error) < 0.9 * TOLERANCE**2 * np.vdot(wanted, wanted) < np.inf)


def _worst(outputs: Mapping[str, Any], wanted: Mapping[str, Any]) -> tuple[str, float]:
    found = ((name, relative) for name, (_, relative) in errors(outputs, wanted).items())
    return max(found, key=lambda each: each[1], default=("", 0))
