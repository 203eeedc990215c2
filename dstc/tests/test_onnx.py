import importlib
import json

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as onnx_cases
from onnx.helper import make_node
from onnx.reference import ReferenceEvaluator

from dstc.frontends.onnx.products import FORMS
from dstc.tests.onnx_models import any_bytes, model_of, run, whole
from dstc_model.errors import InputError

OPERATORS = {name for name in FORMS if "." not in name}
for operator in sorted(map(str.lower, OPERATORS)):
    importlib.import_module(f"{onnx_cases.__name__}.{operator}")
CASES = {case.name: case for case in onnx_cases._NodeTestCases if len(case.model.graph.input) > 1}


def check(nodes, inputs, weights, **options):
    """Run a model, and require the exact output of onnx's evaluator."""
    model = model_of(nodes, inputs, weights)
    result = run(model, inputs, **options)
    [expected] = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_array_equal(result.output, expected, strict=True)
    return result


def test_onnx_has_cases_for_every_standard_operator():
    assert {case.model.graph.node[0].op_type for case in CASES.values()} >= OPERATORS


@pytest.mark.parametrize("name", CASES)
def test_onnx_own_cases(name):
    [(inputs, [expected])] = CASES[name].data_sets
    result = run(CASES[name].model, inputs)
    assert (result.output.shape, result.output.dtype) == (expected.shape, expected.dtype)
    rounding = 0 if expected.dtype.kind == "i" else 2e-3 * np.abs(expected).max(initial=1)
    np.testing.assert_allclose(result.output, expected, rtol=0, atol=rounding)
    left = [node.reason for node in result.host_nodes if node.operator in OPERATORS]
    assert (bool(result.layers), left) == (
        (True, []) if inputs[0].size else (False, ["an operand is empty"])
    )


