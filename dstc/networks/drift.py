"""The output error: how far a network's outputs are from those of the original model."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, Self

import numpy as np

from dstc_model.workloads import Array


@dataclass(frozen=True)
class Drift:
    """How far the outputs are from the baseline: the unpruned model's, without the core."""

    max_error: float | None
    relative_error: float | None
    """The L2 norm of an output's error over its own, for the worst output.

    Both are None if not finite, or if shapes differ.
    """
    top_class: int | None
    float_top_class: int | None
    """The classes are None unless the first output is one row of scores."""
    independent: bool = True
    """Whether the model's own interpreter ran it. If not, errors of the host's operators cancel."""
    on_calibration_input: bool = False
    """Whether the compiler chose its scales on this input, so that others may fare worse."""

    @classmethod
    def of(
        cls,
        outputs: Mapping[str, Any],
        baseline: Mapping[str, Any],
        independent: bool = True,
        on_calibration_input: bool = False,
    ) -> Self | None:
        """None if no output holds numbers."""
        if not (found := errors(outputs, baseline)):
            return None
        worst = np.max([*found.values()], axis=0)
        largest, relative = (float(each) if np.isfinite(each) else None for each in worst)
        got, wanted = (_numbers(each[next(iter(outputs))]) for each in (outputs, baseline))
        top = float_top = None
        if got.shape == wanted.shape and got.squeeze().ndim == 1 and got.size:
            top, float_top = int(got.argmax()), int(wanted.argmax())
        return cls(largest, relative, top, float_top, independent, on_calibration_input)

    @property
    def severity(self) -> float:
        return inf if self.relative_error is None else self.relative_error


def errors(outputs: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    """For each output that holds numbers, its largest error and its relative one."""
    pairs = {name: (_numbers(outputs[name]), _numbers(wanted[name])) for name in outputs}
    return {name: _errors(*pair) for name, pair in pairs.items() if any(x.size for x in pair)}


@np.errstate(all="ignore")
def _errors(got: Array, wanted: Array) -> tuple[float, float]:
    if got.shape != wanted.shape:  # as when a detector finds another number of boxes
        return inf, inf
    same = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
    error = np.where(same, 0, np.where(np.isnan(got - wanted), inf, np.abs(got - wanted)))
    scale = np.linalg.norm(wanted[np.isfinite(wanted)])
    return float(error.max()), float(np.linalg.norm(error) / scale) if error.any() else 0


def _numbers(value: Any) -> Array:
    """Those in a tensor, a sequence or a map. Text has none."""
    if isinstance(value, list | dict):
        parts = value.values() if isinstance(value, dict) else value
        return np.concatenate([np.empty(0), *(_numbers(each).ravel() for each in parts)])
    values = np.asarray(value)
    return values.astype(np.float64) if np.can_cast(values.dtype, np.float64) else np.empty(0)
