"""What a release offered still works, and what it stored still opens. Additions are free."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dstc
from dstc.files.schedules import read_schedule, schedule_json
from dstc_model.compiler import Layer, compile_chain
from dstc_model.config import Config
from dstc_model.isa import assembly, executor
from dstc_model.isa.registers import Launch
from dstc_verif import arithmetic, formal
from dstc_verif.accelerator.compiled import CompiledAccelerator

RELEASES = Path(__file__).with_name("releases")
RECORD = runpy.run_path(str(RELEASES / "record.py"))


def stored(argument, pattern):
    """Run a test on each file of any release that matches."""
    paths = sorted(RELEASES.glob(f"[0-9]*/{pattern}"))
    assert paths
    return pytest.mark.parametrize(
        argument, paths, ids=lambda path: str(path.relative_to(RELEASES))
    )


def beside(path, suffix):
    return path.with_name(f"{path.stem}_{suffix}")


def assert_same_bits(output, path):
    wanted = np.load(beside(path, "output.npy"))
    assert (output.shape, output.dtype) == (wanted.shape, wanted.dtype)
    assert output.tobytes() == wanted.tobytes()


def assert_no_slower(run, path):
    """But for filling the accelerator's pipelines, which have since become deeper."""
    filling = 10 * (run.latency is not None)
    released = int(beside(path, "cycles.txt").read_text())
    assert run.verified and run.cycles <= 1.01 * released + filling


@pytest.mark.parametrize("part", RECORD["OFFER"], ids=lambda part: part.__name__)
def test_nothing_that_was_offered_is_gone(part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lists = RELEASES.glob(f"*/{part.__name__}.txt")
    offered = {fact for path in lists for fact in path.read_text().splitlines()}
    assert offered and not offered - set(part())


@stored("layer", "*.npz")
def test_a_layer_file_gives_the_same_bits(layer):
    assert_same_bits(dstc.run(layer, backend="model").output, layer)


@stored("layer", "labelled.npz")
def test_a_layer_file_keeps_its_labels(layer, tmp_path):
    shutil.copy(layer, tmp_path)
    (facts,) = dstc.run(tmp_path, backend="model").to_json()["layers"]
    assert (facts["name"], facts["config"]["dtype"]) == ("scores", "bf16")


@stored("path", "*schedule.json")
def test_a_schedule_file_opens_whole_and_is_no_slower(path):
    fields = json.loads(path.read_text())
    del fields["version"]
    assert schedule_json(read_schedule(path)).items() >= fields.items()
    layer = path.with_name(f"{RECORD['SCHEDULED_LAYERS'][path.stem]}.npz")
    run = dstc.run(layer, schedule_file=path, **fields["config"])
    assert_no_slower(run, path)
    assert_same_bits(run.output, layer)


@stored("path", "overlay.json")
def test_a_schedule_that_overlays_tiles_is_no_slower(path):
    graph = path.with_name("graph.mtx")
    run = dstc.gemm(graph, graph, schedule_file=path, **json.loads(path.read_text())["config"])
    assert_no_slower(run, path)
    assert_same_bits(run.output.toarray(), path)


@pytest.mark.parametrize("backend", ["rtl", "model", "golden"])
@stored("index", "*/compiled.json")
def test_a_compiled_folder_gives_the_same_bits_and_is_no_slower(index, backend):
    folder = index.parent
    run = dstc.run(folder, beside(folder, "input.npy"), backend=backend)
    assert_same_bits(run.output, folder)
    if backend == "rtl":
        assert_no_slower(run, folder)


@stored("table", "energy_table.json")
def test_an_energy_table_gives_the_same_energy(table):
    run = dstc.run(table.with_name("gemm.npz"), backend="model", energy_table=table)
    assert run.energy == pytest.approx(json.loads(table.with_name("gemm_energy.json").read_text()))


@stored("job", "*job")
def test_an_emitted_job_runs_on_the_rtl_and_the_executor(job):
    facts = json.loads((job / "job.json").read_text())
    config, launch = Config.of(**facts["config"]), Launch(**facts["registers"])
    on_rtl, executed = (np.fromfile(job / "image.bin", np.uint8) for _ in range(2))
    program = assembly.assemble((job / "program.s").read_text())
    assert program and on_rtl[launch.program :].tobytes().startswith(program)
    assert assembly.assemble(assembly.disassemble(program)) == program
    with CompiledAccelerator(config) as accelerator:
        assert not accelerator.run(on_rtl, launch).fault
    executor.execute(config, executed, launch)
    for memory in on_rtl, executed:
        output = memory[launch.output_start : launch.output_end]
        assert output.tobytes() == (job / "expected.bin").read_bytes()


def test_the_manuals_chain_of_layers():
    x, w1, w2 = (np.ones(shape, np.float16) for shape in [(1, 3, 8, 8), (4, 3, 3, 3), (2, 4, 3, 3)])
    layers = [Layer(w1, padding=(1, 1, 1, 1), relu=True), Layer(w2, stride=(2, 2))]
    job = compile_chain(x, layers, Config.of(top="accelerator"))
    memory = job.image.copy()
    executor.execute(job.config, memory, job.launch)
    assert job.output(memory)[0, 0, 1, 1] == 4 * 9 * 27


def test_the_manuals_sign_off_is_where_it_was():
    assert callable(arithmetic.sign_off) and callable(formal.sign_off)
    usage = subprocess.check_output([sys.executable, "-m", "dstc_verif.signoff", "-h"], text=True)
    parts = "arithmetic", "proofs", "coverage", "mutants", "netlist", "generator", "soak", "--page"
    assert all(part in usage for part in parts)
