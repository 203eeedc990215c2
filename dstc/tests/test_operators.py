"""Ordinary operators do not split a compiled program, and give onnxruntime's values."""

import os
from math import erf

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat, QuantType

import dstc
from dstc.tests.onnx_models import in_onnxruntime
from dstc.tests.random_chains import Chain, Network, WildChain
from dstc.tests.random_models import quantise

FULL = os.environ.get("DSTC_FULL") == "1"
SMALL = {"array": "2x2", "tile": 8, "scratchpad": 8}
"""So that a few channels and pixels span several tiles."""
QUANTISERS = {
    "qdq": {"per_channel": True},
    "qoperator": {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8},
    "qdq of products": {"op_types_to_quantize": ["Conv", "ConvTranspose", "MatMul"]},
}
MOST_ERROR = {"fp16": 0.005, "fp8e4m3": 0.15, "uint8": 0.06, "int8": 0.06}
"""Relative, in L2. A value that is read from the wrong place gives about 1."""


def compare(net, form, folder, calibrate=False):
    """What `dstc.compile` says, the run, and onnxruntime's first output."""
    model, path = net.model(), folder / "model.onnx"
    if form in QUANTISERS:
        quantise(model, path, net.x, **QUANTISERS[form])
        model, form = onnx.load(path), None
    onnx.save(model, path)
    facts = dstc.compile(path, folder / "out", net.x if calibrate else None, dtype=form, **SMALL)
    run = dstc.run(folder / "out", net.x, backend="golden")
    return facts, run, in_onnxruntime(model, {"x": net.x})


def assert_near(got, wanted, form):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    assert np.linalg.norm(got - wanted) <= MOST_ERROR.get(form, 0.06) * np.linalg.norm(wanted)


def network(*shape, seed=0):
    return Network(np.random.default_rng(seed), shape)


def conv(net, x, filters=10, side=2, **attributes):
    _, channels, *sides = net.shape(x)
    kernel = [side] * len(sides)
    w = net.normal(filters, channels, *kernel, depth=channels * np.prod(kernel))
    return net.node("Conv", x, w, net.normal(filters) / 4, **attributes)


def dense(net, x):
    depth = net.shape(x)[-1]
    return net.node("MatMul", x, net.normal(depth, 9, depth=depth))


def nhwc(net, x):
    return net.node("Transpose", x, perm=[0, 2, 3, 1])


def nchw(net, x):
    return net.node("Transpose", x, perm=[0, 3, 1, 2])


def pad(net, x, *pads, value=0):
    return net.node("Pad", x, np.int64(pads), np.float32(value))


def pool(net, x, kind, **attributes):
    return net.node(f"{kind}Pool", x, kernel_shape=[3, 2], strides=[2, 2], **attributes)


def resize(net, x, *scales, **attributes):
    return net.node("Resize", x, "", np.float32(scales), **attributes)


def cut(net, x, start, end, axis, step=1):
    return net.node("Slice", x, *np.int64([start, end, axis, step])[:, None])


def transposed(net, x, *kernel, **attributes):
    bias = [] if "group" in attributes else [net.normal(3)]  # onnxruntime cannot quantise that
    return net.node("ConvTranspose", x, net.normal(10, 3, *kernel, depth=10), *bias, **attributes)


def shuffled(net, x):
    first, second = net.node("Split", x, np.int64([3, 7]), axis=1, count=2)
    return net.node("Concat", conv(net, second, side=1), first, axis=1)


def as_rows(net, x):
    """Each map is one row, with a layer of one dimension on it."""
    row = net.node("Squeeze", net.node("ReduceMax", x, np.int64([2])), np.int64([2]))
    upsampled = transposed(net, pad(net, row, 0, 0, 1, 0, 0, 2), 3, strides=[2])
    return net.node("Unsqueeze", conv(net, upsampled), np.int64([3]))


def flattened(net, x):
    rows = dense(net, net.node("Flatten", nhwc(net, x)))
    return net.node("Reshape", rows, np.int64([0, -1, 1, 1]))


