"""A model's operations in real numbers, as they grow from node to node."""

from dataclasses import dataclass, replace
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from dstc.frontends.onnx.lowering import Unsuitable
from dstc_model.compiler.image import check_size
from dstc_model.config.operand_types import DType
from dstc_model.network import Geometry, Pooling, Shape, Term
from dstc_model.workloads import Array


class Coding(NamedTuple):
    """How a value of the model holds real numbers as integers."""

    scale: float
    zero: int
    dtype: str

    @property
    def bounds(self) -> tuple[float, float]:
        span = np.iinfo(self.dtype)
        return (span.min - self.zero) * self.scale, (span.max - self.zero) * self.scale


def decoded(values: Array, coding: Coding | None) -> Array:
    real = values.astype(np.float32)
    return (real - coding.zero) * np.float32(coding.scale) if coding else real


@dataclass(frozen=True, eq=False)
class RealTerm(Term):
    steps: Array | None = None
    """For each filter, what its weights are whole multiples of, if the model says."""


@dataclass(frozen=True, eq=False)
class Draft:
    """An `Operation` before it has the hardware's numbers. Sources are numbers of other drafts."""

    shape: Shape
    part: int
    terms: tuple[RealTerm, ...] = ()
    bias: Array | float = 0.0
    pooling: Pooling | None = None
    bounds: tuple[float, float] = (-inf, inf)
    step: float | None = None
    """What its results are rounded to multiples of."""
    given: tuple[str, Coding | None] | None = None
    """For an input, the value that the host gives."""
    makes: str = ""
    """A value of the model that has its results."""

    @property
    def sources(self) -> list[int]:
        return [self.pooling.source] if self.pooling else [term.source for term in self.terms]


class View(NamedTuple):
    """A value of the model, as the results of a draft in the same order."""

    draft: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    coding: Coding | None = None
    alone: bool = True
    """Whether nothing else reads the draft, so that its reader may become part of it."""


def as_map(shape: tuple[int, ...]) -> Shape:
    """The usual reading of a tensor: its second axis holds the channels."""
    images, channels, *sides = (1, 1, *shape)[-max(len(shape), 2) :]
    return images, channels, prod(sides[:-1]), prod(sides[-1:])


class Drafts(list[Draft]):
    """A draft never changes. One that grows is added again, and the old one may go unused."""

    def __init__(self, dtype: DType, calibrated: bool) -> None:
        self.dtype, self.integer, self._calibrated = dtype, not dtype.floating, calibrated
        self._inputs: dict[object, int] = {}

    def add(self, draft: Draft, like: View) -> View:
        check_size(prod(draft.shape) * (4 if draft.given else 1))
        number = len(self)
        if draft.given:  # the host should give each input once
            key = draft.given, draft.part, draft.shape, draft.bounds, draft.step
            number = self._inputs.setdefault(key, number)
        if number == len(self):
            self.append(draft)
        return like._replace(draft=number, alone=like.alone or not draft.given)

    def shaped(self, view: View, shape: Shape) -> View:
        """An input can take any shape, as the host lays it out."""
        if (draft := self[view.draft]).shape == shape:
            return view
        if not draft.given:
            raise Unsuitable("its input was reshaped in another way than by flattening")
        return self.add(replace(draft, shape=shape), view)

    def source(self, view: View) -> int:
        if self.integer and not self._calibrated and self[view.draft].step is None:
            raise Unsuitable("its input is not quantised")
        return view.draft

    def identity(self, view: View) -> RealTerm:
        channels = self[view.draft].shape[1]
        return RealTerm(
            self.source(view), np.ones((channels, 1, 1, 1)), Geometry(), channels, False
        )

    def as_sum(self, view: View, may_grow: bool = True) -> Draft:
        """The view's own draft, if more can be added to its sums; or else a new one."""
        draft = self[view.draft]
        unfinished = draft.terms and draft.bounds == (-inf, inf) and draft.step is None
        if may_grow and view.alone and unfinished:
            return draft
        return Draft(draft.shape, draft.part, (self.identity(view),))

    def scaled(self, view: View, factor: Array | float, offset: Array | float) -> View:
        """By a number for each channel, or one for all."""
        draft = self.as_sum(view)
        terms = tuple(
            replace(
                term,
                w=term.w * np.reshape(factor, (-1, 1, 1, 1)),
                steps=None if term.steps is None else term.steps * np.abs(factor),
            )
            for term in draft.terms
        )
        return self.add(replace(draft, terms=terms, bias=draft.bias * factor + offset), view)

    def summed(self, views: list[View]) -> View:
        """Integer terms share one unit, in which a residual would crowd out a layer's weights."""
        shape = min((self[each.draft] for each in views), key=lambda each: bool(each.given)).shape
        sums = [self.as_sum(self.shaped(each, shape), not self.integer) for each in views]
        terms = tuple(term for each in sums for term in each.terms)
        return self.add(Draft(shape, sums[0].part, terms, sum(e.bias for e in sums)), views[0])

    def clipped(self, view: View, low: float, high: float, step: float | None = None) -> View:
        """With a `step`, it is also quantised. Float hardware keeps the bounds alone."""
        draft = self[view.draft]
        step = (step or draft.step) if self.integer else None
        least, most = (min(max(each, low), high) for each in draft.bounds)
        if ((least, most), step) == (draft.bounds, draft.step):
            return view
        first_rounding = draft.given and step and not draft.step
        if draft.step not in (None, step) or not (view.alone or first_rounding):
            draft = self.as_sum(view, may_grow=False)
        return self.add(replace(draft, bounds=(least, most), step=step), view)
