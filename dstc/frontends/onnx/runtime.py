"""onnxruntime, set to compute just what a model says, and to say nothing."""

import ctypes
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dstc.extras import require
from dstc.files.reading import brief
from dstc_model.workloads import Array

from .graph import Node, Values, with_inner_nodes
from .unsigned import with_unsigned_weights

require("onnxruntime", "a model")
# Its official builds report on each model to their makers, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime as ort  # noqa: E402

KNOWN_OPSET, KNOWN_IR_VERSION = 21, 10
"""Every onnxruntime that we support knows these."""

_FATAL_ONLY = 4
_UNKNOWN_TO_NUMPY = re.compile(r"tensor\((bfloat16|float[468]e\w+|u?int[24])\)")


class RuntimeRefusal(Exception):
    """onnxruntime cannot load or run a model. The message is its reason."""


def run(
    model: onnx.ModelProto,
    feeds: Values,
    wanted: Sequence[str],
    threads: int = 1,
    folder: Path | None = None,
) -> tuple[Values, dict[str, onnx.TypeProto]]:
    """The wanted outputs, and the types of those that are no tensors.

    `folder` holds the model's external data.
    """
    (made,), containers = run_each(model, [feeds], wanted, threads, folder)
    return made, containers


def run_each(
    model: onnx.ModelProto,
    samples: Sequence[Values],
    wanted: Sequence[str],
    threads: int = 1,
    folder: Path | None = None,
) -> tuple[list[Values], dict[str, onnx.TypeProto]]:
    """Like `run`, for several feeds in one session."""
    if node := next(filter(misplaces_padding, with_inner_nodes(model.graph.node)), None):
        raise RuntimeRefusal(f"it cannot pad a dilated {node.op_type} to the same size")
    ort.set_default_logger_severity(_FATAL_ONLY)
    try:
        session = ort.InferenceSession(
            with_unsigned_weights(model).SerializeToString(),
            _options(threads, folder),
            providers=["CPUExecutionProvider"],
            enable_fallback=False,
        )
        types = {each.name: each.type for each in session.get_outputs() if each.name in wanted}
        foreign = any(map(_UNKNOWN_TO_NUMPY.fullmatch, types.values()))
        results = [_results(session, feeds, list(wanted), foreign) for feeds in samples]
    except Exception as error:  # its errors share no other base
        raise RuntimeRefusal(_reason(error)) from None
    containers = {name: _parse(text) for name, text in types.items() if text[:6] != "tensor"}
    return [dict(zip(wanted, each, strict=True)) for each in results], containers


def stamp_as_old_as_possible(model: onnx.ModelProto) -> None:
    """onnxruntime refuses versions newer than itself, even if no operator of the model changed."""
    model.ir_version = min(model.ir_version, KNOWN_IR_VERSION)
    for opset in model.opset_import:
        if opset.domain in ("", "ai.onnx") and opset.version > KNOWN_OPSET:
            needed = [KNOWN_OPSET]
            for node in with_inner_nodes(model.graph.node):
                with suppress(onnx.defs.SchemaError):
                    needed.append(onnx.defs.get_schema(node.op_type, opset.version).since_version)
            opset.version = max(needed)


def misplaces_padding(node: Node) -> bool:
    """It refuses dilations with SAME padding in a Conv, and pads a pool as if there were none."""
    if node.op_type not in ("Conv", "AveragePool", "LpPool", "MaxPool"):
        return False
    same = any(each.name == "auto_pad" and each.s.startswith(b"SAME") for each in node.attribute)
    return same and any(each.name == "dilations" and {*each.ints} - {1} for each in node.attribute)


def _results(session: Any, feeds: Values, wanted: list[str], foreign: bool) -> Any:
    """`foreign` says that an output is of a type that NumPy lacks."""
    if foreign:
        given = {name: _to_ort(values) for name, values in feeds.items()}
        return [*map(_from_ort, session.run_with_ort_values(wanted, given))]
    return session.run(
        wanted, {name: _to_ort(x) if _is_foreign(x) else x for name, x in feeds.items()}
    )


def _options(threads: int, folder: Path | None) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = False  # or each small output would hold a whole arena
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if folder:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(folder))
    return options


def _is_foreign(values: Any) -> bool:
    """Whether this is a tensor of a type that NumPy has only from `ml_dtypes`."""
    return isinstance(values, np.ndarray) and values.dtype.type.__module__ != "numpy"


def _to_ort(values: Array) -> Any:
    """By way of ONNX's own bytes, in which the narrowest types are packed."""
    tensor = numpy_helper.from_array(values)
    copy = ort.OrtValue.ortvalue_from_shape_and_type(values.shape, tensor.data_type)
    packed = tensor.raw_data
    if len(packed) != copy.tensor_size_in_bytes():
        raise TypeError(f"it stores {values.dtype} in another form")
    ctypes.memmove(copy.data_ptr(), packed, len(packed))
    return copy


def _from_ort(value: Any) -> Array:
    if not _UNKNOWN_TO_NUMPY.fullmatch(value.data_type()):
        return np.array(value.numpy())
    packed = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=packed)
    return numpy_helper.to_array(tensor)


def _parse(text: str) -> onnx.TypeProto:
    """A type as onnxruntime spells it, such as `seq(tensor(float))`."""
    kind, _, inner = text[:-1].partition("(")
    match kind:
        case "seq":
            return helper.make_sequence_type_proto(_parse(inner))
        case "optional":
            return helper.make_optional_type_proto(_parse(inner))
        case "map":
            key, _, value = inner.partition(",")
            key_type = onnx.TensorProto.DataType.Value(key.upper())
            return helper.make_map_type_proto(key_type, _parse(value))
    return helper.make_tensor_type_proto(onnx.TensorProto.DataType.Value(inner.upper()), None)


def _reason(error: Exception) -> str:
    """Without the status code, and the place in onnxruntime's source."""
    noise = r"^.*?: \d+ : \w+ : |^Non-zero.*?Message: |\S+\.(cc|h):\d+ .*?\)( const)? "
    text = str(error)
    for _ in range(3):
        text = re.sub(noise, "", text, count=1)
    return brief(Exception(text))
