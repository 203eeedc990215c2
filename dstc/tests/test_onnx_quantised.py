"""Quantised models: on an integer core, with their zeros kept."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.helper import make_node

import dstc
from dstc.tests.onnx_models import (
    FAULTS,
    any_bytes,
    assert_within_fp16,
    declared,
    in_onnxruntime,
    model_of,
    run,
    whole,
)

SAMPLES = FAULTS / "quantised"
X = np.load(SAMPLES / "x.npy")
MICROSOFT = {"domain": "com.microsoft"}


def scales(*shape):
    return np.asarray(whole(*shape, low=1, high=9) / np.float32(700))


def on_integer_cores(result):
    return bool(result.layers) and not any(each.config.dtype.floating for each in result.layers)


def compare(nodes, inputs, weights, step=0.0, **options):
    """Require onnxruntime's output, within one `step` or else FP32's rounding."""
    model = model_of(nodes, inputs, weights, 21)
    result, wanted = run(model, inputs, **options), in_onnxruntime(model, inputs)
    assert (result.output.dtype, result.output.shape) == (wanted.dtype, wanted.shape)
    wanted = wanted.astype(np.float64)
    assert np.abs(result.output - wanted).max() <= (step or 1e-5 * np.abs(wanted).max())
    assert len(np.unique(wanted)) > 4
    return result


@pytest.mark.parametrize("form", ["dyn", "qdq", "qop"])
def test_the_samples_keep_their_zeros(form):
    model = onnx.load(SAMPLES / f"mlp_{form}.onnx")
    result = run(model, X)
    assert on_integer_cores(result)
    assert [layer.mnk for layer in result.layers] == [(32, 128, 64), (32, 32, 128)]
    assert result.layers[1].densities[0] < 0.5
    assert (str(result.layers[1].config.dtype), result.layers[1].notes) == ("uint8", ())
    stored = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    step = 1.0001 * stored.get("y_scale", 1e-3)
    assert np.abs(result.output - in_onnxruntime(model, {"x": X})).max() <= step
    assert result.drift.independent and result.drift.max_error <= step


def test_weights_of_four_bits():
    result = dstc.run(SAMPLES / "mlp_q4.onnx", X, backend="model")
    assert len(result.layers) == 2 and result.layers[0].densities[1] < 0.95
    assert_within_fp16(result.output, in_onnxruntime(onnx.load(SAMPLES / "mlp_q4.onnx"), {"x": X}))


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("zeros", [None, np.uint8, np.float32])
def test_packed_weights_with_zero_points_and_a_ragged_block(bits, zeros):
    x, weights = whole(2, 3, 40), {"b": any_bytes(np.uint8, 5, 3, 2 * bits), "s": scales(5, 3)}
    if zeros is np.uint8:
        weights["z"] = any_bytes(np.uint8, 5, -(-3 * bits // 8))
    elif zeros and bits == 4:  # onnxruntime has none for 8 bits
        weights["z"] = whole(5, 3, low=0, high=15)
    names = ["x", "b", "s", "z" * ("z" in weights), "", "bias"]
    node = make_node("MatMulNBits", names, ["y"], K=40, N=5, bits=bits, block_size=16, **MICROSOFT)
    model = model_of([node], {"x": x}, weights | {"bias": whole(5)})
    result = run(model, x)
    assert result.layers
    assert_within_fp16(result.output, in_onnxruntime(model, {"x": x}))


def dequantised(name, stored, zero, scale, **attributes):
    node = make_node("DequantizeLinear", [f"{name}{e}" for e in "qsz"], [name], **attributes)
    return node, {f"{name}q": stored, f"{name}s": scale, f"{name}z": zero}


def between_dequantisers(operator, x, w, axis, kind=np.uint8, **attributes):
    """The nodes, inputs and weights of a QDQ product with a scale for each index of W's `axis`."""
    first, given = dequantised("x", any_bytes(kind, *x), kind(90), np.float32(0.02))
    zeros = any_bytes(kind, w[axis])
    second, weights = dequantised("w", any_bytes(kind, *w), zeros, scales(w[axis]), axis=axis)
    node = make_node(operator, ["x", "w"], ["y"], **attributes)
    return [first, second, node], {"xq": given.pop("xq")}, given | weights


