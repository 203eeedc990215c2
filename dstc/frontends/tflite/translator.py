"""A TFLite file as an ONNX graph, in which each quantised operator is a float one in QDQ form."""

import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import tflite
from onnx.shape_inference import InferenceError

from dstc.files.reading import brief, parsing
from dstc.frontends.onnx.graph import OnnxGraph
from dstc.frontends.onnx.inputs import mark_as_quantised
from dstc_model.errors import InputError, Unsuitable

from .context import OperatorContext, TensorValues
from .flatbuffer import TfliteFile, TfliteOperator, TfliteTensor, name_in
from .operators import CLIPS, TRANSLATIONS, clipped
from .writer import OnnxWriter, OrderedValue, check_sides, plain

_REMEDY = "convert the model without that; docs/tflite.md lists what is read"
_MALFORMED = (
    ArithmeticError,
    AttributeError,
    InferenceError,
    LookupError,
    onnx.checker.ValidationError,
    TypeError,
    ValueError,
)


@np.errstate(all="ignore")
def load_tflite(path: Path) -> OnnxGraph:
    with parsing(path, "a TFLite model"):
        try:
            file = TfliteFile(path.read_bytes())
            if unknown := sorted({*file.kinds} - TRANSLATIONS.keys()):
                raise Unsuitable(f"neither the accelerator nor the host has {', '.join(unknown)}")
            inputs, operators, outputs = file.inputs(), file.operators(), file.outputs()
        except Unsuitable as obstacle:
            raise InputError(f"{path}: {obstacle}; {_REMEDY}") from None
        except struct.error:
            raise EOFError("it refers to bytes past its end") from None
        if not (operators and outputs and all(each.outputs for each in operators)):
            raise ValueError("it lacks operators or outputs")
        results = [tensor for each in operators for tensor in each.outputs]

        def translated(batch: int) -> OnnxGraph:
            translator = _Translator(path, [*inputs, *results, *outputs])
            declared = {tensor.name: translator.add_input(tensor, batch) for tensor in inputs}
            for number, operator in enumerate(operators):
                translator.add_operator(number, operator)
            return translator.finish(declared, outputs)

        graph, batched = translated(1), [each.name for each in inputs if each.open_batch]
    # Sizes are worked out while translating, so a batch stays open only if no node depends on it.
    with suppress(InputError):
        if batched and _are_alike(graph, translated(2)):
            for name in batched:
                graph.inputs[name].tensor_type.shape.dim[0].dim_param = "N"
    return graph


def _are_alike(one: OnnxGraph, other: OnnxGraph) -> bool:
    return one.nodes == other.nodes and all(
        np.array_equal(values, other.weights[name]) for name, values in one.weights.items()
    )


class _Translator:
    def __init__(self, path: Path, tensors: list[TfliteTensor]) -> None:
        self._path, self._writer = path, OnnxWriter(path, (each.name for each in tensors))
        self._values = TensorValues(self._writer)

    def add_input(self, tensor: TfliteTensor, batch: int) -> onnx.TypeProto:
        shape = (batch, *tensor.shape[1:]) if tensor.open_batch else tensor.shape
        try:
            check_sides(shape)
        except InputError as error:
            raise InputError(f"{self._path}: input {tensor.name!r}: {error}") from None
        value = OrderedValue(tensor.name, tensor.dtype, shape, plain(len(shape)))
        self._define(tensor, value)
        declared = value.onnx_type()
        if how := tensor.quantisation:
            mark_as_quantised(declared, float(how.scale), int(how.zero))
        return declared

    def add_operator(self, number: int, operator: TfliteOperator) -> None:
        # An operator goes by its result, whose name lists all that the converter fused into it.
        self._writer.label = label = operator.outputs[0].name.split(";")[0] or operator.kind
        subject = f"{self._path}: operator {number}, the {operator.kind} {label!r}"
        try:
            self._translate(operator)
        except Unsuitable as obstacle:
            raise InputError(f"{subject}: {obstacle}; {_REMEDY}") from None
        except InputError as error:
            raise InputError(f"{subject}: {str(error).removeprefix(f'{self._path}: ')}") from None
        except _MALFORMED as error:
            raise InputError(
                f"{subject}, is malformed ({brief(error)}); convert the model again"
            ) from None

    def finish(self, inputs: dict[str, onnx.TypeProto], outputs: list[TfliteTensor]) -> OnnxGraph:
        """Each value that is one of the model's tensors, in its type and order, gets its name."""
        writer, names = self._writer, {name: name for name in inputs}
        for tensor in outputs:
            writer.label, stored = tensor.name, self._values.stored(tensor)
            value = writer.ordered(stored, plain(stored.rank))
            if names.setdefault(value.name, tensor.name) != tensor.name:
                names[writer.node("Identity", value).name] = tensor.name
        for tensor, value in self._values.made.items():
            if value.order == plain(value.rank) and tensor not in outputs:
                names.setdefault(value.name, tensor.name)
        return writer.graph(inputs, [*dict.fromkeys(each.name for each in outputs)], names)

    def _translate(self, operator: TfliteOperator) -> None:
        op = OperatorContext(operator, self._values, self._writer)
        if operator.kind == "DEQUANTIZE" and op.tensor(0).data is not None:
            self._values.dequantised[operator.outputs[0]] = op.tensor(0)
            return
        translate, keeps_scale = TRANSLATIONS[operator.kind]
        if keeps_scale:
            _check_one_scale(operator)
        fused = operator.options.get("FusedActivationFunction", 0)
        if (activation := name_in(tflite.ActivationFunctionType, fused)) not in ("NONE", *CLIPS):
            raise Unsuitable(f"{activation} is fused into it")
        made = translate(op)
        results = made if isinstance(made, list) else [made]
        for tensor, real in zip(operator.outputs, results, strict=True):
            bounded = clipped(self._writer, real, activation) if fused else real
            self._define(tensor, self._writer.quantised(bounded, tensor.quantisation))

    def _define(self, tensor: TfliteTensor, value: OrderedValue) -> None:
        if tensor in self._values.made or tensor.data is not None:
            raise ValueError(f"{tensor.name!r} has two sources")
        if value.dtype != tensor.dtype:
            raise ValueError(f"{tensor.name!r} is marked as {tensor.dtype}, but is {value.dtype}")
        self._values.made[tensor] = value


def _check_one_scale(operator: TfliteOperator) -> None:
    tensors = [*operator.inputs, *operator.outputs]
    found = [each.quantisation for each in tensors if each and each.quantisation]
    for other in found[1:]:
        if (other.zero != found[0].zero).any() or not np.allclose(
            other.scale, found[0].scale, 1e-4, 0
        ):
            raise ValueError("its tensors must have one scale and one zero point")
