"""The user's arrays, as a model's inputs."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper

from dstc.files.arrays import read_array
from dstc.running.notes import Notes
from dstc_model.errors import InputError
from dstc_model.workloads import Array, dimensions

from .graph import OnnxGraph

_QUANTISED = "quantised as "


def load_inputs(given: Any, notes: Notes) -> dict[str, Array] | list[Array]:
    """`given` is one array or path, a list of them, or a dict of them by name."""

    def load(values: Any) -> Array:
        if isinstance(values, str | os.PathLike):
            file = read_array(values)
            if file.made_up:
                notes.add(os.fsdecode(values), "holds only a pattern; its values were made up")
            values = file.values
        try:
            return np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"input: is not an array ({error}); give an array or a path") from None

    if isinstance(given, Mapping):
        return {name: load(values) for name, values in given.items()}
    if isinstance(given, list | tuple) and all(
        isinstance(each, str | os.PathLike | np.ndarray | np.generic) for each in given
    ):
        return [load(values) for values in given]
    return [] if given is None else [load(given)]


def bind(graph: OnnxGraph, given: Mapping[str, Array] | Sequence[Array]) -> dict[str, Array]:
    """The model's inputs by name, checked against their declared shapes and types."""
    named = given if isinstance(given, Mapping) else dict(zip(graph.inputs, given, strict=False))
    if len(given) != len(graph.inputs) or named.keys() != graph.inputs.keys():
        wanted = ", ".join(f"{name} ({_shape(kind)})" for name, kind in graph.inputs.items())
        raise InputError(
            f"{graph.path}: takes {len(graph.inputs)} input(s): {wanted or 'none'}; "
            "give each with --input FILE or --input NAME=FILE"
        )
    return {name: _fit(graph, name, values) for name, values in named.items()}


def mark_as_quantised(declared: onnx.TypeProto, scale: float, zero: int) -> None:
    """Such an input takes only its own type: pixels as floats could be real numbers or steps."""
    declared.denotation = f"{_QUANTISED}round(x / {scale:.8g}) {'+-'[zero < 0]} {abs(zero)}"


def _fit(graph: OnnxGraph, name: str, values: Array) -> Array:
    declared = graph.inputs[name].tensor_type
    refusal = partial("{}: input {!r} {}".format, graph.path, name)
    if declared.elem_type not in helper.get_all_tensor_dtypes():
        raise InputError(refusal("is not a tensor; export a model that takes tensors"))
    sides = [side.dim_value for side in declared.shape.dim]
    if declared.HasField("shape") and not (
        len(sides) == values.ndim
        and all(side <= 0 or side == got for side, got in zip(sides, values.shape, strict=True))
    ):
        wanted = _shape(graph.inputs[name])
        raise InputError(refusal(f"is {dimensions(values.shape)}; give it as {wanted}"))
    dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
    if values.dtype == dtype:
        return values
    if (meaning := graph.inputs[name].denotation).startswith(_QUANTISED):
        raise InputError(refusal(f"holds {values.dtype} values; give {dtype}, {meaning}"))
    if np.can_cast(values.dtype, np.float64) and np.can_cast(dtype, np.float64):
        with np.errstate(all="ignore"):
            cast = values.astype(dtype)
        exact = dtype.kind in "iub"
        if np.all(cast == values if exact else np.isfinite(cast) == np.isfinite(values)):
            return cast
    raise InputError(refusal(f"holds {values.dtype} values that do not fit; give {dtype}"))


def _shape(declared: onnx.TypeProto) -> str:
    if not declared.tensor_type.HasField("shape"):
        return "any shape"
    sides = declared.tensor_type.shape.dim
    return "x".join(str(side.dim_value or side.dim_param or "?") for side in sides) or "a scalar"
