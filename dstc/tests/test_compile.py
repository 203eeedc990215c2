"""Models that are compiled once, against their reference on the RTL and against onnxruntime."""

import json
import os
import shutil
from itertools import pairwise

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import dstc
from dstc.running import machines
from dstc.tests.onnx_models import FAULTS, in_onnxruntime, model_of, whole
from dstc.tests.random_chains import Chain
from dstc.tests.random_models import quantise, random_model, sparse_input
from dstc_verif.signoff import ACCELERATOR

FULL = os.environ.get("DSTC_FULL") == "1"
# The designs that the accelerator's own tests build.
FLOAT = dict(ACCELERATOR.options())
INTEGER = {
    "engine": "condensed",
    "dtype": "int8",
    "array": "4x2",
    "tile": 8,
    "scratchpad": 2,
    "bus": 32,
}


def compiled(folder, model, sample=None, **options):
    onnx.save(model, folder / "model.onnx")
    return dstc.compile(folder / "model.onnx", folder / "out", sample, **FLOAT | options)


def on_executor(folder, x):
    """It also refuses a program whose result would depend on timing."""

    return dstc.run(folder / "out", x, backend="golden").outputs["y"]


def error(got, wanted):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    return np.linalg.norm(got.astype(float) - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("seed", range(60 if FULL else 6))
def test_one_program_serves_every_density_on_the_rtl(seed, tmp_path):
    (model, shape), integer = random_model(seed), seed % 3 == 2
    design = {**INTEGER, "window": None} if integer else {"tune_weights": seed % 2}
    facts = compiled(tmp_path, model, sparse_input(shape, 1) if integer else None, **design)
    assert len(facts["parts"]) == 1 and not facts["host_nodes"]
    (tmp_path / "model.onnx").unlink()
    before, cycles = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}, []
    for density in 0, 0.05, 0.5, 1:
        run = dstc.run(tmp_path / "out", x := sparse_input(shape, density))
        assert run.verified and sum(run.breakdown.values()) == run.cycles
        if density == 1 or not integer:  # the calibration's ranges are those of the dense input
            assert error(run.output, in_onnxruntime(model, {"x": x})) < (0.06 if integer else 0.003)
        cycles.append(run.breakdown["multiplying"])  # the total may be that of the loads alone
    assert len(set(cycles)) > 1
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}


@pytest.mark.parametrize("seed", range(60 if FULL else 6))
def test_slices_upsampling_and_tables_on_the_rtl(seed, tmp_path):
    net = Chain(seed, tables=(integer := seed % 3 > 0))
    design = {**INTEGER, "window": None} if integer else {}
    assert len(compiled(tmp_path, model := net.model(), net.x, **design)["parts"]) == 1
    run = dstc.run(tmp_path / "out", net.x)
    assert run.verified
    assert error(run.output, in_onnxruntime(model, {"x": net.x})) < (0.06 if integer else 0.005)


@pytest.mark.parametrize(
    ("dtype", "tile", "most"),
    [("bf16", 4, 0.02), ("fp8e4m3", 16, 0.15), ("fp8e5m2", 8, 0.3), ("uint8", 32, 0.03)],
)
def test_the_other_types_and_tiles(dtype, tile, most, tmp_path):
    model, shape = random_model(100 + tile)
    x = sparse_input(shape, 1) * (1000 if dtype == "fp8e4m3" else 1)  # which must be scaled down
    facts = compiled(tmp_path, model, x, dtype=dtype, tile=tile, scratchpad=16, tune_weights=True)
    measured = error(on_executor(tmp_path, x), in_onnxruntime(model, {"x": x}))
    assert measured < most and facts["drift"]["relative_error"] == pytest.approx(measured, abs=1e-5)


