"""Models as they come from other tools, and the baseline that their error is measured against."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16, int4
from onnx import helper
from onnx.helper import make_node

import dstc
from dstc.frontends.onnx import lowering, runtime
from dstc.tests.onnx_models import FAULTS, assert_within_fp16, declared, model_of, run, whole

X, W = whole(2, 3), whole(3, 4)
NEWEST = onnx.defs.onnx_opset_version()
CASES = sorted(each.name for each in (FAULTS / "onnx").iterdir())


def mlp(dtype=np.float32, opset=17):
    nodes = [
        make_node("Abs", ["x"], ["a"]),
        make_node("MatMul", ["a", "w"], ["h"]),
        make_node("Relu", ["h"], ["r"]),
        make_node("Add", ["r", "h"], ["y"]),
    ]
    return model_of(nodes, {"x": X.astype(dtype)}, {"w": W.astype(dtype)}, opset)


MLP = np.maximum(abs(X) @ W, 0) + abs(X) @ W


@pytest.mark.parametrize("name", CASES)
def test_reported_faults(cli, tmp_path, name):
    case, y = FAULTS / "onnx" / name, tmp_path / "y.npy"
    options = "--input", case / "x.npy", "-o", y, "--backend", "model"
    outcome = cli("run", case / "model.onnx", *options)
    assert (outcome.status, outcome.err) == (0, "")
    assert_within_fp16(np.load(y), np.load(case / "want.npy"))
    assert ("not independent" in outcome.out) == (name == "same_dilated")


@pytest.mark.parametrize("opset", [1, 6, 7, NEWEST, NEWEST + 1])
@pytest.mark.parametrize("ir_version", [3, onnx.IR_VERSION + 5])
def test_old_and_new_versions(capfd, opset, ir_version):
    model = mlp(opset=opset)
    model.ir_version = ir_version
    model.graph.input.append(declared("w", W))  # as IR 3 demands
    result = run(model, X)
    np.testing.assert_array_equal(result.output, MLP, strict=True)
    assert result.to_json()["drift"]["independent"] == (opset >= 7)
    assert not any("evaluator" in note for note in result.notes)
    assert any("newer than" in note for note in result.notes) == (opset > NEWEST)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("opset", [1, 6])
def test_old_operators_broadcast_along_their_axis(opset):
    nodes = [
        make_node("Add", ["x", "b"], ["sum"], broadcast=1, axis=1),
        make_node("PRelu", ["sum", "b"], ["y"]),
    ]
    x, b = whole(1, 3, 3, 3), np.float32([1, 2, 3])
    result = run(model_of(nodes, {"x": x}, {"b": b}, opset), x)
    total = x + b[:, None, None]
    np.testing.assert_array_equal(result.output, total * np.where(total < 0, b[:, None, None], 1))


@pytest.mark.parametrize(
    ("mode", "dilation", "expected"),
    [
        ("SAME_UPPER", 2, [5, 1, 5, 4, 3]),
        ("SAME_LOWER", 2, [5, 1, 5, 4, 3]),
        ("SAME_UPPER", 3, [0, 3, 5, 0, 3]),
        ("SAME_LOWER", 3, [5, 0, 3, 5, 0]),
    ],
)
def test_a_dilated_pool_keeps_its_size(mode, dilation, expected):
    node = make_node("MaxPool", ["x"], ["y"], kernel_shape=[2], dilations=[dilation], auto_pad=mode)
    x = np.float32([[[1, 5, 0, 3, 4]]])
    result = run(model_of([node], {"x": x}, {}), x)
    assert result.output.tolist() == [[expected]] and not result.drift.independent


@pytest.mark.parametrize(
    ("dtype", "core"), [(np.float16, "fp16"), (bfloat16, "bf16"), (np.float64, "fp16")]
)
def test_other_floats(tmp_path, dtype, core):
    result = run(mlp(dtype), X, output=tmp_path / "y.npy")
    assert result.output.dtype == dtype and [str(e.config.dtype) for e in result.layers] == [core]
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), MLP)
    assert result.drift.max_error == 0
    assert not any("evaluator" in note for note in result.notes)


def test_a_double_without_a_kernel_is_computed_in_fp32_and_says_so():
    x = whole(1, 1, 2, 2, dtype=np.float64)
    node = make_node("LpPool", ["x"], ["y"], kernel_shape=[2, 2], p=1)
    result = run(model_of([node], {"x": x}, {}), x)
    np.testing.assert_array_equal(result.output, abs(x).sum(keepdims=True), strict=True)
    assert any("FP32" in note for note in result.notes) and not result.drift.independent


def test_packed_weights_reach_the_host():
    nodes = [
        make_node("DequantizeLinear", ["q", "scale"], ["w"]),
        make_node("MatMul", ["x", "w"], ["y"]),
    ]
    result = run(model_of(nodes, {"x": X}, {"q": W.astype(int4), "scale": np.float32(2)}, 21), X)
    np.testing.assert_array_equal(result.output, 2 * X @ W)
    assert not result.notes


def test_nodes_in_reverse_order():
    model = mlp()
    model.graph.node.reverse()
    np.testing.assert_array_equal(run(model, X).output, MLP)


def test_sequences_and_optionals_outlive_a_product():
    nodes = [
        make_node("SequenceEmpty", [], ["empty"]),
        make_node("Optional", ["x"], ["maybe"]),
        make_node("SplitToSequence", ["x"], ["rows"]),
        make_node("MatMul", ["x", "w"], ["h"]),
        make_node("SequenceInsert", ["empty", "h"], ["one"]),
        make_node("OptionalGetElement", ["maybe"], ["again"]),
        make_node("SequenceInsert", ["one", "again"], ["two"]),
        make_node("ConcatFromSequence", ["rows"], ["joined"], axis=0),
        make_node("SequenceInsert", ["two", "joined"], ["y"]),
    ]
    result = run(model_of(nodes, {"x": X}, {"w": W}), X)
    assert [each.tolist() for each in result.output] == [e.tolist() for e in (X @ W, X, X)]
    assert not result.notes


def test_a_loop_reads_outer_values():
    go, steps = np.array(True), np.array(3)
    inner = [make_node("Add", ["sum", "h"], ["next"]), make_node("Identity", ["go"], ["on"])]
    given = [declared("i", steps), declared("go", go), declared("sum", X @ W)]
    body = helper.make_graph(inner, "body", given, [declared("on", go), declared("next", X @ W)])
    nodes = [
        make_node("Loop", ["steps", "", "start"], ["y"], body=body),
        make_node("MatMul", ["x", "w"], ["h"]),
    ]
    result = run(model_of(nodes, {"x": X}, {"w": W, "steps": steps, "start": 0 * X @ W}), X)
    np.testing.assert_array_equal(result.output, 3 * X @ W)


def test_a_product_in_a_function_with_weights_in_another_file(tmp_path):
    model = model_of([make_node("Layer", ["x", "w"], ["y"], domain="own")], {"x": X}, {"w": W})
    opsets = [helper.make_opsetid("", 17)]
    body = mlp().graph.node
    model.functions.append(helper.make_function("own", "Layer", ["x", "w"], ["y"], body, opsets))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    result = dstc.run(tmp_path / "m.onnx", X, backend="model")
    np.testing.assert_array_equal(result.output, MLP)
    assert len(result.layers) == 1 and result.drift.independent


def test_weights_behind_a_link_run_or_get_a_remedy(cli, tmp_path):
    """Older versions of onnx follow the link."""
    model, weights = tmp_path / "m.onnx", tmp_path / "weights"
    onnx.save(mlp(), model, save_as_external_data=True, size_threshold=0, location=weights.name)
    weights.symlink_to(weights.rename(tmp_path / "blob"))
    np.save(tmp_path / "x.npy", X)
    outcome = cli("run", model, "--input", tmp_path / "x.npy", "--backend", "model")
    assert "error 0.000%" in outcome.out or outcome.refused("symbolic link", "cp -rL")


def test_a_stretch_of_nodes_is_one_session(monkeypatch):
    sizes, original = [], runtime.run_each

    def counting(model, *arguments):
        sizes.append(len(model.graph.node))
        return original(model, *arguments)

    monkeypatch.setattr(runtime, "run_each", counting)
    run(mlp(), X)
    assert sizes == [4, 1, 2]


def test_onnxruntime_loads_without_telemetry():
    script = """if True:
        import os, sys
        def watch(event, arguments):
            if event == "import" and arguments[0] == "onnxruntime":
                print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
                os._exit(0)
        sys.addaudithook(watch)
        import dstc.networks.models
    """
    plain = {key: value for key, value in os.environ.items() if key != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=plain, text=True) == "1\n"


@pytest.mark.parametrize("name", ["bn_op13", "convT_depthwise", "same_dilated"])
def test_a_broken_lowering_shows_in_the_error(monkeypatch, name):
    def mirrored(lower):
        return lambda given, attributes: lower(
            given._replace(second=given.second[..., ::-1]), attributes
        )

    case = FAULTS / "onnx" / name
    sound = dstc.run(case / "model.onnx", case / "x.npy", backend="model").drift
    for operator in ("Conv", "ConvTranspose"):
        monkeypatch.setitem(lowering.LOWERINGS, operator, mirrored(lowering.LOWERINGS[operator]))
    broken = dstc.run(case / "model.onnx", case / "x.npy", backend="model").drift
    assert sound.relative_error < 1e-3 and broken.relative_error > 0.1


def test_a_lowering_that_gives_another_shape_is_no_small_error(monkeypatch):
    matmul = lowering.LOWERINGS["MatMul"]
    monkeypatch.setitem(lowering.LOWERINGS, "MatMul", lambda *each: matmul(*each).then(np.ravel))
    drift = run(mlp(), X).drift
    assert drift == replace(drift, max_error=None, relative_error=None)


def test_the_hosts_share_of_the_multiply_adds():
    x = whole(5, 2, 3)
    nodes = [
        make_node("MatMul", ["x", "v"], ["h"]),
        make_node("GRU", ["h", "w", "r"], ["y"], hidden_size=6),
    ]
    result = run(model_of(nodes, {"x": x}, {"v": W, "w": whole(1, 18, 4), "r": whole(1, 18, 6)}), x)
    core, host = 5 * 2 * 3 * 4, 5 * 2 * 18 * (4 + 6)
    assert [node.macs for node in result.host_nodes] == [host]
    assert result.to_json()["host_share"] == host / (core + host)
