"""The kinds of operation. The same classes serve in real numbers and in the hardware's.

Every operation computes *sums*, and then finishes them as a store does: scale, add `zero`, clip.
Later operations read the result rounded to the operand type, less `zero`. A result that none reads
is an output, and is not rounded.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from dstc_model.workloads import Array, Conv, Matrix

from .schema import ARRAY, INTEGERS, PLAIN, REAL, Codec, Schema, optional, record, tuple_of

Pair: TypeAlias = tuple[int, int]
Shape: TypeAlias = tuple[int, int, int, int]
"""Images, channels, height and width. A matrix has an image of one pixel for each row."""
UNBOUNDED = -inf, inf


class Geometry(NamedTuple):
    """Which pixels of the input each pixel of the output sees."""

    kernel: Pair = (1, 1)
    stride: Pair = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Top, left, bottom, right."""
    dilation: Pair = (1, 1)
    spacing: Pair = (1, 1)
    """The input's pixels are first moved so far apart, with zeros between, for a ConvTranspose."""

    @classmethod
    def of(cls, conv: Conv) -> Self:
        return cls((conv.w.shape[2], conv.w.shape[3]), conv.stride, conv.padding, conv.dilation)


class Scaling(NamedTuple):
    """Each channel's sums are multiplied by `multiplier / 2**shift`.

    Integers are then rounded to the nearest even. For floats the multiplier is 1, and the shift may
    be negative.
    """

    multiplier: Array
    shift: Array


class Activation(NamedTuple):
    """In real numbers: a function of one value, such as a sigmoid, and how its result is held."""

    function: Callable[[Array], Array]
    bounds: tuple[float, float] = UNBOUNDED
    step: float | None = None


class Lookup(NamedTuple):
    """An `Activation` in the hardware's numbers, for 8-bit types."""

    entries: Array
    """The operand that replaces each rounded result, by that one's bits."""
    zero: int
    """What is added to the scaled sums before they are clipped and looked up."""


class Term(NamedTuple):
    """One convolution within a sum. A residual is a term with an identity for its weights."""

    w: Array
    geometry: Geometry = Geometry()
    groups: int = 1
    counted: bool = True
    """Whether these are the model's own products, as those of a Conv or a MatMul are."""
    first_filter: int = 0
    """The first channel of the sum that it adds to. A `Concat`'s terms lie side by side."""
    first_channel: int = 0
    """The first of the source's channels that it reads. A `Slice` leaves some out."""
    transposed: bool = False
    """Whether it stands for a ConvTranspose, whose products are of each pixel with every tap."""
    steps: Array | None = None
    """In real numbers: for each filter, the step to which the model has quantised its weights."""
    underflow: Array | None = None
    """For the watch on ranges: a row of places in `w.flat`, and one of what those weights lost."""

    @property
    def filters(self) -> slice:
        return slice(self.first_filter, self.first_filter + len(self.w))

    def on(self, x: Array) -> Conv:
        """As a plain convolution of its source's values."""
        _, stride, padding, dilation, (down, across) = self.geometry
        x = x[:, self.first_channel :][:, : self.groups * self.w.shape[1]]
        if (down, across) != (1, 1):
            sides = (x.shape[2] - 1) * down + 1, (x.shape[3] - 1) * across + 1
            x, pixels = np.zeros((*x.shape[:2], *sides), x.dtype), x
            x[:, :, ::down, ::across] = pixels
        return Conv(x, self.w, None, stride, padding, dilation, self.groups)

    def workload(self, x: Array) -> Conv:
        """The model's own products, without the zeros that a ConvTranspose is spread out with."""
        if not self.transposed:
            return self.on(x)
        taps = self.w.transpose(0, 2, 3, 1).reshape(-1, self.w.shape[1], 1, 1)
        return self._replace(w=taps, geometry=Geometry()).on(x)


