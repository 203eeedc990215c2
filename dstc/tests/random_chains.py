"""Seeded ONNX chains of the operators that move values, among layers and activations.

onnxruntime gives each new tensor's shape, so nothing here repeats the front end's arithmetic.
"""

import numpy as np
import onnx
from onnx.helper import make_node

from dstc.tests.onnx_models import in_onnxruntime, model_of

OPSET = 22
TABLES = "Sigmoid", "Tanh", "HardSwish", "Gelu", "SiLU"


class Network:
    """A model that grows node by node, from a random input `x`."""

    def __init__(self, random, shape):
        self.random, self.nodes, self.weights, self.outputs = random, [], {}, ["y"]
        self.x = self.normal(*shape)
        self.values = {"x": self.x}

    def model(self):
        """Its last node makes `y`."""
        self.nodes[-1].output[0] = "y"
        model = model_of(self.nodes, {"x": self.x}, self.weights, OPSET)
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.outputs[1:])
        return model

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def numbers(self, low, high, count=2):
        return [self.number(low, high) for _ in range(count)]

    def pick(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def shape(self, x):
        return self.values[x].shape

    def normal(self, *shape, depth=1):
        return np.float32(self.random.normal(size=shape) / np.sqrt(depth))

    def node(self, operator, *inputs, count=1, **attributes):
        """An input that is not a name becomes a constant."""
        names = []
        for each in inputs:
            if not isinstance(each, str):
                self.weights[name := f"w{len(self.weights)}"] = np.asarray(each)
            names.append(each if isinstance(each, str) else name)
        made = [f"{operator}{len(self.nodes)}_{number}" for number in range(count)]
        self.nodes.append(make_node(operator, names, made, made[0], **attributes))
        given = {name: self.values[name] for name in names if name in self.values}
        fixed = {name: self.weights[name] for name in names if name in self.weights}
        for name in made:
            alone = [self.nodes[-1], make_node("Identity", [name], ["y"])]
            self.values[name] = in_onnxruntime(model_of(alone, given, fixed, OPSET), given)
            assert self.values[name] is not None, self.nodes[-1]
        return made if count > 1 else made[0]


class Chain(Network):
    """Maps of four axes, in NCHW or NHWC. No step may split the program."""

    steps = (
        *("conv", "conv_transpose", "pool", "padded", "turned", "unit_axis", "sliced", "split"),
        *("upsampled", "residual", "joined", "scaled", "activation", "rows"),
    )

    def __init__(self, seed, tables):
        random = np.random.default_rng(seed)
        super().__init__(random, random.integers([1, 2, 1, 2], [3, 7, 7, 7]))
        self.tables, self.axis = tables, self.pick(1, 3)
        """Whether to draw activations that need a table, and where the channels are now."""

    def model(self):
        x = "x"
        for step in self.random.choice(self.steps, self.number(3, 7)):
            x = getattr(self, step)(x) if self.values[x].size < 1000 else self.pool(x)
        self.pick(self.conv, self.classifier)(x)
        return super().model()

    def channels(self, x):
        return self.axis

    def pixels(self, x):
        return [axis for axis in (1, 2, 3) if axis != self.axis]

    def turned(self, x):
        order, self.axis = ((0, 2, 3, 1), 3) if self.axis == 1 else ((0, 3, 1, 2), 1)
        return self.node("Transpose", x, perm=order)

    def upright(self, x):
        return x if self.axis == 1 else self.turned(x)

    def conv(self, x, same=False):
        _, channels, *sides = self.shape(x := self.upright(x))
        groups, kernel = self.pick(1, 1, channels), self.numbers(1, 3)
        filters = channels if same or groups > 1 else self.number(2, 9)
        geometry = {"auto_pad": "SAME_UPPER"}
        if not same:
            after = np.maximum(np.subtract(kernel, sides), self.numbers(0, 1)).tolist()
            geometry = {"pads": self.numbers(0, 1) + after, "strides": self.numbers(1, 2)}
        w = self.normal(
            filters, channels // groups, *kernel, depth=channels // groups * np.prod(kernel)
        )
        return self.node("Conv", x, w, self.normal(filters) / 4, group=groups, **geometry)

    def conv_transpose(self, x):
        channels = self.shape(x := self.upright(x))[1]
        groups, kernel, strides = self.pick(1, 1, channels), self.numbers(1, 4), self.numbers(1, 3)
        w = self.normal(channels, self.number(1, 2 + 3 * (groups == 1)), *kernel, depth=channels)
        geometry = {
            "pads": [self.number(0, (side - 1) // 2) for side in kernel * 2],
            "output_padding": [self.number(0, stride - 1) for stride in strides],
            "dilations": self.pick([1, 1], self.numbers(1, 2)),
        }
        bias = [self.normal(w.shape[1]) / 4] * (groups == 1)  # onnxruntime quantises no other
        return self.node("ConvTranspose", x, w, *bias, group=groups, strides=strides, **geometry)

    def pool(self, x):
        x = self.upright(x)
        kernel = [self.number(1, min(3, side)) for side in self.shape(x)[2:]]
        pads = [self.number(0, side - 1) for side in kernel * 2]
        operator, settings = self.pick(
            ("MaxPool", {}), ("AveragePool", {"count_include_pad": self.number(0, 1)})
        )
        settings |= {"strides": self.numbers(1, 2), "ceil_mode": self.number(0, 1)}
        return self.node(operator, x, kernel_shape=kernel, pads=pads, **settings)

    def padded(self, x):
        pads = np.zeros((2, 4), np.int64)
        pads[:, self.pixels(x)] = self.random.integers(0, 3, (2, 2))
        pads[:, self.axis] = self.pick((0, 0), (0, 0), self.numbers(0, 2))
        return self.pick(self.conv, self.pool)(self.node("Pad", x, pads.ravel()))

    def unit_axis(self, x):
        axes = np.int64([self.number(0, len(self.shape(x)))])
        return self.node("Squeeze", self.node("Unsqueeze", x, axes), axes)

    def sliced(self, x):
        size = self.shape(x)[axis := self.channels(x)]
        start = self.number(0, size - 1)
        ends = self.pick(start, start - size), self.pick(self.number(start + 1, size), 2**62)
        return self.node("Slice", x, *np.int64([*ends, axis])[:, None])

    def split(self, x):
        """The halves change places, and one gets an activation."""
        if (size := self.shape(x)[axis := self.channels(x)]) < 2:
            return x
        cut = self.number(1, size - 1)
        first, second = self.node("Split", x, np.int64([cut, size - cut]), axis=axis, count=2)
        return self.node("Concat", self.activation(second), first, axis=axis)

    def upsampled(self, x):
        scales = np.ones(len(self.shape(x)), np.float32)
        scales[self.pixels(x)] = self.number(1, 3), self.number(1, 2)
        torchs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.node("Resize", x, "", scales, mode="nearest", **self.pick({}, torchs))

    def residual(self, x):
        x = self.upright(x)
        return self.node("Add", *self.random.permutation([x, self.conv(x, same=True)]).tolist())

    def joined(self, x):
        return self.node("Concat", x, self.activation(x), axis=self.channels(x))

    def by_channel(self, x, low, high):
        shape = np.ones(len(self.shape(x)), int)
        axis = self.channels(x)
        shape[axis] = self.shape(x)[axis]
        return np.float32(self.random.uniform(low, high, shape))

    def scaled(self, x):
        return self.node(self.pick("Add", "Sub", "Mul", "Div"), x, self.by_channel(x, 0.5, 1.5))

    def activation(self, x):
        match self.pick("Relu", "Clip", "LeakyRelu", "PRelu", *TABLES * self.tables):
            case "Clip":
                return self.node("Clip", x, np.float32(-0.5), np.float32(2))
            case "LeakyRelu":
                return self.node("LeakyRelu", x, alpha=self.pick(0.01, 0.2))
            case "PRelu":
                return self.node("PRelu", x, self.by_channel(x, -0.5, 0.5))
            case "SiLU":
                return self.node("Mul", x, self.node("Sigmoid", x))
            case operator:
                return self.node(operator, x)

    def product(self, x):
        depth = self.shape(x)[-1]
        return self.node("MatMul", x, self.normal(depth, self.number(2, 9), depth=depth))

    def rows(self, x):
        """A fully connected layer on each pixel."""
        return self.product(x if self.axis == 3 else self.turned(x))

    def classifier(self, x):
        return self.product(self.node("Flatten", self.pick(str, self.turned)(x)))


class WildChain(Chain):
    """Any operator on any axis, and more outputs. It may be split, but must be right."""

    steps = (*Chain.steps, *["turned", "reshaped", "filled", "reduced", "shown", "crossed"] * 2)

    def __init__(self, seed, tables):
        super().__init__(seed, tables)
        self.axis = 1

    def channels(self, x):
        return self.pick(1, 1, 3, self.number(0, 3))

    def pixels(self, x):
        return self.pick([2, 3], [1, 2], self.random.permutation(4)[:2].tolist())

    def turned(self, x):
        usual = (0, 2, 3, 1), (0, 3, 1, 2), (0, 1, 3, 2)
        return self.node(
            "Transpose", x, perm=self.pick(*usual, self.random.permutation(4).tolist())
        )

    def reshaped(self, x):
        """Two axes are merged, and another is cut in two. It may be into 1 and itself."""
        shape, axis = list(self.shape(x)), self.number(0, 2)
        shape[axis : axis + 2] = [shape[axis] * shape[axis + 1]]
        x = self.pick(str, self.product)(self.node("Reshape", x, np.int64(shape)))
        size = (shape := list(self.shape(x)))[axis := self.number(0, 2)]
        factor = self.pick(*(each for each in range(1, size + 1) if size % each == 0))
        shape[axis : axis + 1] = factor, size // factor
        return self.node("Reshape", x, np.int64(shape))

    def filled(self, x):
        pads = np.zeros((2, 4), np.int64)
        pads[:, self.pixels(x)] = self.random.integers(0, 3, (2, 2))
        return self.node("Pad", x, pads.ravel(), np.float32(self.pick(0, 0, -0.5, 1)))

    def reduced(self, x):
        axes = np.int64(self.pixels(x)[: self.number(1, 2)])
        return self.node(self.pick("ReduceMean", "ReduceMax"), x, axes)

    def shown(self, x):
        self.outputs += {x} - {*self.outputs}
        return x

    def crossed(self, x):
        """With an earlier tensor of its shape, which may lie in another order."""
        alike = [name for name, values in self.values.items() if values.shape == self.shape(x)]
        if self.number(0, 1):
            return self.node("Add", x, self.pick(*alike))
        return self.node("Concat", self.pick(*alike), x, axis=self.channels(x))
