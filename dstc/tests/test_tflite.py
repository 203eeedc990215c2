"""A TFLite file is taken wherever an ONNX model is, or refused in one line."""

import os
import random

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import dstc
from dstc import extras
from dstc.frontends.models import baseline, load_model
from dstc.frontends.tflite import interpreter
from dstc.tests.tflite_models import FUSED, VALID, Net, assert_agree, in_litert

DAMAGED_FILES = 5000 if os.environ.get("DSTC_FULL") else 150


def classifier(dtype, batch=1):
    """The model, and its two outputs: a map, and the classes' shares."""
    net = Net(dtype)
    x = net.input(batch, 9, 8, 3, name="picture")
    x = net.conv(x, 8, 3, 3, 3, stride=(2, 2), fused=FUSED.RELU6, name="stem/Relu6;stem/Conv2D")
    y = net.conv(x, 1, 3, 3, 8, depthMultiplier=1, dilation=(2, 1), name="depthwise")
    x = net.op("ADD", x, y, coding=(0.06, -60), name="map", fusedActivationFunction=FUSED.RELU)
    y = net.op("RESHAPE", net.pool("MAX", x, 2, 2, (2, 2), name="pool"), [-1, 32])
    y = net.dense(y, 5, 32, name="dense")
    return net, x, net.op("SOFTMAX", y, beta=1.0, coding=(1 / 256, -128), name="shares")


def one_layer(dtype=np.int8):
    net = Net(dtype)
    return net, net.conv(net.input(1, 4, 5, 3, name="x"), 6, 3, 3, 3, name="y")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float32"])
def test_a_network_is_one_part_whose_folder_runs_without_the_file(dtype, tmp_path, monkeypatch):
    net, *outputs = classifier(dtype)
    path = net.save(tmp_path / "net.tflite", *outputs)
    wanted = in_litert(path, net.inputs)
    [part] = dstc.compile(path, tmp_path / "out")["parts"]
    assert [(x["name"], tuple(x["shape"])) for x in part["inputs"]] == [("picture", (1, 9, 8, 3))]
    path.unlink()
    monkeypatch.setattr(extras, "find_spec", lambda name: name.startswith("onnx") or None)
    run = dstc.run(tmp_path / "out", net.inputs, backend="golden")
    assert_agree(run.outputs, wanted, steps=2, share=5e-3)
    assert {"stem/Relu6", "pool", "dense"} <= {layer.name for layer in run.layers}
    assert {node.operator for node in run.host_nodes} <= {"Softmax", "QuantizeLinear"}


@pytest.mark.parametrize("top", ["core", "accelerator"])
def test_a_run_is_in_integers_and_is_measured_against_the_interpreter(top, tmp_path):
    net, scores, _ = classifier(np.int8)
    path = net.save(tmp_path / "net.TFLITE", scores)
    run = dstc.run(path, {"picture": net.inputs[0]}, top=top, backend="golden", prune=0.5)
    error = run.outputs["map"].astype(int) - in_litert(path, net.inputs)["map"]
    assert run.drift.independent and run.drift.max_error == np.abs(error).max() > 2
    assert run.layers and not any(layer.config.dtype.floating for layer in run.layers)


def test_a_flattened_map_is_multiplied_in_integers_on_the_core(tmp_path):
    net, y = one_layer()
    path = net.save(tmp_path / "net.tflite", net.dense(y, 7, 120))
    run = dstc.run(path, net.inputs, backend="golden")
    assert [layer.config.dtype.floating for layer in run.layers] == [False, False]
    assert run.drift.max_error <= 1


def test_a_hybrid_model_runs_in_floats(tmp_path):
    net = Net(np.float32)
    x = net.conv(net.input(1, 4, 5, 3), 6, 3, 3, 3, w=net.weights(6, 3, 3, 3, dtype=np.int8))
    y = net.dense(x, 7, 120, net.weights(7, 120, axis=None, dtype=np.int8))
    run = dstc.run(
        net.save(tmp_path / "net.tflite", y), net.inputs, top="accelerator", backend="golden"
    )
    assert run.config.dtype.floating and len(run.layers) == 2
    assert 0 < run.drift.relative_error < 0.02