@pytest.mark.parametrize("seed", range(24) if FULL else [2, 3, 21])
def test_a_quantised_model_keeps_its_own_numbers(seed, tmp_path):
    from onnxruntime.quantization import QuantFormat, QuantType

    (model, shape), path = random_model(seed), tmp_path / "quantised.onnx"
    x, unsigned = sparse_input(shape, 1), QuantType.QUInt8
    operators = {"quant_format": QuantFormat.QOperator, "activation_type": unsigned}
    settings = [{}, operators | {"weight_type": unsigned}, {"per_channel": True}, operators]
    quantise(model, path, x, **settings[seed % 4])
    facts = dstc.compile(path, tmp_path / "out", x, array="2x2", tile=8, scratchpad=8)
    assert facts["config"]["dtype"] == "uint8" and facts["drift"]["relative_error"] < 0.03
    assert FULL or not facts["host_nodes"]
    on_executor(tmp_path, x)


@pytest.mark.parametrize("form", ["qdq", "qop"])
def test_without_a_residual_the_integers_are_onnxruntimes(form, tmp_path):
    path, x = FAULTS / "quantised" / f"mlp_{form}.onnx", FAULTS / "quantised" / "x.npy"
    facts = dstc.compile(path, tmp_path, x)
    assert facts["drift"]["max_error"] == 0 and not facts["host_nodes"]


def split_model():
    """Its Sigmoid splits it, a value crosses that split, and it ends with a Softmax."""
    nodes = [
        make_node("Conv", ["x", "w"], ["a"], strides=[2, 2], pads=[1] * 4),
        make_node("Sigmoid", ["a"], ["b"], name="gate"),
        make_node("Conv", ["b", "v"], ["c"]),
        make_node("Add", ["c", "a"], ["d"]),
        make_node("Shape", ["d"], ["sides"], end=1),
        make_node("Concat", ["sides", "rest"], ["flat"], axis=0),
        make_node("Reshape", ["d", "flat"], ["e"]),
        make_node("MatMul", ["e", "m"], ["f"]),
        make_node("Softmax", ["f"], ["y"], name="last"),
    ]
    weights = {"w": whole(9, 3, 3, 3) / 16, "v": whole(9, 9, 1, 1) / 8, "m": whole(108, 5) / 64}
    return model_of(nodes, {"x": whole(2, 3, 5, 7)}, weights | {"rest": np.int64([-1])})


@pytest.fixture
def folder(tmp_path):
    compiled(tmp_path, split_model())
    np.save(tmp_path / "x.npy", whole(2, 3, 5, 7))
    return tmp_path / "out"


def test_other_operators_split_the_program_and_the_compiler_says_where(folder, cli):
    model, x, y = (folder.with_name(name) for name in ("model.onnx", "x.npy", "y.npy"))
    design = "--array", "2x2", "--tile", 8, "--window", 4, "--scratchpad", 8
    said = cli("compile", model, "-o", folder, *design).out
    assert "gate: left to the caller in a split of the program, between parts 0 and 1" in said
    assert "last: left to the caller after the program, as the accelerator has no Softmax" in said
    facts = json.loads(cli("run", folder, "--input", x, "-o", y, "--json").out)
    assert facts["verified"] and [node["name"] for node in facts["host_nodes"]] == ["gate", "last"]
    assert facts["dense_cycles"] * 4 == 2 * (108 * 27 + 108 * 9 + 108 * 5)
    assert error(np.load(y), in_onnxruntime(split_model(), {"x": np.load(x)})) < 0.003
    assert "bit for bit" in cli("run", folder, "--input", x).out


def test_a_value_with_no_product_behind_it_stays_on_the_host(tmp_path):
    nodes = [
        make_node("Mul", ["x", "two"], ["a"]),
        make_node("Transpose", ["a"], ["b"]),
        make_node("MatMul", ["b", "w"], ["y"]),
    ]
    model = model_of(nodes, {"x": (x := whole(4, 3))}, {"two": np.float32(2), "w": whole(4, 5)})
    assert len(compiled(tmp_path, model)["parts"]) == 1
    assert np.array_equal(on_executor(tmp_path, x), 2 * x.T @ whole(4, 5))


