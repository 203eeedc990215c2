"""A pruning for each layer, a budget of accuracy, and the ways back to ONNX and PyTorch."""

import json
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import dstc
from dstc.networks.budget import Measurement, spend
from dstc.tests.classifiers import LAYERS, classifier, images, own_answers, quantised
from dstc.tests.onnx_models import model_of, whole

pytestmark = pytest.mark.filterwarnings("ignore::dstc.DstcWarning")
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "net.onnx")


def test_balancing_each_k_is_faster_than_plain_pruning_on_the_example_convolutions():
    gains = []
    for file in sorted(EXAMPLES.glob("layers/resnet18_*.npz")):
        layer = dict(np.load(file))
        w = np.random.default_rng(0).normal(size=layer["w"].shape)[:64]
        options = {"stride": layer["stride"].tolist(), "padding": layer["padding"].tolist()}
        plain, balanced = (
            dstc.conv(layer["x"], w, prune=each, backend="model", **options).cycles
            for each in (0.75, "balanced:0.75:1")
        )
        gains.append(plain / balanced)
    assert len(gains) == 7 and geometric_mean(gains) > 1.15


@pytest.mark.parametrize("top", ["core", "accelerator"])
def test_a_file_prunes_only_the_layers_that_it_names(model, tmp_path, top):
    file = tmp_path / "layers.json"
    file.write_text(json.dumps({"version": 1, "layers": {"conv2": "balanced:0.75", "fc": "2:4"}}))
    run = dstc.run(model, images(1), prune=file, top=top, backend="model")
    densities = {layer.name: layer.densities[1] for layer in run.layers}
    assert [densities[name] for name in LAYERS] == [1, 0.25, 0.5]


def test_a_folder_of_layers_takes_a_pruning_for_each(tmp_path):
    for name in "one", "two":
        np.savez(tmp_path / f"{name}.npz", a=np.eye(8), b=np.arange(1, 65.0).reshape(8, 8))
    run = dstc.run(tmp_path, prune={"two": 0.75}, backend="model")
    assert [layer.densities[1] for layer in run.layers] == [1, 0.25]
    for path in tmp_path, tmp_path / "one.npz":
        with pytest.raises(dstc.InputError, match="named 'three'; use 'one'"):
            dstc.run(path, prune={"three": 0.5}, backend="model")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"version": 1, "layers": {"conv3": 0.5}}', "named 'conv3'; use 'conv1'"),
        ('{"version": 1, "layers": {"pool": 0.5}}', "named 'pool'"),
        ('{"version": 1, "layers": {"fc": 50}}', "layer 'fc': cannot prune"),
        ('{"version": 1, "layers": {"fc": 0.5, "fc": 0.6}}', "twice"),
        ('{"version": 1, "layers": [0.5]}', "not a table"),
        ('{"version": 2, "layers": {}}', "upgrade"),
        ('{"fc": 0.5}', '"version": 1'),
    ],
)
def test_a_bad_file_of_prunings_is_refused(cli, model, tmp_path, text, words):
    (file := tmp_path / "layers.json").write_text(text)
    assert cli("compile", model, "-o", tmp_path / "out", "--prune", file).refused(file, words)


@pytest.mark.parametrize("form", [None, "QDQ", "QOperator"])
@pytest.mark.parametrize("pruning", ["0.6", "balanced:0.7:4"])
def test_the_written_model_runs_as_the_original_does_with_prune(model, tmp_path, form, pruning):
    path = quantised(model, tmp_path / "q.onnx", form) if form else model
    facts = dstc.prune(path, pruning, written := tmp_path / "pruned.onnx")
    assert len(facts["layers"]) == 3 and all(0.59 < x["sparsity"] < 0.73 for x in facts["layers"])
    own = dstc.run(written, images(1), backend="model")
    flagged = dstc.run(path, images(1), backend="model", prune=pruning)
    np.testing.assert_array_equal(own.output, flagged.output)
    assert own.cycles == flagged.cycles and own.drift.relative_error < flagged.drift.relative_error