def test_compare_takes_a_file(cli, tmp_path):
    net, y = one_layer()
    np.save(x := tmp_path / "x.npy", net.inputs[0])
    options = "--input", x, "--backend", "model", "--no-area", "--engine", "decoupled"
    outcome = cli("compare", net.save(tmp_path / "net.tflite", y), *options)
    assert outcome.status == 0 and "decoupled" in outcome.out


def test_an_open_batch_takes_several_images(tmp_path):
    net, *outputs = classifier(np.int8, batch=-1)
    path, images = net.save(tmp_path / "net.tflite", *outputs), net.values((3, 9, 8, 3), np.int8)
    dstc.compile(path, tmp_path / "out")
    for model in path, tmp_path / "out":
        run = dstc.run(model, images, backend="golden")
        assert_agree(run.outputs, in_litert(path, [images]), steps=2)


def test_a_batch_that_the_graph_depends_on_is_fixed(tmp_path):
    net = Net(np.float32)
    path = net.save(tmp_path / "net.tflite", net.op("RESHAPE", net.input(-1, 4, 3), [3, -1]))
    with pytest.raises(dstc.InputError, match="is 2x4x3; give it as 1x4x3"):
        dstc.run(path, np.ones((2, 4, 3)), backend="golden")


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int64"])
def test_a_quantised_input_takes_only_its_own_integers(dtype, tmp_path):
    net, y = one_layer()
    dstc.compile(path := net.save(tmp_path / "net.tflite", y), tmp_path / "out")
    for model in path, tmp_path / "out":
        with pytest.raises(dstc.InputError, match=r"give int8, .* round\(x / 0.03125\) - 9$"):
            dstc.run(model, np.ones((1, 4, 5, 3), dtype), backend="golden")


def test_weights_after_the_flatbuffer_and_codes_in_the_newer_field_are_read(tmp_path):
    net, y = one_layer()
    wanted = load_model(path := net.save(tmp_path / "net.tflite", y))
    buffer, net.model.operatorCodes[0].deprecatedBuiltinCode = net.model.buffers[1], 0
    data, buffer.data, buffer.offset, buffer.size = buffer.data, None, 4096, buffer.data.size
    path.write_bytes(net.save(path, y).read_bytes().ljust(4096) + data.tobytes())
    graph = load_model(path)
    assert graph.nodes == wanted.nodes
    np.testing.assert_equal(graph.weights, wanted.weights)


def test_tensors_of_one_name_stay_apart(tmp_path):
    net = Net(np.float32)
    x = net.input(3, name="same")
    outputs = net.op("NEG", x, name="same"), net.op("RESHAPE", x, [3], name="same")
    run = dstc.run(net.save(tmp_path / "net.tflite", *outputs), net.inputs, backend="golden")
    np.testing.assert_equal([*run.outputs.values()], [-net.inputs[0], net.inputs[0]])
    assert run.drift.max_error == 0


def changed(part, **fields):
    """What changes these fields of `one_layer`'s operator, options, code or weights."""

    def change(net, y):
        operator, weights = net.graph.operators[0], net.graph.tensors[1]
        parts = {"operator": operator, "options": operator.builtinOptions, "weights": weights}
        parts |= {"code": net.model.operatorCodes[0], "scales": weights.quantization}
        vars({**parts, "input": net.graph.tensors[0]}[part]).update(fields)
        return y

    return change