def test_a_shape_that_depends_on_the_input_is_not_taken_for_a_constant(tmp_path):
    nodes = [
        make_node("MatMul", ["x", "w"], ["a"]),
        make_node("NonZero", ["a"], ["b"]),
        make_node("Shape", ["b"], ["y"]),
    ]
    compiled(tmp_path, model_of(nodes, {"x": (x := whole(1, 3))}, {"w": whole(3, 9)}))
    assert on_executor(tmp_path, x).tolist() == [2, np.count_nonzero(x @ whole(3, 9))]


def test_an_output_that_is_also_read_and_special_values(tmp_path):
    nodes = [
        make_node("Conv", ["x", "w"], ["y"]),
        make_node("MaxPool", ["y"], ["z"], kernel_shape=[2, 2], pads=[1] * 4),
    ]
    model = model_of(
        nodes, {"x": (x := -abs(whole(1, 1, 3, 3)) - 1)}, {"w": np.ones((1, 1, 1, 1), "f")}
    )
    model.graph.output.append(onnx.ValueInfoProto(name="z"))
    compiled(tmp_path, model)
    x[0, 0, 0] = np.nan, -np.inf, -0.0
    y, z = dstc.run(tmp_path / "out", x).outputs.values()
    np.testing.assert_array_equal(y, x)
    np.testing.assert_array_equal(z[0, 0, 0], [np.nan, np.nan, 0, 0])
    assert z[0, 0, -1, 0] == x[0, 0, -1, 0] < 0


def chain(layers, channels=16):
    names = ["x", *(f"a{n}" for n in range(1, layers)), "y"]
    nodes = [make_node("Conv", [a, "w"], [b], pads=[1] * 4) for a, b in pairwise(names)]
    w = sparse_input((channels, channels, 3, 3), 1) / 12
    w[np.isin(np.arange(channels) % 8, (0, 3, 4, 7))] *= 4  # these share a row of lanes
    return model_of(nodes, {"x": whole(1, channels, 6, 6)}, {"w": w})


def test_buffers_are_reused_once_dead(tmp_path):
    short, long = (compiled(tmp_path, chain(n))["parts"][0]["memory"] for n in (3, 7))
    assert long["activations"] == short["activations"] and long["program"] > short["program"]


def test_pruning_is_a_runs_and_tuning_changes_only_the_time(tmp_path):
    runs, x = [], whole(1, 16, 6, 6)
    for options in {}, {"prune": 0.6}, {"prune": 0.6, "tune_weights": True}:
        compiled(tmp_path, chain(1), **options)
        runs.append(dstc.run(tmp_path / "out", x))
    plain, pruned, tuned = runs
    assert plain.cycles > pruned.cycles > 1.1 * tuned.cycles
    by_layer = dstc.run(tmp_path / "model.onnx", x, prune=0.6, backend="model")
    assert pruned.output.tobytes() == tuned.output.tobytes() == by_layer.output.tobytes()
    assert (pruned.useful_macs, pruned.dense_cycles) == (
        by_layer.useful_macs,
        16 * by_layer.dense_cycles,
    )


def test_the_model_follows_the_rtl_at_each_latency(folder):
    x, cycles = whole(2, 3, 5, 7), []
    for latency in 10, 200:
        rtl, model = (dstc.run(folder, x, backend=b, latency=latency) for b in ("rtl", "model"))
        assert (rtl.verified, rtl.estimated, model.verified, model.estimated) == (1, 0, 0, 1)
        assert model.cycles == pytest.approx(rtl.cycles, rel=0.05)
        assert (model.traffic, model.latency) == (rtl.traffic, latency)
        assert model.output.tobytes() == rtl.output.tobytes()
        cycles.append(rtl.cycles)
    assert cycles[0] < cycles[1]


