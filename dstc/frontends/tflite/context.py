"""An operator's operands, as values in real numbers or as constants."""

from dataclasses import dataclass
from typing import Any

from dstc_model.errors import Unsuitable

from .flatbuffer import TfliteOperator, TfliteTensor
from .writer import NCHW, OnnxWriter, Order, OrderedValue, plain


class TensorValues:
    """The ONNX value of each of the model's tensors. Its other forms are made once, on demand."""

    def __init__(self, writer: OnnxWriter) -> None:
        self.made: dict[TfliteTensor, OrderedValue] = {}
        """Inputs and results, in their own types."""
        self.dequantised: dict[TfliteTensor, TfliteTensor] = {}
        """For each float tensor that DEQUANTIZE makes of weights, those weights."""
        self._writer = writer
        self._reals: dict[tuple[TfliteTensor, Order | None], OrderedValue] = {}

    def stored(self, tensor: TfliteTensor) -> OrderedValue:
        if tensor in self.dequantised:
            return self.real(tensor)
        if tensor.data is not None:
            return self._writer.constant(tensor.data)
        if tensor not in self.made:
            raise ValueError(f"nothing makes {tensor.name!r} before it is read")
        return self.made[tensor]

    def real(self, tensor: TfliteTensor, order: Order | None = None) -> OrderedValue:
        """By default in the order in which it was made."""
        tensor = self.dequantised.get(tensor, tensor)
        if (tensor, order) not in self._reals:
            self._reals[tensor, order] = self._real(tensor, order)
        return self._reals[tensor, order]

    def _real(self, tensor: TfliteTensor, order: Order | None) -> OrderedValue:
        writer, how = self._writer, tensor.quantisation
        if order is None:
            return writer.dequantised(self.stored(tensor), how)
        if tensor.data is None or len(order) < tensor.data.ndim:
            return writer.ordered(self.real(tensor), order)
        added = len(order) - tensor.data.ndim
        weights = writer.constant(tensor.data.reshape((1,) * added + tensor.shape), order)
        return writer.dequantised(weights, how and how._replace(axis=how.axis + added))


@dataclass(frozen=True)
class OperatorContext:
    """Operands go by their places among the operator's inputs."""

    operator: TfliteOperator
    values: TensorValues
    writer: OnnxWriter

    def has(self, place: int) -> bool:
        return any(self.operator.inputs[place : place + 1])

    def tensor(self, place: int) -> TfliteTensor:
        if not (self.has(place) and (tensor := self.operator.inputs[place])):
            raise ValueError(f"it lacks its input {place}")
        return tensor

    def option(self, name: str) -> Any:
        if name not in self.operator.options:
            raise ValueError(f"it lacks the option {name}")
        return self.operator.options[name]

    def real(self, place: int, order: Order | None = None) -> OrderedValue:
        return self.values.real(self.tensor(place), order)

    def plain(self, place: int) -> OrderedValue:
        return self.real(place, plain(self.real(place).rank))

    def aligned(self, *places: int) -> list[OrderedValue]:
        """In one order: that of any which is not in TFLite's, or else NCHW if they are maps."""
        given = [*map(self.real, places)]
        rank = max(each.rank for each in given)
        moved = (x.order for x in given if x.rank == rank and x.order != plain(rank))
        order = next(moved, NCHW if rank == len(NCHW) else plain(rank))
        return [self.real(place, order) for place in places]

    def integers(self, place: int) -> list[int]:
        """Sizes or axes, flattened."""
        value = self.values.stored(tensor := self.tensor(place))
        if value.name not in self.writer.weights:
            raise Unsuitable(f"{tensor.name!r} depends on the values of the model's input")
        if value.dtype.kind != "i":
            raise ValueError(f"{tensor.name!r} holds {value.dtype}, not sizes or axes")
        stored = self.writer.weights[self.writer.ordered(value, plain(value.rank)).name]
        return [int(each) for each in stored.flat]

    def node(self, operator: str, *operands: Any, **attributes: Any) -> OrderedValue:
        """The node that takes the operator's name."""
        return self.writer.node(operator, *operands, main=True, **attributes)
