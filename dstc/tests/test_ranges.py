"""A network's values stay within their type's range, or its run is refused."""

import json

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from scipy import sparse

import dstc
from dstc.networks.compiled.model import CompiledModel
from dstc.tests.onnx_models import FAULTS, in_onnxruntime, model_of, run, whole

CASES = sorted(path.parent for path in FAULTS.glob("compiled/*/case.json"))
ACCELERATOR = {"top": "accelerator", "backend": "golden"}


def error(got, wanted):
    return np.linalg.norm(got.astype(float) - wanted) / np.linalg.norm(wanted.astype(float))


def compiled(folder, model, sample=None, **options):
    onnx.save(model, folder / "model.onnx")
    dstc.compile(folder / "model.onnx", folder / "out", sample, **options)
    return lambda x, backend="golden": dstc.run(folder / "out", x, backend=backend)


def product(x, w):
    return model_of([make_node("MatMul", ["x", "w"], ["y"], "fc")], {"x": x}, {"w": np.float32(w)})


def with_open_batch(model):
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    return model


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_model_that_was_once_wrong(case, cli, tmp_path):
    rule, folder, y = (
        json.loads((case / "case.json").read_text()),
        tmp_path / "c",
        tmp_path / "y.npy",
    )
    sample = [each for path in case.glob("calibration.npy") for each in ("--input", path)]
    made = cli("compile", case / "model.onnx", "-o", folder, *rule["flags"], *sample, "--json")
    assert len(json.loads(made.out)["parts"]) == 1 or rule["must"] != "be whole"
    said = cli("run", folder, "--input", case / "x.npy", "-o", y, "--backend", "golden")
    if rule["must"] == "be right or refused":
        assert said.refused(folder, "value(s) of") and not y.exists()
    elif "step" in rule:
        assert np.abs(np.load(y) - np.load(case / "want.npy")).max() <= 1.001 * rule["step"]
    else:
        assert error(np.load(y), np.load(case / "want.npy")) <= rule["error"]


def uneven_channels():
    """Two channels that are 1e14 apart between its layers, and matter alike."""
    nodes = [
        make_node("MatMul", ["x", "w"], ["a"], "first"),
        make_node("Relu", ["a"], ["b"]),
        make_node("MatMul", ["b", "v"], ["y"], "second"),
    ]
    weights = {"w": np.diag(np.float32([1e7, 1e-7])), "v": np.diag(np.float32([1e-7, 1e7]))}
    return model_of(nodes, {"x": (x := np.float32([[1, 2]]))}, weights), x


@pytest.mark.parametrize("calibrated", [False, True])
def test_each_channel_has_its_own_power_of_two(calibrated, tmp_path):
    model, x = uneven_channels()
    assert error(compiled(tmp_path, model, x if calibrated else None)(x).output, x) < 0.002


@pytest.mark.parametrize("options", [ACCELERATOR | {"dtype": "uint8"}, {"dtype": "fp16"}])
def test_a_channel_that_underflows_is_refused_compiled_or_layer_by_layer(options):
    with pytest.raises(dstc.InputError, match=r"of 'first' underflow.* use --dtype bf16"):
        run(*uneven_channels(), **options)
    assert run(*uneven_channels(), **options | {"dtype": "bf16"}).drift.relative_error < 0.01


def test_a_weight_that_underflows_is_refused_on_the_input_where_it_matters(tmp_path):
    x, w = np.float32([[[[1, 1]]]]), np.float32([[[[1, 1e-12]]]])
    model = model_of([make_node("Conv", ["x", "w"], ["y"], "conv")], {"x": x}, {"w": w})
    on = compiled(tmp_path, model, x, dtype="fp8e5m2")
    assert on(x).output.item() == 1
    with pytest.raises(dstc.InputError, match="of 'conv' underflow among its weights"):
        on(np.float32([[[[0, 1]]]]))


@pytest.mark.parametrize("size", [1e-9, 1e9])
def test_layer_by_layer_an_operand_is_scaled_into_range(size):
    x = np.float32([[1, 2]]) * size
    assert run(product(x, [[3], [4]]), x).output.item() == pytest.approx(11 * size, rel=1e-3)


@pytest.mark.parametrize("options", [ACCELERATOR, {}])
def test_a_nan_that_meets_only_zeros_is_refused(options):
    x = np.float32([[np.nan, 1]])
    with pytest.raises(dstc.InputError, match="not finite"):
        run(product(x, [[0], [1]]), x, **options)
    assert np.isnan(run(product(x, [[1], [1]]), x, **options).output).all()


def test_a_clip_is_refused_only_if_it_moves_the_output(tmp_path):
    x = np.ones((1, 4), np.float32)
    on = compiled(tmp_path, product(x, whole(4, 3)), x, dtype="uint8")
    assert np.array_equal(on(1.04 * x).output, on(x).output)
    with pytest.raises(dstc.InputError, match=r"4 value.* of 'x' are clipped.* off by 7%"):
        on(1.07 * x)
    with pytest.raises(dstc.InputError, match="of 'x' underflow"):
        on(x / 1000)


def test_a_run_within_range_is_evaluated_once(tmp_path, monkeypatch):
    on = compiled(tmp_path, product(x := whole(2, 4), whole(4, 3)))
    monkeypatch.setattr(CompiledModel, "unrounded", lambda *_: pytest.fail("evaluated again"))
    assert np.array_equal(on(x).output, x @ whole(4, 3))


