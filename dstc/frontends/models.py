"""A model's graph and its baseline, whether its file is ONNX or TFLite."""

from collections.abc import Sequence
from pathlib import Path

from dstc.extras import require

from .onnx import baseline as onnx_baseline
from .onnx.graph import OnnxGraph, Values, load_graph
from .tflite.baseline import interpret


def load_model(path: Path) -> OnnxGraph:
    if not _is_tflite(path):
        return load_graph(path)
    require("tflite", f"{path}: a TFLite model")
    from .tflite.translator import load_tflite

    return load_tflite(path)


def baseline(graph: OnnxGraph, inputs: Values) -> onnx_baseline.Baseline:
    return baselines(graph, [inputs])[0]


def baselines(graph: OnnxGraph, samples: Sequence[Values]) -> list[onnx_baseline.Baseline]:
    """The original model's outputs for each sample. All samples must have the same shapes."""
    if _is_tflite(graph.path):
        return [onnx_baseline.Baseline(each, None) for each in interpret(graph, samples)]
    return onnx_baseline.baselines(graph, samples)


def _is_tflite(path: Path) -> bool:
    return path.suffix.lower() == ".tflite"
