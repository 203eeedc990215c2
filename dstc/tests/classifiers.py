"""A small CNN with random weights, images for it, and its own answers."""

import numpy as np
import onnx
from onnx import helper

from dstc.tests.onnx_models import in_onnxruntime, model_of

LAYERS = "conv1", "conv2", "fc"


def images(count, seed=0):
    """Each channel has a brightness of its own, so that the answers differ."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 4, 6, 6)) + random.normal(size=(count, 4, 1, 1))
    return x.astype(np.float32)


def classifier(path, batch="N", last="Identity"):
    random = np.random.default_rng(1)
    shapes = {"w1": (32, 4, 3, 3), "w2": (32, 32, 3, 3), "w3": (10, 32)}
    weights = {name: random.normal(size=shape) / 8 for name, shape in shapes.items()}
    weights["w3"] -= weights["w3"].mean(axis=1, keepdims=True)
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["a"], "conv1", pads=[1] * 4),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("MaxPool", ["b"], ["c"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Conv", ["c", "w2"], ["d"], "conv2"),
        helper.make_node("Relu", ["d"], ["e"]),
        helper.make_node("Flatten", ["e"], ["f"]),
        helper.make_node("Gemm", ["f", "w3"], ["g"], "fc", transB=1),
        helper.make_node(last, ["g"], ["y"], **{"axis": 1} if last == "ArgMax" else {}),
    ]
    singles = {name: w.astype(np.float32) for name, w in weights.items()}
    model = model_of(nodes, {"x": images(1 if batch == "N" else batch)}, singles)
    if batch == "N":
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = batch
    onnx.save(model, path)
    return path


def own_answers(path, x):
    """Of a classifier whose batch is open."""
    return in_onnxruntime(onnx.load(path), {"x": x}).argmax(axis=1)


def quantised(source, path, form):
    """By onnxruntime's own tools: QDQ, QOperator or dynamic. Weights get a zero point."""
    from onnxruntime import quantization as tools

    class Reader(tools.CalibrationDataReader):
        feeds = iter([{"x": images(32)}])

        def get_next(self):
            return next(self.feeds, None)

    typed = onnx.shape_inference.infer_shapes(onnx.load(source))
    kinds = {"weight_type": tools.QuantType.QUInt8}
    if form == "dynamic":
        tools.quantize_dynamic(typed, path, **kinds)
    else:
        kinds |= {"activation_type": tools.QuantType.QUInt8, "per_channel": True}
        tools.quantize_static(typed, path, Reader(), tools.QuantFormat[form], **kinds)
    return path
