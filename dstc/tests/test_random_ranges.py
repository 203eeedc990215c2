"""Seeded networks whose inputs, filters and variances range from 1e-6 to 1e6, against onnxruntime.

`python -m dstc.tests.test_random_ranges 2000` runs that many, and counts the outcomes.
"""

import os
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import pytest

import dstc
from dstc.tests.onnx_models import in_onnxruntime, model_of
from dstc.tests.random_models import Builder

# The most by which rounding changes a value, as a share of it. Integers go by their steps.
ROUNDING = {"fp16": 2**-11, "bf16": 2**-8, "fp8e4m3": 2**-4, "fp8e5m2": 2**-3}
DRAWS = 500
"""Of rounding noise. A clip can turn one rare rounding into a large error."""
DTYPES = [*ROUNDING, "int8", "uint8"]
BLOCKS = "plain", "plain", "depthwise", "residual", "pool", "joined", "normalised"


class WideBuilder(Builder):
    def magnitudes(self, count):
        """Half of the time, all are alike."""
        drawn = 10 ** self.random.uniform(-6, 6, self.random.choice([1, count]))
        return np.broadcast_to(drawn, count)

    def normal(self, *shape, density=1):
        values = (super().normal(*shape, density=density).T * self.magnitudes(shape[0])).T
        return values * (len(shape) > 1 or self.random.random() < 0.3)  # a bias can hide all else

    def normalised(self, x):
        channels = self.shapes[x][0]
        gain = self.random.uniform(0.5, 1.5, channels)
        shift, mean = self.normal(channels), self.normal(channels)
        statistics = map(self.constant, (gain, shift, mean, self.magnitudes(channels)))
        return self.node("BatchNormalization", [x, *statistics], epsilon=1e-12)

    def input(self):
        values = self.random.normal(size=(self.images, *self.shapes["x"]))
        return (values * self.magnitudes(values.shape[1])[:, None, None]).astype(np.float32)


def wide_model(seed):
    """With the input that calibrates it, and another."""
    random = np.random.default_rng(seed)
    builder, x = WideBuilder(random, random.integers([1, 1, 3, 3], [3, 5, 7, 7]).tolist()), "x"
    for block in random.permutation(["plain", *random.choice(BLOCKS, random.integers(1, 3))]):
        x = getattr(builder, block)(x)
    if random.random() < 0.4:
        builder.classifier(x)
    builder.nodes[-1].output[0] = "y"
    sample = builder.input()
    other = builder.input() if random.random() < 0.5 else np.flip(sample, (2, 3)).copy()
    return model_of(builder.nodes, {"x": sample}, builder.weights), sample, other


def with_rounding_noise(model, dtype, seed):
    """Each map and each filter is disturbed as a type of this precision and endless range would."""
    noisy, nodes = onnx.ModelProto(), []
    noisy.CopyFrom(model)

    def node(operator, *inputs, **attributes):
        nodes.append(onnx.helper.make_node(operator, inputs, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def share(x, factor):
        return node("Mul", x, node("Constant", value_float=factor))

    def disturbed(x, axes, is_weight):
        size = node("Abs", x)
        if dtype in ROUNDING:
            most = share(size, ROUNDING[dtype])
        elif is_weight:
            most = share(node("ReduceMax", size, axes=axes), 1 / 254)
        else:  # half a step, but a channel of under eight steps has left the range
            channel, whole = node("ReduceMax", size, axes=axes), node("ReduceMax", size)
            most = node("Min", share(channel, 1 / 16), share(whole, 1 / 254))
        noise = node("RandomUniformLike", x, low=-1.0, seed=float(1000 * seed + len(nodes)))
        return node("Add", x, node("Mul", most, noise))

    for each in noisy.graph.node:
        if each.op_type in ("Conv", "Gemm"):
            axes = [1, 2, 3] if each.op_type == "Conv" else [1]
            each.input[1] = disturbed(each.input[1], axes, is_weight=True)
        if each.op_type not in ("Gemm", "Relu", "Clip"):
            for place in range(2 if each.op_type in ("Add", "Concat") else 1):
                each.input[place] = disturbed(each.input[place], [2, 3], is_weight=False)
        nodes.append(onnx.NodeProto.FromString(each.SerializeToString()))
    del noisy.graph.node[:]
    noisy.graph.node.extend(nodes)
    return noisy


def distance(got, wanted):
    return np.linalg.norm(got.astype(float) - wanted)


def outcome(folder, model, dtype, x, allowance):
    """A right output is as near as some draw of rounding noise, plus the `allowance`."""
    try:
        y = dstc.run(folder, x, backend="golden").output
    except dstc.InputError:
        return "refused"
    wanted = in_onnxruntime(model, {"x": x}).astype(float)
    beyond = distance(y, wanted) - (allowance + ROUNDING.get(dtype, 2**-7)) * np.linalg.norm(wanted)
    noisy = (in_onnxruntime(with_rounding_noise(model, dtype, n), {"x": x}) for n in range(DRAWS))
    return "right" if beyond <= 0 or any(beyond <= distance(y, wanted) for y in noisy) else "WRONG"


def outcomes(seed, folder):
    """The operand type, and what becomes of the input that calibrates and of another."""
    (model, sample, other), dtype = wide_model(seed), DTYPES[seed % len(DTYPES)]
    onnx.save(model, folder / "model.onnx")
    try:
        dstc.compile(folder / "model.onnx", folder / "out", sample, dtype=dtype)
    except dstc.InputError:
        return dtype, "refused", "refused"
    allowance = 0 if dtype in ("fp16", "bf16") else 0.05
    own = outcome(folder / "out", model, dtype, sample, allowance)
    return dtype, own, outcome(folder / "out", model, dtype, other, 0.05)


ONCE_WRONG = 414, 430, 470, 742, 756, 1131, 1350
SEEDS = sorted({*range(600 if os.environ.get("DSTC_FULL") == "1" else 24), *ONCE_WRONG})


@pytest.mark.parametrize("seed", SEEDS)
def test_a_network_of_any_magnitudes_is_right_or_refused(seed, tmp_path):
    dtype, own, other = outcomes(seed, tmp_path)
    assert own == "right" or (own == "refused" and dtype not in ("fp16", "bf16"))
    assert other in ("right", "refused")


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        with TemporaryDirectory() as folder:
            dtype, own, other = found = outcomes(seed, Path(folder))
        counts.update([(dtype, "calibration input", own), (dtype, "another input", other)])
        if "WRONG" in found or (own != "right" and dtype in ("fp16", "bf16")):
            print("seed", seed, *found, flush=True)
    for key, count in sorted(counts.items()):
        print(*key, count, sep="\t")
