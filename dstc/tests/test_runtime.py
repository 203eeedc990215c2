"""The C runtime, built with the host's compiler and run on the simulated Verilog."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

import dstc
from dstc.tests.onnx_models import model_of, whole
from dstc.tests.random_models import sparse_input
from dstc.tests.test_compile import FLOAT, INTEGER, compiled, split_model
from dstc_model.config import Config
from dstc_synth import tools
from dstc_verif.accelerator.compiled import build

EXAMPLE = Path(__file__).parents[2] / "examples" / "c"
WARNINGS = "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wconversion", "-O2"
INTEGER = INTEGER | {"top": "accelerator", "window": None}
SHAPE = 2, 3, 5, 7


def cc(*arguments):
    command = ["cc", *WARNINGS, *map(str, arguments)]
    subprocess.run(command, env=os.environ | tools.environment("verilator"), check=True)


def harness(folder, design):
    """A function from inputs to what `runtime_harness.c` prints, and to its outputs."""
    out, simulator = folder / "out", build(Config.of(**design))._name
    sources = Path(__file__).with_name("runtime_harness.c"), EXAMPLE / "simulated.c"
    cc(f"-I{out}", f"-I{EXAMPLE}", *sources, *out.glob("*.c"), simulator, "-o", folder / "harness")

    def run(*inputs):
        given = b"".join(each.astype(np.float32).tobytes() for each in inputs)
        done = subprocess.run(
            [folder / "harness", out / "image.bin"], input=given, capture_output=True
        )
        return done.stderr.decode(), np.frombuffer(done.stdout, np.float32)

    return run


def one_part(name="x"):
    nodes = [
        make_node("Conv", [name, "w", "b"], ["a"], strides=[2, 3], pads=[1] * 4),
        make_node("MaxPool", ["a"], ["y"], kernel_shape=[2, 1]),
    ]
    return model_of(nodes, {name: whole(*SHAPE)}, {"w": whole(9, 3, 3, 3) / 7, "b": whole(9)})


@pytest.mark.parametrize("design", [FLOAT, INTEGER], ids=["float", "integer"])
def test_c_gives_the_bits_and_the_cycles_of_a_run(design, tmp_path):
    name = 'x*/"\n??/\\\u00e9'
    sample = whole(*SHAPE, low=-254, high=254) / 64
    sample.flat[0] = 127 / 32  # so an integer's step is 1/32, and half of the values are ties
    compiled(tmp_path, one_part(name), sample, **design)
    inputs = [sparse_input(SHAPE, 0.5), sample]
    said, outputs = harness(tmp_path, design)(*inputs)
    runs = [dstc.run(tmp_path / "out", x) for x in inputs]
    assert outputs.tobytes() == b"".join(run.output.tobytes() for run in runs)
    cycles = "".join(f"{name}: {run.cycles} cycles, 0 clipped\n" for run in runs)
    assert said == cycles + "all refusals held\n"


@pytest.mark.parametrize("design", [FLOAT, INTEGER], ids=["float", "integer"])
def test_c_is_told_how_many_values_left_their_range(design, tmp_path):
    """The sample's two channels cancel. The ReLU's clip is the model's own, and is not counted."""
    nodes = [
        make_node("Conv", ["x", "w"], ["a"]),
        make_node("Relu", ["a"], ["b"]),
        make_node("Conv", ["b", "v"], ["y"]),
    ]
    sample, x = np.ones((1, 2, 3, 3), np.float32), np.zeros((1, 2, 3, 3), np.float32)
    weights = {"w": np.float32([4096, -4095]).reshape(1, 2, 1, 1), "v": np.ones((1, 1, 1, 1), "f")}
    compiled(tmp_path, model_of(nodes, {"x": x}, weights), sample, **design)
    x[0, 0, 0], x[0, 1, 1] = 100, 100
    assert harness(tmp_path, design)(x)[0].splitlines()[0].endswith(" cycles, 3 clipped")
    with pytest.raises(dstc.InputError, match="value"):
        dstc.run(tmp_path / "out", x, backend="golden")


def test_the_caller_works_between_the_parts(tmp_path):
    facts, x = compiled(tmp_path, split_model()), whole(*SHAPE)
    assert [each["name"] for each in facts["parts"][1]["inputs"]] == ["b", "a"]
    run = harness(tmp_path, FLOAT)
    a = run(x)[1]
    scores = run(x, 1 / (1 + np.exp(-a)), a)[1][len(a) :].reshape(2, 5)
    wanted = dstc.run(tmp_path / "out", x, backend="golden").output
    np.testing.assert_allclose(np.exp(scores) / np.exp(scores).sum(1, keepdims=True), wanted, 1e-3)


def test_other_hardware_is_refused_before_anything_starts(tmp_path):
    compiled(tmp_path, one_part(), scratchpad=16)
    said, outputs = harness(tmp_path, FLOAT)(whole(*SHAPE))
    assert said == "other hardware, and no register was written\n" and not outputs.size


def test_it_needs_no_library(tmp_path):
    compiled(tmp_path, one_part())
    free = "-ffreestanding", "-fno-stack-protector", "-nostdlib", "-shared", "-fPIC", "-Wl,-z,defs"
    cc(*free, *(tmp_path / "out").glob("*.c"), "-o", tmp_path / "alone.so")
    assert (tmp_path / "alone.so").stat().st_size
