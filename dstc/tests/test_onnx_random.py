"""Random small graphs, over all operator sets and attributes, against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

from dstc.tests.onnx_models import assert_within_fp16, in_onnxruntime, model_of, run, whole

OPSETS = range(7, onnx.defs.onnx_opset_version() + 1)
WINDOWS = "Conv", "ConvTranspose", "MaxPool", "AveragePool", "LpPool"
PRODUCTS = "Conv", "ConvTranspose", "Gemm", "MatMul"


class RandomModel:
    """A chain of nodes. One that onnxruntime refuses, such as too wide a pool, is drawn again."""

    def __init__(self, seed, opset):
        self.random, self.opset = np.random.default_rng([seed, opset]), opset
        self.nodes, self.weights = [], {}
        self.x = self.y = self.values(2, 4, *self.numbers(5, 9, self.pick(1, 2, 2)))
        for operator in self.random.permutation(WINDOWS)[:3]:
            self.add(str(operator), self.window)
        self.add("MatMul", self.matmul)
        self.add("Flatten", lambda _: ([], {}))
        self.add("Gemm", self.gemm)

    def model(self, *more):
        nodes = [*self.nodes, *more]
        last = make_node("Identity", nodes[-1].output, ["y"])
        return model_of([*nodes, last], {"x": self.x}, self.weights, self.opset)

    def add(self, operator, draw):
        known = onnx.defs.get_schema(operator, self.opset).attributes
        for _ in range(50):
            weights, attributes = draw(operator)
            names = [f"w{len(self.weights) + index}" for index in range(len(weights))]
            self.weights |= dict(zip(names, weights, strict=True))
            last = self.nodes[-1].output[0] if self.nodes else "x"
            attributes = {key: value for key, value in attributes.items() if key in known}
            node = make_node(operator, [last, *names], [f"v{len(self.nodes)}"], **attributes)
            y = self.expected(node)
            if y is not None and y.size and np.abs(y).max() < 1e3:
                self.nodes.append(node)
                self.y = y
                return
        pytest.fail(f"onnxruntime takes no {operator} of opset {self.opset}")

    def expected(self, node):
        model = self.model(node)
        # The newest set may be ahead of onnxruntime. Since 22, these operators only gained types.
        model.opset_import[0].version = min(self.opset, 22)
        y = in_onnxruntime(model, {"x": self.x})
        # Where it goes against the shape that onnx infers, it refuses any node that follows.
        inferred = onnx.shape_inference.infer_shapes(model).graph.output[0].type.tensor_type
        return y if np.shape(y) == tuple(side.dim_value for side in inferred.shape.dim) else None

    def window(self, operator):
        channels, axes = self.y.shape[1], self.y.ndim - 2
        kernel, group = self.numbers(1, 3, axes), self.pick(1, 2, channels)
        mode = self.pick("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        attributes = {"auto_pad": mode, "kernel_shape": kernel, "group": group}
        attributes |= {"strides": self.numbers(1, 3, axes), "dilations": self.numbers(1, 2, axes)}
        attributes |= {key: self.pick(0, 1) for key in ("ceil_mode", "count_include_pad")}
        attributes |= {"storage_order": self.pick(0, 1), "p": self.pick(1, 2, 3)}
        attributes["output_padding"] = [self.pick(*range(n)) for n in attributes["strides"]]
        if mode == "NOTSET":
            attributes["pads"] = self.numbers(0, 2, 2 * axes)
        if self.pick(0, 0, 1):
            attributes["output_shape"] = self.numbers(2, 12, axes)
        if operator not in PRODUCTS:
            if mode.startswith("SAME"):  # onnxruntime is wrong there; test_onnx_host.py has it
                attributes["dilations"] = [1] * axes
            return [], attributes
        sides = (2 * group, channels // group) if operator == "Conv" else (channels, 2)
        return [self.values(*sides, *kernel), self.values(2 * group)][: self.pick(1, 2)], attributes

    def matmul(self, _):
        batch = self.pick((), (1,), self.y.shape[:-2], self.y.shape[-3:-2])
        return [self.values(*batch, self.y.shape[-1], 3)], {}

    def gemm(self, _):
        flips = {"transA": self.pick(0, 1), "transB": self.pick(0, 1)}
        m, k = self.y.shape[:: -1 if flips["transA"] else 1]
        b = self.values(3, k) if flips["transB"] else self.values(k, 3)
        c = self.values(*self.pick((), (1,), (3,), (m, 1), (m, 3)))
        factors = {"alpha": self.pick(1.0, -0.3), "beta": self.pick(1.0, 0.0, 1.7)}
        return [b, c][: self.pick(1, 2)], flips | factors

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def numbers(self, low, high, count):
        return self.random.integers(low, high, count, endpoint=True).tolist()

    def values(self, *shape):
        """None is small enough to round to zero."""
        sizes = self.random.uniform(0.1, 0.6, shape)
        return np.asarray(sizes * self.random.choice([-1, 0, 1, 1], shape), np.float32)


@pytest.mark.filterwarnings("ignore::dstc_model.errors.DstcWarning")
@pytest.mark.parametrize("opset", OPSETS)
@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_agree_with_onnxruntime(seed, opset):
    made = RandomModel(seed, opset)
    result = run(made.model(), made.x)
    assert_within_fp16(result.output, made.y)
    assert not any(node.operator in PRODUCTS for node in result.host_nodes)
    assert result.drift.independent or opset == OPSETS[-1]
    assert result.drift.max_error == pytest.approx(np.abs(result.output - made.y).max(), abs=1e-5)


@pytest.mark.parametrize("weights", ["a", "b"])
@pytest.mark.parametrize(
    ("equation", "a", "b", "macs"),
    [
        ("ij,jk", (2, 3), (3, 4), 24),
        ("kj,ji", (2, 3), (3, 4), 24),
        ("i,i", (5,), (5,), 5),
        ("bqhd, bkhd -> bhqk", (2, 3, 2, 4), (2, 5, 2, 4), 240),
        ("bhwc,hkc->bhwk", (2, 3, 4, 5), (3, 2, 5), 240),
        ("abcd,dce->eab", (2, 3, 4, 5), (5, 4, 2), 240),
        ("...ij,...jk->...ik", (2, 1, 3, 4), (1, 3, 4, 2), 144),
        ("i...j,j...", (2, 3, 4), (4, 3), 24),
        ("i,j->ij", (2,), (3,), 0),
        ("ii,ij->j", (3, 3), (3, 2), 0),
        ("ij,jk->k", (2, 3), (3, 4), 0),
    ],
)
def test_an_einsum_that_is_a_product_runs_on_the_core(equation, a, b, macs, weights):
    operands = {"a": whole(*a), "b": whole(*b)}
    expected = np.einsum(equation, *operands.values())
    stored = {weights: operands.pop(weights)}
    node = make_node("Einsum", ["a", "b"], ["y"], equation=equation)
    result = run(model_of([node], operands, stored), operands)
    np.testing.assert_array_equal(result.output, expected, strict=True)
    assert result.dense_cycles * result.config.multipliers == macs


def test_a_transposed_convolution_counts_no_zeros_that_it_does_not_have():
    x, w = np.ones((1, 4, 5, 5), np.float32), np.ones((4, 3, 2, 2), np.float32)
    node = make_node("ConvTranspose", ["x", "w"], ["y"], strides=[2, 2])
    result = run(model_of([node], {"x": x}, {"w": w}), x)
    assert result.useful_macs == result.dense_cycles * result.config.multipliers == 25 * w.size