@pytest.mark.parametrize("kind", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("operator", "x", "w", "axis", "attributes", "bias"),
    [
        ("Conv", (2, 4, 5, 5), (6, 2, 3, 3), 0, {"group": 2, "pads": [1, 0, 2, 1]}, 6),
        ("Conv", (2, 4, 5), (6, 4, 3), 0, {}, 6),
        ("ConvTranspose", (1, 4, 3, 3), (4, 3, 3, 3), 1, {"strides": [2, 2]}, 3),
        ("Gemm", (5, 9), (4, 9), 0, {"transB": 1, "beta": 0.5}, 4),
        ("Gemm", (9, 5), (9, 4), 1, {"transA": 1, "alpha": 0.5}, 4),
        ("MatMul", (2, 5, 9), (2, 9, 4), 2, {}, None),
        ("Einsum", (5, 9), (4, 9), 0, {"equation": "ik,jk->ji"}, None),
    ],
)
def test_qdq_with_a_scale_for_each_channel(kind, operator, x, w, axis, attributes, bias):
    nodes, inputs, weights = between_dequantisers(operator, x, w, axis, kind, **attributes)
    if bias:
        nodes[-1].input.append("bias")
        weights["bias"] = whole(bias)
    assert on_integer_cores(compare(nodes, inputs, weights))


def test_qdq_through_a_transpose():
    nodes, inputs, weights = between_dequantisers("MatMul", (5, 9), (4, 9), 0)
    nodes[-1].input[1] = "t"
    nodes.append(make_node("Transpose", ["w"], ["t"]))
    assert on_integer_cores(compare(nodes, inputs, weights))


@pytest.mark.parametrize(("axis", "dtype"), [(0, None), (1, "fp16")])
def test_qdq_runs_on_the_float_core_if_scaled_along_k_or_if_asked(axis, dtype):
    model = between_dequantisers("MatMul", (5, 9), (9, 4), axis)
    [layer] = compare(*model, step=0.02, dtype=dtype).layers
    assert layer.config.dtype.floating


def test_quantised_weights_are_pruned_by_their_real_values():
    first, given = dequantised("x", np.int8([[1]]), np.int8(0), np.float32(1))
    second, weights = dequantised("w", np.int8([[100, 2]]), np.int8([0, 0]), np.float32([1, 64]))
    inputs = {"xq": given.pop("xq")}
    model = model_of(
        [first, second, make_node("MatMul", ["x", "w"], ["y"])], inputs, given | weights
    )
    result = run(model, inputs, prune=0.5)
    assert on_integer_cores(result) and result.output.tolist() == [[0, 128]]


def operator_form(a, b, channels):
    """Unsigned weights, on which no onnxruntime clips."""
    weights = {"as": np.float32(0.02), "az": np.uint8(90), "b": any_bytes(np.uint8, *b)}
    weights |= {"bs": scales(channels), "bz": np.full(channels, 120, np.uint8)}
    weights |= {"ys": np.float32(0.1), "yz": np.uint8(100), "bias": whole(channels)}
    return {"a": any_bytes(np.uint8, *a)}, weights | {"c": 900 * whole(channels, dtype=np.int32)}


@pytest.mark.parametrize(
    ("operator", "names", "a", "b", "attributes"),
    [
        ("QLinearConv", "ys yz c", (2, 4, 5, 5), (6, 2, 3, 3), {"group": 2, "pads": [1] * 4}),
        ("QLinearMatMul", "ys yz", (2, 5, 9), (9, 6), {}),
        ("QGemm", "c ys yz", (5, 9), (6, 9), {"transB": 1, "alpha": 0.5, **MICROSOFT}),
        ("QGemm", "c", (9, 5), (9, 6), {"transA": 1, **MICROSOFT}),
    ],
)
def test_qoperators(operator, names, a, b, attributes):
    node = make_node(operator, f"a as az b bs bz {names}".split(), ["y"], **attributes)
    assert on_integer_cores(compare([node], *operator_form(a, b, 6), step="ys" in names))


def test_fused_dynamic_operators():
    inputs, weights = operator_form((2, 5, 9), (9, 6), 6)
    names = ["a", "b", "as", "bs", "az", "bz", "bias"]
    node = make_node("MatMulIntegerToFloat", names, ["y"], **MICROSOFT)
    assert on_integer_cores(compare([node], inputs, weights))
    node = make_node("DynamicQuantizeMatMul", ["a", "b", "bs", "bz", "bias"], ["y"], **MICROSOFT)
    assert on_integer_cores(compare([node], {"a": X[:5, :9]}, weights))