def test_a_sum_that_wraps_in_a_network_is_refused():
    x = np.ones((1, 70_000), np.float32)
    with pytest.raises(dstc.InputError, match=r"1 value.* of 'fc' wrap round"):
        run(product(x, x.T), x, dtype="uint8", **ACCELERATOR)


@pytest.mark.parametrize("kind", [np.asarray, sparse.coo_array])
def test_a_single_product_refuses_a_sum_that_wraps(kind):
    def gemm(k, c):
        a = np.full((1, k), -128, np.int8)
        return dstc.gemm(
            kind(a), kind(a.T), kind([[c]]), dtype="int8", backend="model"
        ).output.sum()

    assert gemm(1 << 17, -1) == (1 << 31) - 1
    for k, c in (1 << 17, 0), (140_000, 0), (1, (1 << 31) - 1), (1 << 18, 0):
        with pytest.raises(dstc.InputError, match=r"gemm: 1 sum.* wrap"):
            gemm(k, c)


def test_a_convolution_refuses_a_sum_that_wraps():
    x = np.ones((1, 1, 1, 2), np.int8)
    with pytest.raises(dstc.InputError, match=r"conv: 1 sum.* wrap"):
        dstc.conv(x, -x, [-(1 << 31) + 1], dtype="int8", backend="model")


@pytest.mark.parametrize(("size", "runs"), [(1, 3), (2, 2)])
def test_an_open_batch_runs_a_compiled_batch_at_a_time(size, runs, tmp_path):
    x, w = whole(3, 4, low=1), whole(4, 5)
    on = compiled(tmp_path, with_open_batch(product(x, w)), x[:size] if size > 1 else None)
    once, batch = on(x[:size], "model"), on(x, "model")
    assert np.array_equal(batch.output, x @ w)
    assert [row.name for row in batch.layers] == [row.name for row in once.layers]
    assert batch.cycles == runs * once.cycles == sum(batch.breakdown.values())
    assert (batch.layers[-1].mnk, batch.dense_cycles) == (
        (runs * size, 5, 4),
        runs * once.dense_cycles,
    )
    assert any("filled up" in note for note in batch.notes) == (size > 1)


def test_an_open_axis_whose_rows_mix_keeps_its_size(tmp_path):
    nodes = [make_node("MatMul", ["x", "w"], ["a"]), make_node("Softmax", ["a"], ["y"], axis=0)]
    model = model_of(nodes, {"x": (x := whole(3, 4))}, {"w": whole(4, 5)})
    with pytest.raises(dstc.InputError, match="is 3x4; give it as 1x4"):
        compiled(tmp_path, with_open_batch(model))(x)


def test_the_output_error_covers_every_output_and_every_design(cli, tmp_path):
    nodes = [make_node("Relu", ["x"], ["y"]), make_node("MatMul", ["x", "w"], ["z"])]
    model = model_of(nodes, {"x": (x := np.float32([[1, 1]]))}, {"w": np.float32([[3], [1]])})
    model.graph.output.append(onnx.ValueInfoProto(name="z"))
    onnx.save(model, path := tmp_path / "model.onnx")
    np.save(given := tmp_path / "x.npy", x)
    quick = "--input", given, "--backend", "model", "--engine", "decoupled", "--no-area"
    drift = run(model, x, prune="1:2").to_json()["drift"]
    assert (drift["relative_error"], drift["on_calibration_input"]) == (0.25, False)
    facts = json.loads(cli("compare", path, *quick, "--prune", "1:2", "--json").out)
    assert facts["designs"][0]["drift"] == facts["points"][0]["run"]["drift"] == drift
    said = cli("compare", path, *quick, "--prune", "1:2", "--top", "accelerator").out
    assert "25.000%" in said and "calibration input" in said
    said = cli("compile", path, "-o", tmp_path / "out", "--input", given).out
    assert "on the calibration input" in said


@pytest.mark.parametrize("ratio", [1.004, 3, 300, 1e4, 1e7])
def test_a_quantised_residual_is_within_one_step(ratio):
    def quantised(x, scale, y):
        nodes = make_node("QuantizeLinear", [x, scale, "zero"], [f"{y}_whole"])
        return nodes, make_node("DequantizeLinear", [f"{y}_whole", scale, "zero"], [y])

    nodes = [
        *quantised("x", "one", "a"),
        make_node("DequantizeLinear", ["w", "one"], ["real_w"]),
        make_node("MatMul", ["a", "real_w"], ["b"]),
        *quantised("b", "wide", "c"),
        make_node("Add", ["a", "c"], ["d"]),
        *quantised("d", "two", "y"),
    ]
    scales = {"one": np.float32(1), "two": np.float32(2), "wide": np.float32(ratio)}
    w = np.int8([[0, 1, 2], [1, 0, 0], [0, -1, 1]])
    x = whole(60, 3, low=-127, high=127)
    model = model_of(nodes, {"x": x}, scales | {"w": w, "zero": np.int8(0)})
    result = run(model, x, **ACCELERATOR)
    assert not result.host_nodes
    assert np.abs(result.output - in_onnxruntime(model, {"x": x})).max() <= 2


def test_an_average_of_many_pixels_has_its_own_power_of_two():
    nodes = [make_node("Conv", ["x", "w"], ["a"]), make_node("GlobalAveragePool", ["a"], ["y"])]
    model = model_of(nodes, {"x": (x := whole(1, 1, 64, 32, low=0))}, {"w": whole(2, 1, 1, 1)})
    result = run(model, x, dtype="fp8e4m3", **ACCELERATOR)
    assert not result.host_nodes and result.drift.relative_error < 0.02