REFUSED = {
    "nor the host has SVDF, TILE": lambda net, y: net.op("TILE", net.op("SVDF", y)),
    "the custom 'Mine'": changed("code", builtinCode=32, customCode="Mine"),
    "BuiltinOperator 999": changed("code", builtinCode=999),
    "TANH is fused": changed("options", fusedActivationFunction=FUSED.TANH),
    "of type INT4": changed("weights", type=schema.TensorType.INT4),
    "sparse format": changed("weights", sparsity=schema.SparsityParametersT()),
    "depends on the values": lambda net, y: net.op("RESHAPE", y, net.input(2, dtype="int32")),
    "one scale": lambda net, y: net.pool("AVERAGE", y, 2, 2, coding=(1, 0)),
    "StrideH and StrideW are (0, 1)": changed("options", strideH=0),
    "larger than its input": changed("options", padding=VALID, dilationHFactor=2),
    "2 GiB": changed("options", dilationHFactor=2**30),
    "input 'x': the job's memory": changed("input", shape=[1, 2**30, 2**30, 3]),
    "do not suit 4 channels": changed("input", shape=[1, 4, 5, 4]),
    "in 162 bytes": changed("weights", shape=[6, 3, 3, 2**30]),
    "do not suit its axis 1": changed("scales", quantizedDimension=1),
    "not finite": changed("scales", scale=[np.nan] * 6),
    "have no number 77": changed("operator", inputs=[0, 77]),
    "nothing makes 'y'": changed("operator", inputs=[3, 1, 2]),
    "lacks the option": changed("operator", builtinOptions=None),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_translated_gets_one_line(cause, cli, tmp_path):
    net, y = one_layer()
    path = net.save(tmp_path / "net.tflite", REFUSED[cause](net, y))
    assert cli("compile", path, "-o", tmp_path / "out").refused(path, cause)
    assert not (tmp_path / "out").exists()


def test_a_truncated_file_gets_one_line(cli, tmp_path):
    net, y = one_layer()
    net.model.operatorCodes[0].version = 3
    content = (path := net.save(tmp_path / "net.tflite", y)).read_bytes()
    for length in range(1, len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(dstc.InputError, match="cannot be read as a TFLite model"):
            load_model(path)
    assert cli("run", path).refused(path, "that it is complete")


def test_a_damaged_file_is_read_or_gets_one_line(tmp_path):
    net, *outputs = classifier(np.int8, batch=-1)
    words = np.fromfile(path := net.save(tmp_path / "net.tflite", *outputs), np.int32)
    draw, refused = random.Random(0), 0
    for _ in range(DAMAGED_FILES):
        damaged, place = words.copy(), draw.randrange(len(words))
        nearby = int(words[place]) ^ 1 << draw.randrange(31)
        damaged[place] = draw.choice([nearby, nearby, 0, -1, 1, 7, 2**31 - 1, -(2**31)])
        damaged.tofile(path)
        try:
            load_model(path)
        except dstc.InputError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
            refused += 1
    assert DAMAGED_FILES / 5 < refused < DAMAGED_FILES


def test_the_interpreter_may_refuse_or_crash(tmp_path, monkeypatch):
    net = Net(np.float32)
    y = net.op("GATHER", net.constant(3, 2), net.input(1, dtype="int32", coding=None), axis=0)
    graph = load_model(net.save(tmp_path / "net.tflite", y))
    inputs = dict.fromkeys(graph.inputs, np.int32([3]))
    with pytest.raises(dstc.InputError, match=r"interpreter cannot run it \(.*out of bounds"):
        baseline(graph, inputs)
    (crash := tmp_path / "crash.py").write_text(
        "import signal; signal.raise_signal(signal.SIGKILL)"
    )
    monkeypatch.setattr(interpreter, "__file__", crash)
    with pytest.raises(dstc.InputError, match=r"interpreter cannot run it \(Killed"):
        baseline(graph, inputs)


@pytest.mark.parametrize("package", ["onnx", "tflite", "ai-edge-litert"])
def test_a_missing_package_is_named(package, cli, tmp_path, monkeypatch):
    net, y = one_layer()
    np.save(x := tmp_path / "x.npy", net.inputs[0])
    monkeypatch.setattr(extras, "find_spec", lambda name: name != package.replace("-", "_") or None)
    outcome = cli("run", net.save(tmp_path / "net.tflite", y), "--input", x)
    assert outcome.refused(f"`pip install {package}`")
