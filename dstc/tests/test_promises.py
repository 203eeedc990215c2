"""What a release offered still works, and what it stored still opens. Additions are free."""

import json
import runpy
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


@pytest.fixture(params=sorted(RELEASES.glob("[0-9]*")), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.mark.parametrize("part", RECORD["OFFER"], ids=lambda part: part.__name__)
def test_nothing_that_was_offered_is_gone(release, part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    offered = set((release / f"{part.__name__}.txt").read_text().splitlines())
    assert offered and not offered - set(part())


@pytest.mark.parametrize("name", ["gemm", "conv"])
def test_a_layer_file_gives_the_same_bits(release, name):
    output = dstc.run(release / f"{name}.npz", backend="model").output
    stored = np.load(release / f"{name}_output.npy")
    assert (output.shape, output.tobytes()) == (stored.shape, stored.tobytes())


def test_a_schedule_file_opens_whole_and_is_no_slower(release):
    path = release / "schedule.json"
    stored = json.loads(path.read_text())
    del stored["version"]
    assert schedule_json(read_schedule(path)).items() >= stored.items()
    run = dstc.run(release / "gemm.npz", schedule_file=path, **stored["config"])
    assert run.verified and run.output.tobytes() == np.load(release / "gemm_output.npy").tobytes()
    assert run.cycles <= int((release / "schedule_cycles.txt").read_text())


def test_an_emitted_job_runs_on_the_rtl_and_the_executor(release):
    job = release / "job"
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