@pytest.mark.parametrize("dtype", [None, "int8", "uint8"])
@pytest.mark.parametrize("zero", [0, 1, 118, 255])
def test_a_split_layer_has_the_models_own_sizes_and_products(zero, dtype):
    a, b = any_bytes(np.uint8, 9, 40), any_bytes(np.uint8, 40, 5)
    a[:, ::2], b[::3] = zero, 3
    node = make_node("MatMulInteger", ["a", "b", "a0", "b0"], ["y"])
    weights = {"b": b, "a0": np.uint8(zero), "b0": np.uint8(3)}
    result = run(model_of([node], {"a": a}, weights), a, dtype=dtype)
    np.testing.assert_array_equal(result.output, (a.astype(int) - zero) @ (b.astype(int) - 3))
    [layer] = result.layers
    assert (layer.mnk, layer.densities) == ((9, 5, 40), ((a != zero).mean(), (b != 3).mean()))
    assert layer.useful_macs == ((a != zero).astype(int) @ (b != 3)).sum()
    assert layer.cycles == sum(layer.breakdown.values())
    clipped = {"b": np.minimum(b, 130), "a0": weights["a0"], "b0": weights["b0"]}
    assert layer.cycles > run(model_of([node], {"a": a}, clipped), a, dtype=dtype).cycles


@pytest.mark.parametrize("dtype", [None, "fp16"])
@pytest.mark.parametrize("kind", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("operator", "names"),
    [
        ("MatMulInteger", "a b"),
        ("MatMulInteger", "a made az bz"),
        ("ConvInteger", "a b az"),
        ("QLinearMatMul", "a one az b one bz ys az"),
        ("QLinearConv", "a one az b one bz ys az"),
        ("QGemm", "a one az b one bz"),
        ("MatMulIntegerToFloat", "a b one one"),
    ],
)
def test_neither_the_baseline_nor_the_host_clips_pairs_of_products(operator, names, kind, dtype):
    """The node stands twice, so that its weights are shared."""
    shape, top = (64, 64, 1, 1)[: 4 if "Conv" in operator else 2], int(np.iinfo(kind).max)
    weights = {"b": np.full(shape, 127, np.int8), "az": kind(0), "bz": np.int8(0)}
    weights |= {"one": np.float32(1), "ys": np.float32(64 * 127), "a": np.full(shape, top, kind)}
    domain = {} if onnx.defs.has(operator) else MICROSOFT
    nodes = [make_node("Identity", ["b"], ["made"])]
    nodes += [make_node(operator, names.split(), [name], **domain) for name in "hi"]
    nodes.append(make_node("Concat", ["h", "i"], ["y"], axis=0))
    inputs = {"a": weights.pop("a")}
    result = run(model_of(nodes, inputs, weights, 21), inputs, dtype=dtype)
    assert (result.output == (top if "ys" in names else 64 * 127 * top)).all()
    assert result.drift.independent and result.drift.max_error == 0
    assert result.host_share == (1 if dtype else 0)


def test_no_pairs_are_clipped_in_a_branch():
    x, w = np.ones((4, 64), np.float32), np.full((64, 16), 127, np.int8)
    node = make_node("DynamicQuantizeMatMul", ["x", "w", "one"], ["z"], **MICROSOFT)
    branch = onnx.helper.make_graph([node], "branch", [], [declared("z", x[:, :16])])
    choice = make_node("If", ["yes"], ["y"], then_branch=branch, else_branch=branch)
    model = model_of([choice], {"x": x}, {"w": w, "one": np.float32(1), "yes": np.True_})
    model.opset_import.add(version=1, **MICROSOFT)
    result = run(model, x)
    np.testing.assert_allclose(result.output, 64 * 127, rtol=1e-6)
    assert result.drift.independent and result.drift.max_error == 0


def test_a_model_on_two_kinds_of_core_warns_of_requantising():
    nodes, inputs, weights = between_dequantisers("MatMul", (5, 9), (9, 4), 1)
    nodes[-1].output[0] = "h"
    nodes.append(make_node("MatMul", ["h", "v"], ["y"]))
    model = model_of(nodes, inputs, weights | {"v": whole(4, 2)})
    for dtype in (None, "int8"):
        notes = run(model, inputs, dtype=dtype).notes
        assert any("requantising" in note for note in notes) == (dtype is None)


def test_the_baseline_of_an_integer_model_has_no_fused_operators():
    nodes = [
        make_node("MatMulInteger", ["a", "b"], ["sums"]),
        make_node("Cast", ["sums"], ["f"], to=onnx.TensorProto.FLOAT),
        make_node("Mul", ["f", "third"], ["scaled"]),
        make_node("MatMul", ["scaled", "w"], ["y"]),
    ]
    a = any_bytes(np.uint8, 9, 8)
    weights = {"b": any_bytes(np.uint8, 8, 32), "third": np.float32(1 / 3), "w": scales(32, 8)}
    assert run(model_of(nodes, {"a": a}, weights), a, dtype="uint8").drift.max_error == 0


def test_a_sample_on_the_rtl():
    rtl, model = (
        dstc.run(SAMPLES / "mlp_qop.onnx", X[:4], backend=backend, array="2x2", tile=4)
        for backend in ("rtl", "model")
    )
    assert rtl.verified and rtl.cycles == model.cycles
    np.testing.assert_array_equal(rtl.output, model.output)
