"""A small classifier of digits that needs no download: random filters, and a fitted last layer."""

from pathlib import Path

import matplotlib
import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image, ImageDraw, ImageFont

FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
TRAINING = (
    "DejaVuSans",
    "DejaVuSans-Bold",
    "DejaVuSerif",
    "DejaVuSerif-Bold",
    "STIXGeneral",
    "cmr10",
)
UNSEEN = "DejaVuSansMono"


def drawn(digit: int, font: str, size: int = 24, shift: tuple[int, int] = (0, 0)) -> np.ndarray:
    picture, face = Image.new("L", (28, 28)), ImageFont.truetype(FONTS / f"{font}.ttf", size)
    ImageDraw.Draw(picture).text((14 + shift[0], 14 + shift[1]), str(digit), 255, face, "mm")
    return np.asarray(picture, np.float32)[None, None] / 255


def write_model(path: Path) -> np.ndarray:
    """Return the pictures that it was fitted to."""
    random = np.random.default_rng(0)
    labels = np.arange(2000) % 10
    pictures = np.concatenate(
        [
            drawn(n, random.choice(TRAINING), random.integers(20, 30), random.integers(-2, 3, 2))
            for n in labels
        ]
    )
    filters = random.normal(size=(8, 1, 5, 5)).astype(np.float32) / 5
    patches = np.lib.stride_tricks.sliding_window_view(pictures[:, 0], (5, 5), axis=(1, 2))
    maps = np.tensordot(filters[:, 0], patches, ((1, 2), (3, 4))).swapaxes(0, 1).clip(0)
    features = maps.reshape(-1, 8, 6, 4, 6, 4).max(axis=(3, 5)).reshape(len(labels), -1)
    ridge = features.T @ features + np.eye(features.shape[1])
    last = np.linalg.solve(ridge, features.T @ np.eye(10)[labels]).astype(np.float32)

    nodes = [
        helper.make_node("Conv", ["picture", "filters"], ["sums"]),
        helper.make_node("Relu", ["sums"], ["maps"]),
        helper.make_node("MaxPool", ["maps"], ["pooled"], kernel_shape=[4, 4], strides=[4, 4]),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        helper.make_node("MatMul", ["features", "last"], ["scores"]),
    ]
    given, made = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("picture", (1, 1, 28, 28)), ("scores", (1, 10)))
    )
    weights = [numpy_helper.from_array(filters, "filters"), numpy_helper.from_array(last, "last")]
    graph = helper.make_graph(nodes, "digits", given, made, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return pictures
