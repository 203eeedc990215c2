"""The values that an operation's results can take, in real numbers."""

from dataclasses import replace
from typing import NamedTuple, Self, TypeVar

import numpy as np

from dstc_model.workloads import Array

from .operations import UNBOUNDED, AveragePool, Convolution, Operation

STEPS = 255
"""From the least 8-bit integer to the greatest."""

_Kind = TypeVar("_Kind", bound=Operation)


class ValueGrid(NamedTuple):
    bounds: tuple[float, float] = UNBOUNDED
    step: float | None = None

    @classmethod
    def spanning(cls, low: float, high: float, step: float = 0) -> Self:
        """Eight bits that hold this range and zero: with this step, if that is coarse enough."""
        low, high = min(low, 0), max(high, 0)
        if not step or round(high / step) - round(low / step) > STEPS:
            step = float(np.float32((high - low) / (STEPS - 1))) or 1
        return cls((round(low / step) * step, round(high / step) * step), step)

    @property
    def values(self) -> Array:
        assert self.step
        low, high = (round(each / self.step) for each in self.bounds)
        return np.arange(low, high + 1) * self.step

    def including(self, value: float) -> Self:
        """It keeps its step if the value is zero, or is on the grid already."""
        (low, high), step = self
        on_it = step and low <= value <= high and value == round(value / step) * step
        return type(self)((min(low, value), max(high, value)), step if on_it or not value else None)

    def clipped(self, low: float, high: float) -> Self:
        least, most = (min(max(each, low), high) for each in self.bounds)
        return self._replace(bounds=(least, most))


def grid_of(operation: Operation) -> ValueGrid:
    last = operation.activation or operation
    return ValueGrid(last.bounds, last.step)


def on_grid(operation: _Kind, grid: ValueGrid) -> _Kind:
    if operation.activation:
        activation = operation.activation._replace(bounds=grid.bounds, step=grid.step)
        return replace(operation, activation=activation)
    return replace(operation, bounds=grid.bounds, step=grid.step)


def implied_grid(operation: Operation, sources: list[ValueGrid]) -> ValueGrid | None:
    """For results that the model leaves unquantised, where quantised values bound them closely.

    That is so for an average, and for sums and copies without weights.
    """
    steps = [source.step or 0 for source in sources]
    if not (steps and all(steps)):
        return None
    if isinstance(operation, AveragePool):
        ends = np.array(sources[0].bounds)
    elif isinstance(operation, Convolution) and _only_adds(operation):
        ends = np.zeros((operation.shape[1], 2))
        for term, ((low, high), _) in zip(operation.terms, sources, strict=True):
            ends[term.filters] += min(low, 0), max(high, 0)
    else:
        return None
    ends = np.clip(ends, *operation.bounds)
    grid = ValueGrid.spanning(float(ends.min()), float(ends.max()), max(steps))
    return grid.clipped(*operation.bounds)


def _only_adds(operation: Convolution) -> bool:
    unbiased = operation.bias is None or not operation.bias.any()
    return unbiased and all(not term.counted and (term.w == 1).all() for term in operation.terms)