UNEVEN = 0, 0, 2, 0, 0, 0, 1, 1
ORDINARY = {
    "pad before conv": lambda net, x: conv(net, pad(net, x, *UNEVEN), pads=[0, 1, 1, 0]),
    "pad before max pool": lambda net, x: pool(net, pad(net, x, *UNEVEN), "Max"),
    "pad before average": lambda net, x: pool(net, pad(net, x, *UNEVEN), "Average", pads=[1] * 4),
    "pad of channels": lambda net, x: pad(net, x, 0, 3, 0, 0, 0, 1, 0, 0),
    "pad in nhwc": lambda net, x: nchw(net, pad(net, nhwc(net, x), 0, 2, 0, 0, 0, 1, 1, 0)),
    "dense in nhwc": lambda net, x: nchw(net, dense(net, nhwc(net, x))),
    "height for width": lambda net, x: conv(net, net.node("Transpose", x, perm=[0, 1, 3, 2])),
    "flatten in nhwc": flattened,
    "unit axes": as_rows,
    "split": shuffled,
    "slice": lambda net, x: cut(net, cut(net, x, 1, -1, axis=1), -5, 99, axis=-3),
    "slice in nhwc": lambda net, x: nchw(net, cut(net, nhwc(net, x), 6, 9, axis=3)),
    "resize": lambda net, x: resize(net, x, 1, 1, 3, 2),
    "resize in nhwc": lambda net, x: nchw(net, resize(net, nhwc(net, x), 1, 2, 3, 1)),
    "conv transpose": lambda net, x: transposed(net, x, 4, 3, strides=[2, 3], pads=[1, 0, 2, 1]),
    "conv transpose, same": lambda net, x: transposed(
        net, x, 3, 3, strides=[2, 2], auto_pad="SAME_UPPER", group=2
    ),
    "conv transpose, shaped": lambda net, x: transposed(
        net, x, 3, 3, strides=[2, 2], output_shape=[10, 8]
    ),
    "overhanging pool": lambda net, x: net.node(
        "MaxPool", x, kernel_shape=[6, 5], strides=[2, 2], ceil_mode=1
    ),
    "average": lambda net, x: pool(net, x, "Average", pads=[1, 0, 1, 1], ceil_mode=1),
    "residual": lambda net, x: net.node("Add", x, conv(net, x, side=1)),
    "leaky relu": lambda net, x: net.node("LeakyRelu", x, alpha=0.2),
    "prelu": lambda net, x: net.node("PRelu", x, net.normal(10, 1, 1) / 2),
}
TABLES = {
    "sigmoid": (lambda net, x: net.node("Sigmoid", x), lambda x: 1 / (1 + np.exp(-x))),
    "tanh": (lambda net, x: net.node("Tanh", x), np.tanh),
    "silu": (
        lambda net, x: net.node("Mul", x, net.node("Sigmoid", x)),
        lambda x: x / (1 + np.exp(-x)),
    ),
    "hard swish": (
        lambda net, x: net.node("HardSwish", x),
        lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    ),
    "gelu": (
        lambda net, x: net.node("Gelu", x),
        lambda x: x * (1 + np.vectorize(erf)(x / 2**0.5)) / 2,
    ),
    "gelu by erf": (
        lambda net, x: net.node(
            "Mul",
            net.node("Mul", x, np.float32(0.5)),
            net.node("Add", net.node("Erf", net.node("Div", x, np.float32(2**0.5))), np.float32(1)),
        ),
        lambda x: x * (1 + np.vectorize(erf)(x / 2**0.5)) / 2,
    ),
}
"""The nodes of each activation, and its formula."""


def between_layers(nodes):
    net = network(2, 3, 6, 5)
    conv(net, nodes(net, conv(net, "x")), side=1)
    return net


def assert_whole_and_right(nodes, form, folder):
    facts, run, wanted = compare(between_layers(nodes), form, folder, form in ("uint8", "int8"))
    assert len(facts["parts"]) == 1 and not facts["host_nodes"], facts["notes"]
    assert_near(run.output, wanted, form)


@pytest.mark.parametrize("form", [*MOST_ERROR, *QUANTISERS] if FULL else ["fp16", "uint8", "qdq"])
@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_operator_is_compiled(name, form, tmp_path):
    assert_whole_and_right(ORDINARY[name], form, tmp_path)


