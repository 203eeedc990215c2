"""Runs on a data set: calibration, accuracy, the few simulated samples, and bad files."""

import csv
import json
import tracemalloc

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import dstc
from dstc.networks import samples as sampling
from dstc.networks.compiled.model import CompiledModel
from dstc.reports.accuracy import accuracy_plot
from dstc.tests import test_tflite
from dstc.tests.classifiers import classifier, images, own_answers, quantised
from dstc.tests.onnx_models import model_of
from dstc.tests.tflite_models import in_litert

pytestmark = pytest.mark.filterwarnings("ignore::dstc.DstcWarning")
QUICK = {"backend": "model", "simulate": 1}


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "net.onnx")


@pytest.fixture
def files(model, tmp_path):
    """The flags of 40 samples, with the model's own answers as labels but for every fourth."""
    x = images(40)
    labels = own_answers(model, x)
    assert len(set(labels)) > 2
    labels[::4] = (labels[::4] + 1) % 10
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "labels.npy", labels)
    return "--samples", tmp_path / "x.npy", "--labels", tmp_path / "labels.npy"


@pytest.mark.parametrize("top", ["core", "accelerator"])
def test_a_quarter_of_wrong_labels_gives_three_quarters(cli, model, files, top):
    facts = json.loads(cli("run", model, *files, "--top", top, "--backend", "model", "--json").out)
    assert facts["baseline_accuracy"] == facts["accuracy"] == 0.75
    x, typical = np.load(files[1]), {"backend": "model", "top": top}
    cycles = [dstc.run(model, x[n : n + 1], **typical).cycles for n in (0, 10, 20, 30)]
    assert len(set(cycles)) > 1 and facts["cycles"] == max(cycles)
    assert facts["samples"] == {
        "count": 40,
        "out_of_range": 0,
        "simulated": 4,
        "mean_cycles": np.mean(cycles),
        "worst_cycles": max(cycles),
    }


def test_a_folder_has_no_baseline_and_scores_as_its_model(cli, model, files, tmp_path):
    options = {"dtype": "uint8", "prune": 0.7, "samples": files[1]}
    dstc.compile(model, tmp_path / "out", **options)
    folder = dstc.run(tmp_path / "out", samples=files[1], labels=files[3], **QUICK)
    direct = dstc.run(model, labels=files[3], top="accelerator", **options, **QUICK)
    assert folder.baseline_accuracy is None and folder.accuracy == direct.accuracy < 0.75
    text = cli("run", tmp_path / "out", *files, "--backend", "model").out
    assert f"{folder.accuracy:.2%}" in text and "40 by the reference, and 4 on" in text


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (None, {"prune": "balanced:0.5"}),
        (None, {"dtype": "fp8e4m3"}),
        (None, {"dtype": "bf16", "top": "accelerator"}),
        ("QDQ", {}),
        ("QOperator", {}),
        ("QOperator", {"top": "accelerator"}),
        ("dynamic", {}),
    ],
)
def test_among_others_a_sample_gives_the_bits_that_it_gives_alone(model, tmp_path, form, options):
    """The samples differ in size, so that any scale which they shared would show."""
    path = quantised(model, tmp_path / "q.onnx", form) if form else model
    x = images(6) * np.float32([1, 1, 0.3, 2**-9, 0, 0.9])[:, None, None, None]
    every = {"backend": "golden", "simulate": 6, "output": tmp_path / "y.npy"}
    run = dstc.run(path, samples=x, **every, **options)  # which compares all that it simulates
    assert run.samples.simulated == 6 and run.accuracy is None
    alone = dstc.run(path, x[1:2], backend="golden", **options).output
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy")[1:2], alone)


def test_a_reference_that_mixes_samples_up_is_caught(model, monkeypatch):
    evaluate = CompiledModel.evaluate
    monkeypatch.setattr(CompiledModel, "evaluate", lambda *given: evaluate(*given)[::-1])
    with pytest.raises(dstc.VerificationError, match="sample 0"):
        dstc.run(model, samples=images(3), top="accelerator", **QUICK)


