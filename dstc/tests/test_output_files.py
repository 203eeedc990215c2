"""No command writes over its own files, and what it writes has the permissions one expects."""

import os
import stat
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import dstc
from dstc.files.clashes import JOB_FILES
from dstc.files.output import replacing
from dstc.tests.onnx_models import model_of

RUN = {"-o": "o.npy", "--wave": "o.vcd", "--emit": "o/image.bin"}
REPORTS = {"--report": "o.html", "--csv": "o.csv"}
MODEL = ["m.onnx", "weights", "constant", "a.npy"]
COMMANDS = {
    "gemm a.npy b.npy --c c.npy --schedule-file s.json": (
        ["a.npy", "b.npy", "c.npy", "s.json"],
        RUN,
    ),
    "conv a.npy b.npy --bias c.npy": (["a.npy", "b.npy", "c.npy"], RUN),
    "run l.npz --schedule-file s.json": (["l.npz", "s.json"], RUN | REPORTS),
    "run t.csv": (["t.csv"], REPORTS),
    "run m.onnx --input x=a.npy": (MODEL, RUN | REPORTS),
    "tune a.npy b.npy --c c.npy": (["a.npy", "b.npy", "c.npy"], {"-o": "o.json"}),
    "compare m.onnx t.csv --input a.npy --liberty c.lib": ([*MODEL, "t.csv", "c.lib"], REPORTS),
    "sweep a.npy b.npy --liberty c.lib": (["b.npy", "c.lib"], REPORTS | {"--plot": "o.png"}),
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        np.save(name, np.eye(2))
    np.savez("l.npz", a=np.eye(2), b=np.eye(2))
    Path("t.csv").write_text("g,2,2,2")
    Path("s.json").write_text('{"version": 1, "mnk": [2, 2, 2]}')
    Path("c.lib").write_text("library (c) {}")
    Path("o").mkdir()
    weights, constant = (outside(name) for name in ("weights", "constant"))
    nodes = [helper.make_node("Constant", [], ["y"], value=constant)]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [], [], [weights])), "m.onnx")


def outside(name):
    """A tensor whose values are in a file of its name."""
    tensor = numpy_helper.from_array(np.eye(2), name)
    Path(name).write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, name)
    tensor.ClearField("raw_data")
    return tensor


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("command", COMMANDS)
def test_no_output_replaces_an_input(cli, command, link):
    inputs, outputs = COMMANDS[command]
    for given in map(Path, inputs):
        for option, name in outputs.items():
            link(Path(name), given.absolute())
            outcome = cli(*command.split(), option, Path(name).parts[0])
            assert outcome.refused(name, "input"), (given, option)
            Path(name).unlink()


def test_an_input_under_its_own_name_or_another_path(cli):
    for name in "a.npy", "o/../b.npy", Path("a.npy").absolute():
        assert cli("gemm", "a.npy", "b.npy", "-o", name).refused(name, "an input")
    with pytest.raises(dstc.InputError, match="an input"):
        dstc.run("m.onnx", [np.eye(2), Path("a.npy")], output="a.npy")


@pytest.mark.parametrize(
    ("option", "later"), [("--emit=o", "o/2/job.json"), ("--wave=o.vcd", "o.2.vcd")]
)
def test_the_files_of_a_networks_later_layers_count(cli, option, later):
    Path("o/2").mkdir()
    Path(later).symlink_to(Path("t.csv").absolute())
    assert cli("run", "t.csv", option).refused(later, "an input")


def test_two_outputs_are_not_one_file(cli):
    Path("o.html").symlink_to("o.csv")
    assert cli("run", "l.npz", "--report=o.html", "--csv=o.csv").refused("--report", "--csv")
    for folder in "d.npy", "d.npy/job":
        assert cli("run", "l.npz", "-o=d.npy", "--emit", folder).refused("--output", "--emit")


def test_a_job_may_be_emitted_beside_its_inputs():
    before = set(Path().iterdir())
    small = {"array": "2x2", "tile": 8, "window": 4, "scratchpad": 8}
    for _ in range(2):
        dstc.gemm("a.npy", "b.npy", top="accelerator", emit=".", **small)
    assert set(Path().iterdir()) - before == set(map(Path, JOB_FILES))


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_permissions(mode):
    Path("c.npy").chmod(mode)
    dstc.gemm("a.npy", "b.npy", output="c.npy", backend="model")
    assert stat.S_IMODE(Path("c.npy").stat().st_mode) == mode
    with replacing("c.npy") as scratch:
        assert stat.S_IMODE(scratch.stat().st_mode) == 0o600


def test_a_new_file_follows_the_umask():
    usual = os.umask(0o027)
    try:
        dstc.run("l.npz", output="o.npy", csv="o.csv", report="o.html", backend="model")
    finally:
        os.umask(usual)
    assert {stat.S_IMODE(file.stat().st_mode) for file in Path().glob("o.*")} == {0o640}


def test_a_link_that_leads_nowhere_is_refused_beforehand(cli):
    Path("loop.npy").symlink_to("loop.npy")
    Path("lost.npy").symlink_to("missing/d.npy")
    assert cli("gemm", "a.npy", "b.npy", "-o", "loop.npy").refused("loop of")
    assert cli("gemm", "a.npy", "b.npy", "-o", "lost.npy").refused("does not exist")


@pytest.mark.parametrize("command", ["compile m.onnx -o o", "run l.npz --top accelerator --emit o"])
def test_a_folder_that_the_command_did_not_make_is_left_as_it_was(cli, command):
    (image := Path("o/image.bin")).write_text("firmware")
    assert cli(*command.split()).refused(image, "did not make")
    assert [(each, each.read_text()) for each in Path("o").iterdir()] == [(image, "firmware")]


def test_a_model_may_be_compiled_beside_other_files_and_then_again():
    x, node = np.eye(2, dtype=np.float32), helper.make_node("MatMul", ["x", "w"], ["y"])
    onnx.save(model_of([node], {"x": x}, {"w": x}), "fc.onnx")
    first = dstc.compile("fc.onnx", ".")
    Path("compiled.json").unlink()
    assert dstc.compile("fc.onnx", ".") == first