@pytest.mark.parametrize("name", ["pad before max pool", "average", "residual", "leaky relu"])
def test_what_a_model_leaves_unquantised_needs_no_sample(name, tmp_path):
    assert_whole_and_right(ORDINARY[name], "qdq of products", tmp_path)


@pytest.mark.parametrize("form", ["fp8e4m3", "int8", "qdq", "qoperator"])
@pytest.mark.parametrize("name", TABLES)
def test_in_eight_bits_an_activation_is_a_table(name, form, tmp_path):
    assert_whole_and_right(TABLES[name][0], form, tmp_path)


def on_grid(net, x, scale, zero):
    coding = np.float32(scale), zero
    return net.node("DequantizeLinear", net.node("QuantizeLinear", x, *coding), *coding)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("name", TABLES)
def test_a_table_has_the_formulas_integer_for_every_input(name, dtype, tmp_path):
    (nodes, formula), net = TABLES[name], network(1, 1, 16, 16)
    net.x[:] = (np.arange(256).reshape(16, 16) - 100) / 32
    one = net.node("DequantizeLinear", np.int8([[[[1]]]]), np.float32(1))
    x = net.node("Conv", on_grid(net, "x", 1 / 32, np.uint8(100)), one)
    on_grid(net, nodes(net, on_grid(net, x, 1 / 32, np.int8(-28))), 0.021, np.int8(-90))
    facts, run, _ = compare(net, dtype, tmp_path)
    steps = np.clip(formula(net.x.astype(float)) / 0.021, -38, 217)
    assert not facts["host_nodes"] and np.abs(run.output / 0.021 - steps).max() < 0.501