def test_weights_are_traced_to_their_initializer_and_shared_ones_are_left(tmp_path):
    x, w = whole(8, 8), np.random.default_rng(0).normal(size=(3, 8, 8)).astype(np.float32)
    nodes = [
        make_node("Reshape", ["flat", "shape"], ["square"]),
        make_node("Transpose", ["square"], ["turned"]),
        make_node("MatMul", ["x", "turned"], ["a"], "traced"),
        make_node("MatMul", ["left", "a"], ["b"], "on the left"),
        make_node("MatMul", ["b", "tied"], ["c"], "shared"),
        make_node("Add", ["c", "tied"], ["y"]),
    ]
    weights = {"flat": w[0].ravel(), "shape": [8, 8], "left": w[1], "tied": w[2]}
    onnx.save(model_of(nodes, {"x": x}, weights), path := tmp_path / "m.onnx")
    facts = dstc.prune(path, "2:4", tmp_path / "p.onnx", save_layers=tmp_path / "p.json")
    assert facts["notes"] == ["shared: not pruned in the file, as other nodes read its weights too"]
    flagged = dstc.run(path, x, backend="model", prune=tmp_path / "p.json")
    assert [layer.densities[1] for layer in flagged.layers] == [0.5, 0.5, 1]
    np.testing.assert_array_equal(
        dstc.run(tmp_path / "p.onnx", x, backend="model").output, flagged.output
    )


def test_a_budget_goes_where_it_saves_the_most_cycles():
    """Both layers lose a point for each 0.1 of sparsity, and one has nine times the cycles."""

    def measure(choice):
        small, large = (choice.get(name, 0) for name in ("small", "large"))
        lost = round(100 * (small + large))
        return Measurement(100 * (1 - small) + 900 * (1 - large), 1 - lost / 1000, lost)

    limits = {"small": 0.9, "large": 0.8}
    assert spend(measure, measure({}), limits, 0.925)[0] == {"large": 0.75}
    assert spend(measure, measure({}), limits, 0.89)[0] == {"small": 0.25, "large": 0.8}
    assert spend(measure, measure({}), limits, 1) == ({}, measure({}))


def test_a_budget_holds_and_its_file_repeats_the_result(cli, model, tmp_path):
    np.save(x := tmp_path / "x.npy", images(60))
    np.save(y := tmp_path / "y.npy", own_answers(model, np.load(x)))
    data, file = ("--samples", x, "--labels", y, "--simulate", 1), tmp_path / "layers.json"
    flags = "--prune", "balanced:0.6", "--budget", 0.15, "--save-layers", file
    facts = json.loads(cli("prune", model, *data, *flags, "--json").out)
    assert facts["baseline_accuracy"] == 1 and 0.85 <= facts["accuracy"] < 1
    assert facts["mean_cycles"] < facts["unpruned_cycles"]
    run = dstc.run(model, samples=x, labels=y, simulate=1, prune=file, backend="model")
    assert (run.accuracy, run.cycles) == (facts["accuracy"], facts["mean_cycles"])
    assert f"{run.accuracy:.2%}" in cli("prune", model, *data, "--prune", file).out


def test_the_prune_command_refuses_what_it_cannot_do(cli, model, tmp_path):
    start = "prune", model, "--prune", 0.5
    assert cli(*start, "--budget", 0.01).refused("--samples and --labels")
    assert cli(*start, "-o", model).refused("would replace")
    assert cli(*start, "-o", tmp_path / "p.pt").refused("end the name in .onnx")
    with pytest.raises(dstc.InputError, match="share below 1"):
        dstc.prune(model, 0.5, budget=1, samples=images(1), labels=[0])


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("pruning", ["2:4", 0.7, "balanced:0.8:1", "balanced:0.6:16"])
def test_pytorch_gets_the_masks_of_the_written_model_and_keeps_them(tmp_path, pruning):
    import torch
    from torch import nn
    from torch.nn.utils import prune

    torch.manual_seed(0)
    inner = nn.Sequential(nn.Conv2d(40, 64, 3, groups=2), nn.Flatten())
    net, x = nn.Sequential(nn.Conv2d(4, 40, 3), inner, nn.Linear(256, 10)), torch.randn(2, 4, 6, 6)
    torch.onnx.export(net, (x,), path := tmp_path / "net.onnx", dynamo=False)
    dstc.prune(path, pruning, tmp_path / "pruned.onnx", save_layers=tmp_path / "layers.json")
    written = {
        each.name: onnx.numpy_helper.to_array(each)
        for each in onnx.load(tmp_path / "pruned.onnx").graph.initializer
    }
    masks = dstc.prune_module(net, tmp_path / "layers.json" if pruning == 0.7 else pruning)
    assert list(masks) == ["0", "1.0", "2"] and prune.is_pruned(net)
    net(x).sum().backward()
    torch.optim.SGD(net.parameters(), 0.1).step()
    for name in masks:
        weight = prune.remove(net.get_submodule(name), "weight").weight.detach().numpy()
        np.testing.assert_array_equal(weight != 0, written[f"{name}.weight"] != 0)
        assert (weight != written[f"{name}.weight"]).any()
    with pytest.raises(dstc.InputError, match="named 'conv'"):
        dstc.prune_module(net, {"conv": 0.5})
