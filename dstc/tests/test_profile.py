"""`--top accelerator` on a model means its compiled program, which has a row for each operation."""

import csv
import json
from itertools import chain
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import dstc
from dstc.tests.onnx_models import FAULTS, in_onnxruntime, model_of, whole
from dstc.tests.test_compile import FLOAT, error
from dstc_model.isa.registers import Launch
from dstc_verif.accelerator.compiled import CompiledAccelerator

FLAGS = [*chain(*((f"--{key}", value) for key, value in FLOAT.items() if value is not None))]
X = np.maximum(whole(1, 3, 6, 7), 0)
ROWS = ["stem", "pool", "left + right", "scores"]


@pytest.fixture
def model(tmp_path):
    nodes = [
        make_node("Conv", ["x", "w"], ["a"], name="stem", pads=[1] * 4),
        make_node("Relu", ["a"], ["b"], name="relu"),
        make_node("MaxPool", ["b"], ["c"], name="pool", kernel_shape=[2, 2]),
        make_node("Conv", ["c", "v"], ["d"], name="left", strides=[2, 2]),
        make_node("Conv", ["c", "v"], ["e"], name="right", strides=[2, 2]),
        make_node("Add", ["d", "e"], ["f"], name="join"),
        make_node("Flatten", ["f"], ["g"]),
        make_node("MatMul", ["g", "m"], ["h"], name="scores"),
        make_node("Softmax", ["h"], ["y"], name="last"),
    ]
    weights = {"w": whole(9, 3, 3, 3) / 16, "v": whole(4, 9, 1, 1) / 8, "m": whole(36, 5) / 64}
    onnx.save(model_of(nodes, {"x": X}, weights), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("backend", ["rtl", "model"])
def test_run_sweep_and_a_folder_report_one_program(backend, model, tmp_path):
    dstc.compile(model, tmp_path / "out", X, **FLOAT)
    shipped = dstc.run(tmp_path / "out", X, backend=backend)
    direct = dstc.run(model, X, backend=backend, **FLOAT)
    given = {"input": tmp_path / "x.npy", "backend": backend, "area": False, **FLOAT}
    swept, compared = (
        study.points[0].run
        for study in (dstc.sweep(model, jobs=1, **given), dstc.compare(model, **given))
    )
    for run in direct, swept, compared:
        assert run.compiled and any("last: left to the caller" in note for note in run.notes)
        assert [row.to_json() for row in run.layers] == [row.to_json() for row in shipped.layers]
    assert [row.name for row in shipped.layers] == ROWS
    assert direct.output.tobytes() == shipped.output.tobytes()


def test_the_rows_add_up_to_the_rtls_own_counters(model, tmp_path):
    dstc.compile(model, tmp_path / "out", **FLOAT)
    run = dstc.run(tmp_path / "out", X, emit=tmp_path / "job")
    memory = np.fromfile(tmp_path / "job" / "image.bin", np.uint8)
    launch = Launch(**json.loads((tmp_path / "job" / "job.json").read_text())["registers"])
    with CompiledAccelerator(run.config) as accelerator:
        counters = accelerator.run(memory, launch).counters
    assert sum(row.cycles for row in run.layers) == run.cycles == counters["cycles"]
    assert run.breakdown["storing"] == counters["store_cycles"]
    assert run.traffic == {name: counters[name] for name in ("bytes_read", "bytes_written")}
    estimated = dstc.run(tmp_path / "out", X, backend="model")
    for row, modelled in zip(run.layers, estimated.layers, strict=True):
        assert sum(row.breakdown.values()) == row.cycles == pytest.approx(modelled.cycles, rel=0.1)
        assert abs(row.breakdown["multiplying"] - modelled.breakdown["multiplying"]) <= 1
    assert run.breakdown["multiplying"] == estimated.breakdown["multiplying"]
    stem, pool, branches, _ = run.layers
    assert (pool.mnk, pool.densities[1], pool.speedup) == (None, None, None)
    assert (stem.mnk, stem.densities[0]) == ((42, 9, 27), np.mean(X != 0))
    assert (pool.dense_cycles, branches.dense_cycles) == (0, 2 * 9 * 4 * 9 / 4)


def test_a_folder_has_a_table_a_report_and_a_spreadsheet(model, tmp_path, cli):
    dstc.compile(model, tmp_path / "out", **FLOAT)
    files = "--report", tmp_path / "page.html", "--csv", tmp_path / "rows.csv"
    said = cli("run", tmp_path / "out", "--input", tmp_path / "x.npy", *files).out
    page = (tmp_path / "page.html").read_text()
    assert all(f"\n{name}  " in said and f">{name}\n" in page for name in ROWS)
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text().splitlines()))
    assert [row["layer"] for row in rows] == ROWS
    assert f"{sum(int(row['cycles']) for row in rows):,}" in said.splitlines()[-1]


def test_a_product_of_two_activations_is_simulated_alone(tmp_path, cli):
    nodes = [
        make_node("MatMul", ["x", "w"], ["q"], name="query"),
        make_node("Transpose", ["q"], ["k"]),
        make_node("MatMul", ["q", "k"], ["s"], name="attention"),
        make_node("MatMul", ["s", "v"], ["y"], name="out"),
    ]
    model = model_of(nodes, {"x": (x := whole(4, 6))}, {"w": whole(6, 5) / 8, "v": whole(4, 3)})
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    run = dstc.run(tmp_path / "m.onnx", x, **FLOAT)
    products = {row.name: row.compiled for row in run.layers if row.mnk}
    assert products == {"query": True, "attention": False, "out": True} and run.verified
    assert error(run.output, in_onnxruntime(model, {"x": x})) < 0.003 and not run.host_share
    said = cli("run", tmp_path / "m.onnx", "--input", tmp_path / "x.npy", *FLAGS).out
    assert "attention (alone)" in said and "1 product(s) that cannot be compiled" in said


def test_a_model_with_nothing_to_compile_still_runs():
    folder = FAULTS / "quantised"
    run = dstc.run(folder / "mlp_dyn.onnx", folder / "x.npy", top="accelerator", backend="model")
    assert len(run.layers) == 2 and not run.compiled and run.drift.max_error == 0


@pytest.mark.parametrize("option", [("--tune",), ("--emit", "job")], ids=["tune", "emit"])
def test_what_needs_each_layers_input_runs_layer_by_layer(option, model, cli, monkeypatch):
    monkeypatch.chdir(model.parent)
    said = cli("run", model, "--input", "x.npy", *FLAGS, *option).out
    assert "layer by layer" in said and "\nleft  " in said and "\npool  " not in said


def test_a_study_compiles_a_quantised_model_in_the_type_that_a_run_does():
    case = Path(__file__).parent / "faults" / "compiled" / "quantised_avgpool_edges"
    given = {"input": case / "x.npy", "top": "accelerator", "backend": "model"}
    direct = dstc.run(case / "model.onnx", **given)
    for study in dstc.sweep, dstc.compare:
        run = study(case / "model.onnx", area=False, **given).points[0].run
        assert (run.config.dtype, run.cycles) == ("uint8", direct.cycles)