@pytest.mark.parametrize(("batch", "last"), [(1, "Softmax"), (3, "Identity"), ("N", "ArgMax")])
def test_any_batch_and_any_kind_of_answer_is_scored(model, tmp_path, monkeypatch, batch, last):
    monkeypatch.setattr(sampling, "MAX_STACK", 2)
    monkeypatch.setattr(sampling, "STACKS_AT_ONCE", 2)
    x, path = images(20), classifier(tmp_path / "other.onnx", batch, last)
    labels = own_answers(model, x)
    labels[-5:] = (labels[-5:] + 1) % 10
    run = dstc.run(path, samples=x, labels=labels, output=tmp_path / "y.npy", **QUICK)
    assert run.accuracy == run.baseline_accuracy == 0.75 and len(np.load(tmp_path / "y.npy")) == 20
    if batch == 1:
        assert dstc.run(path, samples=x[:, None], labels=labels, **QUICK).accuracy == 0.75


def test_a_tflite_models_baseline_is_its_interpreters(tmp_path):
    net, _, shares = test_tflite.classifier(np.int8)
    path = net.save(tmp_path / "net.tflite", shares)
    x = np.random.default_rng(0).integers(-128, 128, (8, 9, 8, 3), np.int8)
    labels = np.array([in_litert(path, [each[None]])["shares"].argmax() for each in x])
    labels[:2] = (labels[:2] + 1) % 5
    run = dstc.run(path, samples=x, labels=labels, top="accelerator", **QUICK)
    assert run.baseline_accuracy == 0.75


def test_every_sample_calibrates_and_those_out_of_range_are_counted(model, tmp_path):
    x = images(150)
    x[[70, 149]] *= 6
    for name, calibration in ("few", x[:60]), ("all", x):
        dstc.compile(model, tmp_path / name, samples=calibration, dtype="uint8")
    few = dstc.run(tmp_path / "few", samples=x[[1, 70, 2, 3, 149]], **QUICK)
    assert few.samples.out_of_range == 2 and "2 of 5 samples leave" in few.notes[-1]
    assert dstc.run(tmp_path / "all", samples=x[[70, 149]], **QUICK).samples.out_of_range == 0
    with pytest.raises(dstc.InputError, match="clipped"):
        dstc.run(tmp_path / "few", x[70:71], backend="model")


def test_an_input_calibrates_in_the_samples_place(model):
    options = {"samples": 6 * images(4), "top": "accelerator", "dtype": "uint8", **QUICK}
    assert dstc.run(model, images(1), **options).samples.out_of_range == 4


def test_layer_by_layer_a_sample_with_a_vanishing_nan_is_counted(tmp_path):
    x, w = np.ones((5, 4), np.float32), np.eye(4, dtype=np.float32)[:, :3]
    x[2, 3] = np.nan
    onnx.save(
        model_of([make_node("MatMul", ["x", "w"], ["y"])], {"x": x[:1]}, {"w": w}),
        tmp_path / "m.onnx",
    )
    assert dstc.run(tmp_path / "m.onnx", samples=x, **QUICK).samples.out_of_range == 1


def test_memory_does_not_grow_with_the_samples(tmp_path):
    x, w = np.ones((1, 4096), np.float32), np.ones((4096, 2), np.float32)
    onnx.save(
        model_of([make_node("MatMul", ["x", "w"], ["y"])], {"x": x}, {"w": w}), tmp_path / "m.onnx"
    )

    def peak(count):
        np.save(tmp_path / "x.npy", x.repeat(count, 0))
        tracemalloc.start()
        dstc.run(tmp_path / "m.onnx", samples=tmp_path / "x.npy", labels=[0] * count, **QUICK)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(20)
    assert peak(1600) < peak(600) + 1000 * x.nbytes / 8


