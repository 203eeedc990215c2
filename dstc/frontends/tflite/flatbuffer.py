"""A TFLite file's main subgraph as plain records, with every offset, length and index checked."""

from dataclasses import dataclass
from inspect import isfunction
from math import prod
from typing import Any, NamedTuple

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags

from dstc_model.errors import Unsuitable
from dstc_model.workloads import Array, dimensions

SCHEMA_VERSION = 3
_TYPES = "FLOAT32", "FLOAT16", "INT8", "UINT8", "INT16", "INT32", "INT64"
_QUANTISED_TYPES = "INT8", "UINT8", "INT16"
_MAX_RANK = 8
_OMITTED = _OPEN = -1
_BUILTIN_CODE_SLOT = 10


class Quantisation(NamedTuple):
    """An integer q stands for `scale * (q - zero)`. They are scalars, or vectors along `axis`."""

    scale: Array
    zero: Array
    axis: int


@dataclass(frozen=True, eq=False)
class TfliteTensor:
    name: str
    shape: tuple[int, ...]
    """Only an input's and a constant's count. The interpreter works out the others anew."""
    dtype: np.dtype[Any]
    quantisation: Quantisation | None
    data: Array | None
    open_batch: bool
    """Whether the interpreter may be given a longer first axis."""


class TfliteOperator(NamedTuple):
    kind: str
    """As `CONV_2D`, or a custom operator's own name."""
    inputs: list[TfliteTensor | None]
    outputs: list[TfliteTensor]
    options: dict[str, Any]
    """By the names of the `tflite` package, as `StrideW`."""


class _Content(bytes):
    """The library reads a string as a slice, which would end early in a truncated file."""

    def __getitem__(self, place: Any) -> Any:
        if isinstance(place, slice) and place.stop > len(self):
            raise EOFError("it ends too early")
        return super().__getitem__(place)


class TfliteFile:
    """Damage raises whatever the library does, and what is not supported raises `Unsuitable`."""

    def __init__(self, content: bytes) -> None:
        self._content = _Content(content)
        if not tflite.Model.ModelBufferHasIdentifier(self._content, 0):
            raise ValueError("it lacks the identifier TFL3")
        self._model = model = tflite.Model.GetRootAs(self._content)
        if model.Version() != SCHEMA_VERSION:
            raise ValueError(f"its schema is of version {model.Version()}, not {SCHEMA_VERSION}")
        self._graph = graph = _item(model, "Subgraphs", 0)
        self._tensors: dict[int, TfliteTensor] = {}
        self._buffers = [*map(self._buffer, _items(model, "Buffers"))]
        self._operators = _items(graph, "Operators")
        kinds = [*map(_kind, _items(model, "OperatorCodes"))]
        self.kinds = [kinds[each.OpcodeIndex()] for each in self._operators]
        """Of its operators, in the order in which they run."""

    def inputs(self) -> list[TfliteTensor]:
        return [*map(self._tensor, _items(self._graph, "Inputs"))]

    def outputs(self) -> list[TfliteTensor]:
        return [*map(self._tensor, _items(self._graph, "Outputs"))]

    def operators(self) -> list[TfliteOperator]:
        return [
            TfliteOperator(
                kind,
                [None if n == _OMITTED else self._tensor(n) for n in _items(stored, "Inputs")],
                [*map(self._tensor, _items(stored, "Outputs"))],
                _options(stored),
            )
            for kind, stored in zip(self.kinds, self._operators, strict=True)
        ]

    def _buffer(self, stored: Any) -> Array:
        if stored.Offset() > 1:  # a large model keeps its weights after the flatbuffer
            return np.frombuffer(self._content, np.uint8, stored.Size(), stored.Offset())
        return _vector(stored, "Data")

    def _tensor(self, number: int) -> TfliteTensor:
        if number not in self._tensors:
            self._tensors[number] = self._read_tensor(number)
        return self._tensors[number]

    def _read_tensor(self, number: int) -> TfliteTensor:
        stored = _item(self._graph, "Tensors", number)
        name = (stored.Name() or b"").decode() or f"tensor {number}"
        if any(name == other.name for other in self._tensors.values()):
            name += f" #{number}"
        if (kind := name_in(tflite.TensorType, stored.Type())) not in _TYPES:
            raise Unsuitable(f"the tensor {name!r} is of type {kind}")
        if stored.Sparsity():
            raise Unsuitable(f"the tensor {name!r} is stored in a sparse format")
        if stored.ShapeLength() > _MAX_RANK:
            raise ValueError(f"{name!r} has more than {_MAX_RANK} axes")
        shape, dtype = tuple(_items(stored, "Shape")), np.dtype(kind.lower())
        data = None
        if size := (raw := self._buffers[stored.Buffer()]).size:
            if size != prod(shape) * dtype.itemsize:
                raise ValueError(f"{name!r} is {dimensions(shape)} of {dtype}, in {size:,} bytes")
            data = raw.view(dtype).reshape(shape).copy()
        # A bias has a scale too, which the interpreter does not use.
        parameters = stored.Quantization() if kind in _QUANTISED_TYPES else None
        quantisation = parameters and _quantisation(parameters, name, dtype, data)
        open_batch = shape[:1] == (1,) and _items(stored, "ShapeSignature")[:1] == [_OPEN]
        return TfliteTensor(name, shape, dtype, quantisation, data, open_batch)


