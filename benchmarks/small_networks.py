"""Random networks like MobileNetV2, compiled, beside their products alone on the bare core.

python -m benchmarks.small_networks [--backend model] [--count N] [--seed N]
"""

import argparse
from math import sqrt
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import dstc


class MobileNet:
    """Inverted residual blocks of odd widths, with weights that keep the activations' size."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.sides = self.random.integers(40, 97, 2).tolist()
        self.sparsity = float(self.random.choice([0, 0.5, 0.75]))
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.widths = [channels := self._between(8, 20)]
        x = self._conv("x", 3, channels, kernel=3, stride=2)
        for stride in 1, 2, 1, 2, 1, 2, 1:
            wide = channels * self._between(2, 6)
            filters = channels + self._between(1, 12) * (stride > 1)
            y = self._conv(x, channels, wide)
            y = self._conv(y, wide, wide, int(self.random.choice([3, 3, 5])), stride, groups=wide)
            y = self._conv(y, wide, filters, clipped=False)
            x, channels = self._node("Add", [x, y]) if stride == 1 else y, filters
            self.widths += wide, filters
        x = self._node("Flatten", [self._node("GlobalAveragePool", [x])])
        self._node("MatMul", [x, self._constant(self.random.normal(size=(channels, 10)))])

    def save(self, path: Path) -> Any:
        """Return an input."""
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape := [1, 3, *self.sides])
        y = onnx.ValueInfoProto(name=self.nodes[-1].output[0])
        graph = helper.make_graph(self.nodes, "mobilenet", [x], [y], self.weights)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return self.random.normal(size=shape).astype(np.float32)

    def _between(self, least: int, most: int) -> int:
        return int(self.random.integers(least, most + 1))

    def _constant(self, values: Any) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def _node(self, operator: str, inputs: list[str], **settings: Any) -> str:
        name = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **settings))
        return name

    def _conv(
        self,
        x: str,
        channels: int,
        filters: int,
        kernel: int = 1,
        stride: int = 1,
        groups: int = 1,
        clipped: bool = True,
    ) -> str:
        """Only the 1x1 layers are pruned, as they hold nearly all the weights."""
        density = 1 - self.sparsity * (kernel == 1)
        w = self.random.normal(size=(filters, channels // groups, kernel, kernel))
        w *= (self.random.random(w.shape) < density) * sqrt(2 / density / w[0].size)
        inputs = [x, self._constant(w), self._constant(self.random.normal(0, 0.1, filters))]
        y = self._node("Conv", inputs, strides=[stride] * 2, pads=[kernel // 2] * 4, group=groups)
        return self._node("Clip", [y, self._constant(0), self._constant(6)]) if clipped else y


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="rtl")
    parser.add_argument("--count", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0, help="of the first network")
    arguments = parser.parse_args()
    print("| picture | channels | 1x1 weights pruned | bare core | compiled | ratio |")
    print("|---|---|" + "--:|" * 4)
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        network = MobileNet(seed)
        with TemporaryDirectory() as folder:
            x = network.save(path := Path(folder) / "mobilenet.onnx")
            core = dstc.run(path, x, backend="model").cycles  # which are the RTL's, exactly
            compiled = dstc.run(path, x, top="accelerator", backend=arguments.backend).cycles
        picture, widths = "x".join(map(str, network.sides)), network.widths
        print(
            f"| {picture} | {min(widths)} to {max(widths)} | {network.sparsity:.0%} | {core:,} "
            f"| {compiled:,} | {compiled / core:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