@pytest.mark.parametrize(
    ("file", "values", "words"),
    [
        ("labels.npy", np.zeros(39, int), "39 labels for 40 samples"),
        ("labels.npy", np.zeros((40, 10)), "one class number for each"),
        ("labels.npy", np.full(40, 0.5), "whole numbers"),
        ("labels.npy", np.full(40, -1), "whole numbers"),
        ("labels.npy", np.full(40, "cat"), "whole numbers"),
        ("labels.npy", np.full(40, 10), "class 10, and the model scores 10"),
        ("x.npy", np.zeros((40, 6, 6, 4)), "as Nx4x6x6"),
        ("x.npy", np.zeros((4, 6, 6)), "as Nx4x6x6"),
        ("x.npy", np.zeros((0, 4, 6, 6)), "give some samples"),
        ("x.npy", np.float32(1), "a scalar"),
        ("x.npy", np.full((40, 4, 6, 6), "a"), "give float32"),
        ("x.npy", np.full(40, None), "cannot be read"),
    ],
)
def test_bad_data_gets_one_line_and_no_output(cli, model, files, tmp_path, file, values, words):
    np.save(tmp_path / file, values)
    outcome = cli("run", model, *files, "--backend", "model", "-o", tmp_path / "y.npy")
    assert outcome.refused(file, words) and not list(tmp_path.glob("*y.npy"))


def test_flags_that_do_not_fit_are_refused(cli, model, files, tmp_path):
    np.savez(layer := tmp_path / "layer.npz", a=np.eye(4), b=np.eye(4))
    assert cli("run", model, *files[2:]).refused("--labels needs --samples")
    assert cli("run", model, *files, "--simulate", 0).refused("1 or more")
    assert cli("run", model, *files, "-o", files[1]).refused("would replace")
    assert cli("run", model, *files, "--wave", tmp_path / "w.fst").refused("--simulate 1")
    assert cli("run", layer, *files).refused("takes no --samples")
    assert cli("sweep", layer, *files).refused("only a model takes --samples")


def test_a_sweep_draws_accuracy_against_cycles(model, files, tmp_path, monkeypatch):
    monkeypatch.setenv("DSTC_CACHE", str(tmp_path / "cache"))
    (tmp_path / "some.json").write_text('{"version": 1, "layers": {"conv2": 0.9}}')
    prunings = [0.8, 0, "balanced:0.8:16", "2:4", tmp_path / "some.json"]
    written = {"report": tmp_path / "r.html", "csv": tmp_path / "r.csv", "plot": tmp_path / "r.svg"}
    data = {"samples": files[1], "labels": files[3], "area": False, **QUICK}
    study = dstc.sweep(model, prune=prunings, jobs=1, **data, **written)
    runs = [point.run for point in study.points]
    assert runs[1].accuracy == 0.75 > runs[0].accuracy and runs[4].cycles < runs[1].cycles
    lines = {line.get_label().strip(): line for line in accuracy_plot(study).axes[0].lines}
    assert [*lines] == ["plain", "balanced over 16 k", "2:4", "some.json", "the model as given"]
    assert lines["plain"].get_xydata().tolist() == [[r.cycles, r.accuracy] for r in runs[1::-1]]
    assert "Accuracy against cycles" in written["report"].read_text()
    assert "mean cycles" in written["plot"].read_text()
    assert {
        row["baseline_accuracy"] for row in csv.DictReader(written["csv"].read_text().splitlines())
    } == {"0.75"}
    compared = dstc.compare(model, engine=["dense", "decoupled"], prune="2:4", **data)
    assert [design.accuracy for design in compared.designs] == [runs[3].accuracy] * 2

    np.save(files[3], own_answers(model, np.load(files[1])))
    again = dstc.sweep(model, prune=0, jobs=1, **data)
    assert again.resumed == 0 and again.designs[0].accuracy == 1