def name_in(enumeration: type, value: int) -> str:
    names = (name for name, each in vars(enumeration).items() if each == value)
    return next(names, f"{enumeration.__name__} {value}")


def _quantisation(
    stored: Any, name: str, dtype: np.dtype[Any], data: Array | None
) -> Quantisation | None:
    if stored.DetailsType():
        raise Unsuitable(f"the tensor {name!r} is quantised by blocks, or in a way of its own")
    scale, zero = _vector(stored, "Scale"), _vector(stored, "ZeroPoint")
    if not scale.any():
        return None
    if not (np.isfinite(scale).all() and scale.min() >= 0):
        raise ValueError(f"{name!r} has a scale that is negative or not finite")
    if zero.size not in (1, scale.size) or (zero.astype(dtype) != zero).any():
        raise ValueError(f"the zero points of {name!r} do not suit its scales and its type")
    zero, axis = np.broadcast_to(zero, scale.shape).astype(dtype), stored.QuantizedDimension()
    if scale.size == 1:
        return Quantisation(scale.reshape(()).copy(), zero.reshape(()), 0)
    if data is None:
        raise Unsuitable(f"the activation {name!r} has a scale for each channel")
    if axis not in range(data.ndim) or data.shape[axis] != scale.size:
        raise ValueError(f"{name!r} has {scale.size} scales, which do not suit its axis {axis}")
    return Quantisation(scale.copy(), zero, axis)


def _kind(code: Any) -> str:
    code.Version()  # many files end with this field, so reading it shows that they are complete
    # The larger of two fields counts. The library ignores the newer one below 127.
    newer = code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags)
    number = max(newer, code.DeprecatedBuiltinCode())
    if number == tflite.BuiltinOperator.CUSTOM:
        return f"the custom {(code.CustomCode() or b'').decode()!r}"
    return name_in(tflite.BuiltinOperator, number)


def _options(operator: Any) -> dict[str, Any]:
    kind = getattr(tflite, name_in(tflite.BuiltinOptions, operator.BuiltinOptionsType()), None)
    if not (kind and (table := operator.BuiltinOptions())):
        return {}
    options = kind()
    options.Init(table.Bytes, table.Pos)
    getters = {name: each for name, each in vars(kind).items() if isfunction(each)}
    return {name: get(options) for name, get in getters.items() if get.__code__.co_argcount == 1}


def _item(table: Any, field: str, index: int) -> Any:
    """An item of a vector, with the bounds check that the library leaves out."""
    if index not in range(getattr(table, f"{field}Length")()):
        raise ValueError(f"its {field.lower()} have no number {index}")
    return getattr(table, field)(index)


def _items(table: Any, field: str) -> list[Any]:
    return [*map(getattr(table, field), range(getattr(table, f"{field}Length")()))]


def _vector(table: Any, field: str) -> Array:
    absent = getattr(table, f"{field}IsNone")()
    return np.zeros(0) if absent else np.asarray(getattr(table, f"{field}AsNumpy")())
