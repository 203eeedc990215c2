"""Seeded ONNX networks of all that the accelerator takes, and a quantised form of each."""

import numpy as np
import onnx
from onnx import helper

from dstc.tests.onnx_models import model_of


class Builder:
    """Keeps each value's channels, height and width."""

    def __init__(self, random, shape):
        self.random, self.images = random, shape[0]
        self.nodes, self.weights, self.shapes = [], {}, {"x": shape[1:]}

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def constant(self, values):
        self.weights[name := f"w{len(self.weights)}"] = np.asarray(values, np.float32)
        return name

    def normal(self, *shape, density=1):
        kept = self.random.random(shape) < density
        return self.random.normal(size=shape) * kept / np.sqrt(np.prod(shape[1:]) * density)

    def node(self, operator, inputs, shape=None, **attributes):
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        self.shapes[name] = shape or self.shapes[inputs[0]]
        return name

    def conv(self, x, filters, groups=1, same=False):
        channels, *sides = self.shapes[x]
        kernel = [self.number(1, 3) for _ in sides]
        geometry = {"auto_pad": "SAME_UPPER"}
        if not same:
            strides, dilations = ([self.number(1, 2) for _ in sides] for _ in "sd")
            spans = (np.array(kernel) - 1) * dilations + 1
            before = [self.number(0, 2) for _ in sides]
            after = np.maximum(self.number(0, 1), spans - sides - before).tolist()
            sides = ((np.add(sides, before) + after - spans) // strides + 1).tolist()
            geometry = {"strides": strides, "dilations": dilations, "pads": before + after}
        w = self.normal(filters, channels // groups, *kernel, density=self.random.choice([0.4, 1]))
        inputs = [x, self.constant(w), self.constant(self.normal(filters) / 4)]
        return self.node("Conv", inputs, (filters, *sides), group=groups, **geometry)

    def activation(self, x):
        if self.random.random() < 0.3:
            return self.node("Clip", [x, self.constant(-0.25), self.constant(1)])
        return self.node("Relu", [x]) if self.random.random() < 0.8 else x

    def plain(self, x):
        groups = 2 - self.shapes[x][0] % 2 if self.random.random() < 0.3 else 1
        return self.activation(self.conv(x, groups * self.number(1, 10), groups))

    def depthwise(self, x):
        channels = self.shapes[x][0]
        return self.activation(
            self.conv(x, channels * self.number(1, 1 + (channels < 6)), channels)
        )

    def residual(self, x):
        channels = self.shapes[x][0]
        y = self.normalised(self.conv(x, channels, same=True))
        shortcut = self.conv(x, channels, same=True) if self.random.random() < 0.3 else x
        return self.activation(self.node("Add", [y, shortcut]))

    def normalised(self, x):
        statistics = self.random.uniform(0.5, 1.5, (4, self.shapes[x][0])) - [[0], [1], [1], [0]]
        return self.node("BatchNormalization", [x, *map(self.constant, statistics)])

    def joined(self, x):
        y = self.activation(self.conv(x, self.number(1, 4), same=True))
        channels, *sides = self.shapes[x]
        return self.node("Concat", [y, x], (channels + self.shapes[y][0], *sides), axis=1)

    def pool(self, x):
        channels, *sides = self.shapes[x]
        kernel, strides = (
            [self.number(1, min(3, s)) for s in sides],
            [self.number(1, 2) for _ in sides],
        )
        pads, ceil_mode = [self.number(0, k - 1) for k in kernel], self.number(0, 1)
        starts = np.add(sides, 2 * np.array(pads)) - kernel
        if ceil_mode and (np.ceil(starts / strides) * strides >= np.add(sides, pads)).any():
            ceil_mode = 0  # the operator sets disagree on a window that starts in the padding
        shape = channels, *((starts + ceil_mode * (np.array(strides) - 1)) // strides + 1).tolist()
        settings = {
            "kernel_shape": kernel,
            "strides": strides,
            "pads": pads * 2,
            "ceil_mode": ceil_mode,
        }
        if self.random.random() < 0.5:
            return self.node("MaxPool", [x], shape, **settings)
        padding_counts = self.number(0, 1 - ceil_mode)
        return self.node("AveragePool", [x], shape, count_include_pad=padding_counts, **settings)

    def classifier(self, x):
        if self.random.random() < 0.4:
            x = self.node("GlobalAveragePool", [x], (self.shapes[x][0], 1, 1))
        depth, classes = int(np.prod(self.shapes[x])), self.number(2, 11)
        w, bias = self.constant(self.normal(classes, depth)), self.constant(self.normal(classes))
        return self.node("Gemm", [self.node("Flatten", [x]), w, bias], transB=1)


def random_model(seed):
    """It has a residual, a pool and a depthwise layer, among others. Its input's shape follows."""
    random = np.random.default_rng(seed)
    shape = tuple(random.integers([1, 1, 3, 3], [3, 6, 11, 11]).tolist())
    builder, x = Builder(random, shape), "x"
    others = random.choice(["plain", "plain", "pool", "joined", "normalised"], 2)
    for kind in random.permutation(["residual", "pool", "depthwise", *others]):
        x = getattr(builder, kind)(x)
    if random.random() < 0.6:
        builder.classifier(x)
    builder.nodes[-1].output[0] = "y"
    return model_of(builder.nodes, {"x": np.zeros(shape, np.float32)}, builder.weights), shape


def sparse_input(shape, density, seed=0):
    random = np.random.default_rng(seed)
    return (random.normal(size=shape) * (random.random(shape) < density)).astype(np.float32)


def quantise(model, path, sample, **settings):
    """By onnxruntime's own tool, as users do."""
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        left = iter([{"x": sample}])

        def get_next(self):
            return next(self.left, None)

    onnx.save(onnx.shape_inference.infer_shapes(model), plain := path.with_suffix(".float"))
    quantization.quantize_static(plain, path, Samples(), **settings)