GEOMETRY = record(
    Geometry, dict.fromkeys(("kernel", "stride", "padding", "dilation", "spacing"), INTEGERS)
)
KINDS: dict[str, type["Operation"]] = {}
"""By the name under which each is stored. Subclasses enter by themselves."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Operation:
    kind: ClassVar[str]
    schema: ClassVar[Schema] = {
        "name": PLAIN,
        "shape": INTEGERS,
        "sources": INTEGERS,
        "bounds": tuple_of(REAL),
        "scaling": optional(record(Scaling, {"multiplier": ARRAY, "shift": ARRAY})),
        "saturates": INTEGERS,
        "calibrated": PLAIN,
        "lookup": optional(record(Lookup, {"entries": ARRAY, "zero": PLAIN})),
        "zero": PLAIN,
        "scale": REAL,
    }
    """What is stored, in the hardware's numbers. A subclass adds its own attributes."""

    name: str = ""
    """In the model."""
    shape: Shape
    sources: tuple[int, ...] = ()
    """The places in the graph of the operations that it reads."""
    bounds: tuple[float, float] = UNBOUNDED
    """The least and the greatest result."""
    saturates: tuple[bool, bool] = (False, False)
    """Whether each bound is only the end of the compiler's range, and no clip of the model's."""
    calibrated: bool = False
    """Whether the compiler chose its integers' step, so that their rounding is not the model's."""
    step: float | None = None
    """In real numbers: results are quantised to multiples of this."""
    scaling: Scaling | None = None
    activation: Activation | None = None
    """In real numbers: it comes after the bounds and the step."""
    lookup: Lookup | None = None
    zero: int = 0
    scale: float = 1.0
    """A result stands for the real number `scale * (result - zero)`.

    Between operations, a channel of floats may have a power of two of its own beside this.
    """

    def __init_subclass__(cls) -> None:
        KINDS[cls.kind] = cls

    @property
    def added_zero(self) -> int:
        """What a store adds to the scaled sums."""
        return self.lookup.zero if self.lookup else self.zero

    def workloads(self, operands: Sequence[Array]) -> list[Conv]:
        """The model's own products in it, given its sources' values. A dense array does these."""
        return []


@dataclass(frozen=True, eq=False, kw_only=True)
class Input(Operation):
    """A tensor that the host gives for each run."""

    kind = "input"
    schema: ClassVar[Schema] = {**Operation.schema, "line": optional(ARRAY)}

    line: Array | None = None
    """Gains and offsets, a row of each by channel. The host applies them before any rounding."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Constant(Operation):
    """A tensor that the compiler knows, as it does a single layer's input."""

    kind = "constant"
    schema: ClassVar[Schema] = {**Operation.schema, "values": ARRAY}

    values: Matrix


@dataclass(frozen=True, eq=False, kw_only=True)
class Convolution(Operation):
    """The bias, plus a term for each source in turn. Fully connected layers are these too."""

    kind = "convolution"
    schema: ClassVar[Schema] = {
        **Operation.schema,
        "terms": tuple_of(
            record(
                Term,
                {"w": ARRAY, "geometry": GEOMETRY, "underflow": optional(ARRAY)}
                | dict.fromkeys(("groups", "first_filter", "first_channel"), PLAIN)
                | dict.fromkeys(("counted", "transposed"), PLAIN),
            )
        ),
        "bias": optional(ARRAY),
    }

    terms: tuple[Term, ...]
    bias: Array | None = None

    def workloads(self, operands: Sequence[Array]) -> list[Conv]:
        terms = zip(self.terms, operands, strict=True)
        return [term.workload(x) for term, x in terms if term.counted]


@dataclass(frozen=True, eq=False, kw_only=True)
class MatMul(Operation):
    """C + A*B of two or three sources, which may be sparse. So far only constants are compiled."""

    kind = "matmul"


@dataclass(frozen=True, eq=False, kw_only=True)
class MaxPool(Operation):
    """Padding takes no part."""

    kind = "max_pool"
    schema: ClassVar[Schema] = {**Operation.schema, "geometry": GEOMETRY}

    geometry: Geometry


@dataclass(frozen=True, eq=False, kw_only=True)
class AveragePool(Operation):
    kind = "average_pool"
    schema: ClassVar[Schema] = {**Operation.schema, "geometry": GEOMETRY, "weights": ARRAY}

    geometry: Geometry
    weights: Array
    """For each pixel of the output, what the values in its window are multiplied by."""


Graph: TypeAlias = Sequence[Operation]
"""Each operation comes after its sources."""


def outputs_of(graph: Graph) -> list[int]:
    read = {source for operation in graph for source in operation.sources}
    return [number for number in range(len(graph)) if number not in read]


def subgraph(graph: Graph, numbers: Sequence[int]) -> Graph:
    """These operations alone, renumbered. They must include their sources."""
    places = {number: place for place, number in enumerate(numbers)}
    return [replace(graph[n], sources=tuple(places[s] for s in graph[n].sources)) for n in numbers]


def _write(operation: Operation, arrays: bytearray) -> dict[str, Any]:
    fields = record(type(operation), operation.schema).write(operation, arrays)
    return {"kind": operation.kind, **fields}


def _read(stored: dict[str, Any], arrays: bytes) -> Any:
    kind = KINDS[stored["kind"]]
    return record(kind, kind.schema).read(stored, arrays)


GRAPH = tuple_of(Codec(_write, _read))
