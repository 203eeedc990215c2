"""A whole network in the hardware's numbers: what is compiled, and what its reference computes."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from .workloads import Array

Pair: TypeAlias = tuple[int, int]
Shape: TypeAlias = tuple[int, int, int, int]
"""Images, channels, height and width. A matrix has an image of one pixel for each row."""


class Geometry(NamedTuple):
    """Which pixels of the input each pixel of the output sees."""

    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Top, left, bottom, right."""
    dilation: Pair = (1, 1)


@dataclass(frozen=True, eq=False)
class Term:
    """A convolution of an earlier operation's values. A residual is one with an identity."""

    source: int
    w: Array
    geometry: Geometry
    groups: int
    counted: bool
    """Whether these are the model's own products, as those of a Conv or a MatMul are."""


@dataclass(frozen=True, eq=False)
class Pooling:
    """Padding takes no part."""

    source: int
    geometry: Geometry
    weights: Array | None
    """For each pixel of the output, what all its values are multiplied by. None for a maximum."""


class Scaling(NamedTuple):
    """Each channel's integer sums are multiplied, and shifted right to the nearest even."""

    multiplier: Array
    shift: Array


@dataclass(frozen=True, eq=False)
class Operation:
    """Makes sums, scales them, adds `zero` and clips them.

    The sums are a pooling's, or the bias plus each term in turn; with neither, they are an input.
    Later operations read them rounded to the operand type, less `zero`. If none does, they are an
    output, and are not rounded.
    """

    shape: Shape
    bounds: Array
    """The least and the greatest result, as sums."""
    terms: tuple[Term, ...] = ()
    bias: Array | None = None
    pooling: Pooling | None = None
    scaling: Scaling | None = None
    zero: int = 0
    """The integer that stands for a real zero. An input comes with it added."""

    @property
    def sources(self) -> list[int]:
        return [self.pooling.source] if self.pooling else [term.source for term in self.terms]


Network: TypeAlias = list[Operation]
"""Each operation comes after its sources."""