@pytest.mark.parametrize("seed", range(200 if FULL else 16))
def test_an_average_is_within_a_step_of_the_models_integers(seed, tmp_path):
    """At the edges, with `ceil_mode`, and where the kernel overhangs the whole map."""
    net = network(1, 3, 5, 6, seed=seed)
    kernel, strides = net.numbers(2, 5), net.numbers(1, 3)
    settings = {"count_include_pad": seed % 2, "ceil_mode": seed // 2 % 2}
    settings |= {"pads": [net.number(0, side // 2) for side in kernel * 2]}
    if seed % 16 in (10, 11, 14, 15):
        kernel, strides, settings["pads"] = [6, 8], [2, 3], [0] * 4
    settings |= {"kernel_shape": kernel, "strides": strides}
    net.x += 1.5  # so that a wrong divisor shows
    before, after = (np.float32(0.03), np.uint8(70)), (np.float32(0.012), np.uint8(20))
    if seed // 4 % 2:
        on_grid(net, net.node("AveragePool", on_grid(net, "x", *before), **settings), *after)
    else:
        x, settings["domain"] = net.node("QuantizeLinear", "x", *before), "com.microsoft"
        pooled = net.node("QLinearAveragePool", x, *before, *after, **settings)
        net.node("DequantizeLinear", pooled, *after)
    facts, run, wanted = compare(net, None, tmp_path)
    assert not facts["host_nodes"] and np.abs(run.output - wanted).max() < 1.001 * after[0]


LEFT_TO_THE_HOST = {
    "but for a table in 8-bit types": TABLES["tanh"][0],
    "does not repeat each pixel evenly": lambda net, x: resize(net, x, 1, 1, 1.5, 2),
    "does not repeat each pixel": lambda net, x: resize(net, x, 1, 1, 2, 2, mode="linear"),
    "does not take one run of channels": lambda net, x: cut(net, x, 0, 9, axis=1, step=2),
    "does not pad with one number": lambda net, x: net.node(
        "Pad", x, np.int64(UNEVEN), mode="reflect"
    ),
    "that the accelerator can read in place": lambda net, x: cut(net, x, 1, 3, axis=2),
    "no convolution or pooling reads its padding": lambda net, x: pad(net, x, *UNEVEN, value=1),
    "it starts a new part": lambda net, x: net.node("Transpose", x, perm=[0, 2, 1, 3]),
}


@pytest.mark.parametrize("reason", LEFT_TO_THE_HOST)
def test_any_other_form_splits_the_program_and_says_why(reason, tmp_path):
    facts, run, wanted = compare(between_layers(LEFT_TO_THE_HOST[reason]), "fp16", tmp_path)
    assert len(facts["parts"]) == 2 and reason in " ".join(facts["notes"])
    assert_near(run.output, wanted, "fp16")


@pytest.mark.parametrize("strides", [[1, 1], [2, 3]])
def test_the_dense_baseline_multiplies_no_zeros_that_upsampling_inserts(strides, tmp_path):
    net = network(1, 10, 2, 3)
    transposed(net, resize(net, pad(net, "x", *UNEVEN), 1, 1, 2, 1), 4, 4, strides=strides)
    _, run, _ = compare(net, "fp16", tmp_path)
    pixels, weights, multipliers = 10 * 4, 10 * 3 * 4 * 4, 2 * 2
    assert run.dense_cycles == pixels * weights / multipliers


@pytest.mark.parametrize(
    "moved", [lambda net, x: x, nchw, lambda net, x: cut(net, x, 1, 3, axis=1)]
)
def test_an_inputs_mean_is_taken_off_before_it_is_rounded(moved, tmp_path):
    net = network(1, 3, 4, 3)
    net.x += 5000  # where FP16's steps are 4
    x = moved(net, "x")
    mean = 5000 + net.normal(net.shape(x)[1], 1, 1)
    conv(net, net.node("Div", net.node("Sub", x, mean), np.float32(0.3)))
    _, run, wanted = compare(net, "fp16", tmp_path, calibrate=True)
    assert_near(run.output, wanted, "fp16")


def test_an_input_in_nhwc_stays_a_map_through_a_dense_layer(tmp_path):
    net = network(1, 4, 5, 3)
    conv(net, nchw(net, dense(net, "x")))
    facts, run, wanted = compare(net, "fp16", tmp_path)
    assert len(facts["parts"]) == 1 and not facts["host_nodes"]
    assert_near(run.output, wanted, "fp16")


def test_what_the_host_quantises_before_the_program_keeps_its_scale(tmp_path):
    net = network(1, 4, 3, 5)
    conv(net, net.node("Add", "x", net.normal(5)))  # for each column, so it is the host's
    facts, run, wanted = compare(net, "qdq", tmp_path)
    assert "Conv" not in [node["operator"] for node in facts["host_nodes"]]
    assert_near(run.output, wanted, "qdq")


def test_a_quantised_map_that_the_host_pads_keeps_its_scale(tmp_path):
    net = between_layers(lambda net, x: pad(net, x, *UNEVEN, value=0.7))
    facts, run, wanted = compare(net, "qdq", tmp_path)
    assert "Conv" not in [node["operator"] for node in facts["host_nodes"]]
    assert_near(run.output, wanted, "qdq")


CHAIN_FORMS = "fp16", "fp16", "uint8", "qdq", "fp16", "int8", "qoperator", "qdq of products"


@pytest.mark.parametrize("seed", range(150 if FULL else 24))
def test_a_chain_of_ordinary_operators_is_one_part(seed, tmp_path):
    form = CHAIN_FORMS[seed % len(CHAIN_FORMS)]
    facts, run, wanted = compare(Chain(seed, form != "fp16"), form, tmp_path, form != "fp16")
    assert len(facts["parts"]) == 1, facts["notes"]
    assert_near(run.output, wanted, form)


@pytest.mark.parametrize("seed", range(150 if FULL else 24))
def test_a_chain_on_any_axes_is_right_and_counts_each_product_once(seed, tmp_path):
    form, net = ("fp16", "fp16", "uint8")[seed % 3], WildChain(seed, tables=True)
    facts, run, wanted = compare(net, form, tmp_path, calibrate=True)
    for name, got in run.outputs.items():
        assert_near(got, net.values.get(name, wanted), form)
    by_layer = dstc.run(tmp_path / "model.onnx", net.x, backend="golden", array="2x2", tile=8)
    on_host = sum(node["macs"] for node in facts["host_nodes"])
    assert 4 * run.dense_cycles + on_host == 4 * by_layer.dense_cycles