@st.composite
def convolutions(draw):
    axes, groups = draw(st.integers(1, 2)), draw(st.integers(1, 2))

    def numbers(low, high, count=axes):
        return draw(st.lists(st.integers(low, high), min_size=count, max_size=count))

    mode = draw(st.sampled_from(["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]))
    attributes = {"strides": numbers(1, 3), "dilations": numbers(1, 2), "group": groups}
    attributes |= {"pads": numbers(0, 2, 2 * axes)} if mode == "NOTSET" else {"auto_pad": mode}
    return (2, 2 * groups, *numbers(5, 8)), (4, 2, *numbers(1, 3)), attributes


@given(convolutions())
def test_convolutions(convolution):
    x, w, attributes = convolution
    node = make_node("Conv", ["x", "w", "bias"], ["y"], **attributes)
    assert check([node], {"x": whole(*x)}, {"w": whole(*w), "bias": whole(4)}).layers


@given(convolutions(), *[st.sampled_from([np.uint8, np.int8])] * 2, st.integers(0, 127))
def test_integer_convolutions_are_exact(convolution, x_type, w_type, zero):
    x, w, attributes = convolution
    node = make_node("ConvInteger", ["x", "w", "x0", "w0"], ["y"], **attributes)
    w_zero = any_bytes(w_type, 4) if len(w) == 4 else np.array(3, w_type)
    weights = {"w": any_bytes(w_type, *w), "x0": np.array(zero, x_type), "w0": w_zero}
    assert check([node], {"x": any_bytes(x_type, *x)}, weights).layers


@pytest.mark.parametrize("a_type", [np.uint8, np.int8])
@pytest.mark.parametrize("b_type", [np.uint8, np.int8])
def test_zero_points_by_row_and_by_column(a_type, b_type):
    a, b = any_bytes(a_type, 5, 40), any_bytes(b_type, 40, 3)
    weights = {"b": b, "a0": any_bytes(a_type, 5), "b0": any_bytes(b_type, 3)}
    node = make_node("MatMulInteger", ["a", *weights], ["y"])
    result = run(model_of([node], {"a": a}, weights), a)
    expected = (a.astype(int) - weights["a0"][:, None]) @ (b.astype(int) - weights["b0"])
    np.testing.assert_array_equal(result.output, expected)
    assert any("excess" in note for note in result.notes)


def test_a_value_at_its_zero_point_is_skipped():
    node = make_node("MatMulInteger", ["a", "b", "a0"], ["y"])
    weights = {"b": np.int8([[1], [1], [1]]), "a0": np.array(200, np.uint8)}
    assert check([node], {"a": np.uint8([[200, 255, 200]])}, weights).useful_macs == 1


@pytest.mark.parametrize("weights", ["a", "b"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((4,), (4,)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((3, 4), (1, 1, 4, 5)),
        ((2, 1, 3, 4), (3, 4, 5)),
    ],
)
def test_batched_and_broadcast_products(a, b, weights):
    operands = {"a": whole(*a), "b": whole(*b)}
    stored = {weights: operands.pop(weights)}
    assert check([make_node("MatMul", ["a", "b"], ["y"])], operands, stored).layers


@pytest.mark.parametrize("alpha", [1.0, 0.5])
def test_gemm_with_its_weights_on_the_left(alpha):
    node = make_node("Gemm", ["w", "x", "c"], ["y"], transA=1, alpha=alpha, beta=2.0)
    assert check([node], {"x": whole(4, 5)}, {"w": whole(4, 3), "c": whole(3, 1)}).layers


def small_network():
    nodes = [
        make_node("Conv", ["x", "w"], ["c"], "conv", pads=[1] * 4),
        make_node("Relu", ["c"], ["r"], "relu"),
        make_node("Flatten", ["r"], ["f"], "flatten"),
        make_node("Transpose", ["v"], ["t"], "transpose"),
        make_node("MatMul", ["f", "t"], ["y"], "fc"),
    ]
    return nodes, {"x": whole(1, 2, 6, 6)}, {"w": whole(4, 2, 3, 3), "v": whole(10, 144)}


def test_a_network_on_the_rtl_takes_the_models_cycles():
    rtl, model = (check(*small_network(), backend=backend) for backend in ("rtl", "model"))
    assert (rtl.backend, rtl.verified) == ("rtl", True)
    assert [layer.name for layer in rtl.layers] == ["conv", "fc"]
    assert rtl.cycles == sum(layer.cycles for layer in model.layers)
    assert [node.name for node in rtl.host_nodes] == ["relu", "flatten", "transpose"]


def test_a_layer_sees_what_the_core_made():
    nodes = [make_node("MatMul", ["x", "w"], ["h"]), make_node("MatMul", ["h", "v"], ["y"])]
    x, weights = np.float32([[1, 1]]), {"w": np.float32([[3], [1]]), "v": np.float32([[2]])}
    result = run(model_of(nodes, {"x": x}, weights), x, prune="1:2")
    assert result.output.tolist() == [[6]]
    assert (result.drift.max_error, result.drift.relative_error) == (2, 0.25)


def test_only_weights_are_pruned():
    nodes = [make_node("MatMul", ["w", "x"], ["h"]), make_node("MatMul", ["h", "x"], ["y"])]
    x, w = np.float32([[1, 2], [3, 4]]), np.float32([[1, 5], [7, 2]])
    result = run(model_of(nodes, {"x": x}, {"w": w}), x, prune="1:2")
    np.testing.assert_array_equal(result.output, [[0, 5], [7, 0]] @ x @ x)
    assert any("not pruned" in note for note in result.notes)


def test_what_stays_on_the_host_says_why():
    volume = make_node("Conv", ["x", "w"], ["y"], "volume")
    result = check([volume], {"x": whole(1, 1, 3, 3, 3)}, {"w": whole(1, 1, 2, 2, 2)})
    assert "3 dimensions" in result.host_nodes[0].reason
    assert any("volume" in note for note in result.notes)
    report = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert (report["cycles"], report["speedup"], report["verified"]) == (0, None, False)
    assert not check(*small_network(), dtype="int8").layers


def test_a_branch_may_use_outer_values():
    inner = [make_node("MatMul", ["r", "w"], ["z"])]
    branch = helper.make_graph(inner, "branch", [], [onnx.ValueInfoProto(name="z")])
    nodes = [
        make_node("Relu", ["x"], ["r"]),
        make_node("If", ["go"], ["y"], "choice", then_branch=branch, else_branch=branch),
    ]
    result = check(nodes, {"x": whole(2, 3)}, {"w": whole(3, 2), "go": np.array(True)})
    assert any("choice" in note for note in result.notes)


def test_quantised_weights_of_an_older_operator_set_are_still_weights():
    nodes = [
        make_node("DequantizeLinear", ["q", "scale"], ["w"]),
        make_node("MatMul", ["x", "w"], ["y"]),
    ]
    weights = {"q": np.int8([[2], [8]]), "scale": np.array(0.5, np.float32)}
    model = model_of(nodes, {"x": whole(1, 2)}, weights)
    assert run(model, [[1, 1]], prune=0.5).output.tolist() == [[4]]


def test_sparse_initializers():
    model = model_of([make_node("MatMul", ["x", "w"], ["y"])], {"x": whole(1, 2)}, {})
    values, places = numpy_helper.from_array(np.float32([3]), "w"), np.int64([2])
    stored = helper.make_sparse_tensor(values, numpy_helper.from_array(places), [2, 2])
    model.graph.sparse_initializer.append(stored)
    assert run(model, [[1, 2]]).output.tolist() == [[6, 0]]


@pytest.mark.parametrize(
    ("dtype", "rounded"), [("bf16", 1.296875), ("fp8e4m3", 1.25), ("fp8e5m2", 1.25)]
)
@pytest.mark.parametrize("size", [2.0**-30, 1, 2.0**30])
def test_a_float_model_on_another_core_loses_precision_and_no_range(dtype, rounded, size):
    x, weights = np.float32([[1.3, 0]]) * size, {"w": np.float32([[2], [3]]), "c": np.float32(size)}
    model = model_of([make_node("Gemm", ["x", "w", "c"], ["y"])], {"x": x}, weights)
    result = run(model, x, dtype=dtype)
    assert result.output.tolist() == [[(2 * rounded + 1) * size]]
    assert (str(result.config.dtype), result.useful_macs) == (dtype, 1)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        (None, r"takes 1 input.*x \(1x2x6x6\)"),
        ({"image": whole(1, 2, 6, 6)}, "takes 1 input"),
        (whole(2, 6, 6), "is 2x6x6; give it as 1x2x6x6"),
        (np.full((1, 2, 6, 6), 1e300), "do not fit"),
    ],
)
def test_a_bad_input_is_refused(inputs, cause):
    with pytest.raises(InputError, match=cause):
        run(model_of(*small_network()), inputs)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (make_node("Novel", ["x"], ["y"]), "Novel node"),
        (make_node("MatMul", ["x", "x"], ["y"]), "MatMul node"),
        (make_node("MatMul", ["x"], ["y"]), "MatMul node"),
        (make_node("Relu", ["lost"], ["y"]), "reads 'lost'"),
        (make_node("Relu", ["y"], ["y"]), "cycle"),
        (make_node("Relu", ["x"], ["z"]), "no node makes 'y'"),
    ],
)
def test_a_bad_model_is_refused(node, cause):
    with pytest.raises(InputError, match=cause):
        run(model_of([node], {"x": whole(2, 3)}, {}), whole(2, 3))


def test_the_command(cli, tmp_path):
    nodes, inputs, weights = small_network()
    onnx.save(model_of(nodes, inputs, weights), model := tmp_path / "m.onnx")
    onnx.save_tensor(numpy_helper.from_array(inputs["x"]), x := tmp_path / "x=1.pb")
    command = ("run", model, "--backend", "model", "--input")
    report = json.loads(cli(*command, x, "--json", "-o", tmp_path / "y.npy").out)
    assert [layer["name"] for layer in report["layers"]] == ["conv", "fc"]
    assert report["drift"]["max_error"] == 0
    assert report["drift"]["top_class"] == np.load(tmp_path / "y.npy").argmax()
    assert f"{report['cycles']:,}" in cli(*command, f"x={x}").out
    model.write_bytes(model.read_bytes()[:500])
    assert cli(*command, x).refused(model, "cannot be read as an ONNX model")