def test_the_check_can_fail(folder, monkeypatch):
    def spoiled(job, latency, watch, sound=machines.executor):
        memory, totals = sound(job, latency, watch)
        memory[max(port.address for port in job.program.outputs.values())] ^= 1
        return memory, totals

    monkeypatch.setattr(machines, "executor", spoiled)
    with pytest.raises(dstc.DstcError, match="differs from the reference in 1 sum"):
        dstc.run(folder, whole(2, 3, 5, 7), backend="golden")


@pytest.mark.parametrize("name", ["compiled.json", "image.bin", "operations.bin", "host.onnx"])
def test_a_damaged_folder_gets_one_line(name, folder, cli):
    path, run = folder / name, ("run", folder, "--input", folder.with_name("x.npy"))
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2])
    assert cli(*run).refused(path)
    path.unlink()
    assert cli(*run).refused(path, "is missing")
    (other := folder.with_name("other")).mkdir()
    compiled(other, chain(1))
    shutil.copy(other / "out" / name, path)
    assert cli(*run).refused(folder, "another compilation")


def test_an_edited_or_later_index_gets_one_line(folder, cli):
    path, run = folder / "compiled.json", ("run", folder, "--input", folder.with_name("x.npy"))
    text = path.read_text()
    path.write_text(text.replace('"tile": 8', '"tile": 16', 1))
    assert cli(*run).refused(path, "was changed")
    path.write_text(text.replace('"version": 2', '"version": 3'))
    assert cli(*run).refused(path, "version 3", "upgrade")
    path.write_text("\ufeff" + text, newline="\r\n")
    assert cli(*run, "--backend", "golden").status == 0


def test_what_a_run_refuses(folder, cli):
    np.save(wrong := folder.with_name("wrong.npy"), whole(2, 3, 7, 5))
    assert cli("run", folder, "--input", wrong).refused(folder, "2x3x7x5", "give it as 2x3x5x7")
    assert cli("run", folder).refused(folder, "takes 1 input")
    run = "run", folder, "--input", folder.with_name("x.npy")
    assert cli(*run, "--tile", 16).refused(folder, "compiled for", "tile")
    assert cli(*run, "--prune", 0.5).refused(folder, "takes no --prune")
    assert cli("compare", folder, "--no-area").refused(folder, "dstc run")
    assert cli(*run, "--tile", 8, "--backend", "golden").status == 0


@pytest.mark.parametrize(("side", "filters"), [(40_000, 1), (8_000, 64), (3_000, 64)])
def test_a_network_too_large_for_the_address_space(side, filters, tmp_path, cli):
    """Its input, one map, or only its buffers together."""
    x, w = np.broadcast_to(np.float32(0), (1, 1, side, side)), whole(filters, 1, 1, 1)
    onnx.save(
        model_of([make_node("Conv", ["x", "w"], ["y"])], {"x": x}, {"w": w}), tmp_path / "m.onnx"
    )
    assert cli("compile", tmp_path / "m.onnx", "-o", tmp_path / "out").refused(
        "m.onnx", "split the job"
    )
    assert not (tmp_path / "out").exists()


def test_what_the_compiler_refuses(folder, cli):
    model, out = folder.with_name("model.onnx"), folder.with_name("other")
    assert cli("compile", model, "-o", out, "--dtype", "int8").refused(model, "typical --input")
    assert cli("compile", model, "-o", out, "--top", "core").refused("runs no program")
    assert cli("compile", model, "-o", model).refused(model, "is a file")
    assert cli("compile", folder / "host.onnx", "-o", folder).refused("would replace")
    np.save(x := folder.with_name("nan.npy"), whole(2, 3, 5, 7) * np.nan)
    assert cli("compile", model, "-o", out, "--dtype", "int8", "--input", x).refused(
        "not all finite"
    )
    dynamic = FAULTS / "quantised" / "mlp_dyn.onnx"
    assert cli("compile", dynamic, "-o", out).refused(dynamic, "no product", "MatMulInteger")
    assert not out.exists()
