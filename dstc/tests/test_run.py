import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import dstc
from dstc import extras

ROOT = Path(__file__).parents[2]
MODEL = ("--backend", "model")


@pytest.fixture
def topology(tmp_path):
    (path := tmp_path / "net.csv").write_text("Layer,M,N,K,Sparsity,\n=g,3,5,16,\nh,40,8,8,2:4,\n")
    return path


def test_a_layer_file_is_the_convolution_that_it_holds(cli, tmp_path):
    path = ROOT / "examples/layers/resnet18_layer3_0_downsample.npz"
    report = json.loads(cli("run", path, *MODEL, "--json", "-o", tmp_path / "y.npy").out)
    with np.load(path) as layer:
        direct = dstc.conv(layer["x"], layer["w"], stride=2, backend="model")
    assert (report["name"], report["cycles"]) == (path.stem, direct.cycles)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), direct.output)
    assert cli("run", path, "--dtype", "int8").refused(path, "quantise")


def test_a_topologys_totals_add_up(topology):
    network = dstc.run(topology, backend="model")
    assert [layer.useful_macs for layer in network.layers] == [3 * 5 * 16, 40 * 8 * 4]
    assert network.dense_cycles == (3 * 5 * 16 + 40 * 8 * 8) / 64
    assert network.cycles == sum(layer.cycles for layer in network.layers)
    assert network.cycles == sum(network.breakdown.values())
    assert network.speedup == network.dense_cycles / network.cycles
    assert network.utilization == network.useful_macs / network.cycles / 64
    assert network.to_json().keys() > network.layers[0].to_json().keys()
    assert not network.verified


def test_a_topology_on_the_rtl_says_that_its_values_were_made_up(cli, topology):
    printed = cli("run", topology, "--density", "0.5,0.25").out
    assert "made up, at densities 0.5 and 0.25" in printed
    assert "the RTL's output equals" in printed
    assert "h: the weights were pruned to the file's 2:4" in printed
    assert f" {dstc.run(topology, density=(0.5, 0.25), backend='model').cycles} " in printed


def test_memory_does_not_grow_with_the_number_of_layers(topology, monkeypatch):
    monkeypatch.setattr("dstc.running.runner.MAX_LAYERS_AT_ONCE", 1)  # or the peak is by chance

    def peak(layers):
        topology.write_text("g,512,512,1\n" * layers)
        tracemalloc.start()
        try:
            dstc.run(topology, backend="model")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    dstc.run(topology, backend="model")  # compiles the models
    assert peak(12) < peak(2) + 512 * 512 * 4


def test_an_impossible_layer_is_refused_before_the_first_runs(cli, topology, monkeypatch):
    monkeypatch.delattr("dstc.running.runner.Runner.run")
    topology.write_text("Layer,M,N,K\ng,1,1,1\nh,1000000,1000000,1")
    assert cli("run", topology).refused(topology, "line 3", "limit")


@pytest.mark.parametrize("density", ["0.5", "50,25", "0,5,0,25", "nan,1", "a,b"])
def test_a_bad_density_is_refused(cli, topology, density):
    assert cli("run", topology, "--density", density).refused(density, "two shares")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["net.csv", "-o", "y.npy"], "takes no --output"),
        (["layer.npz", "--input", "x.npy"], "takes no --input"),
        (["model.onnx", "--density", "1,1"], "takes no --density"),
        (["model.onnx", "--input", "a=x.npy", "--input", "y.npy"], "name each input once"),
        (["model.pt"], "unknown kind"),
        (["missing.onnx"], "no such file"),
    ],
)
def test_a_bad_command_is_refused(cli, arguments, cause):
    assert cli("run", *arguments).refused(cause)


def test_a_missing_library_is_named_with_its_install_command(cli, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    assert cli("run", "model.onnx").refused("pip install onnx")
    with pytest.raises(dstc.ToolError, match="pip install torch"):
        dstc.record_layers(None, None, "layers")


def test_the_golden_model_alone_prints_no_speed(cli, topology, tmp_path):
    np.savez(layer := tmp_path / "layer.npz", a=np.eye(4), b=np.eye(4))
    for file in layer, topology:
        outcome = cli("run", file, "--backend", "golden")
        assert outcome.status == 0 and "the golden model ran alone" in outcome.out
        assert "M x N x K" in outcome.out and "speedup" not in outcome.out
        assert json.loads(cli("run", file, "--backend", "golden", "--json").out)["speedup"] is None
    assert cli("run", topology, "--schedule", "S0: i, j, k").refused("takes no --schedule")
