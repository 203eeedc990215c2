"""`--top accelerator` on the command line."""

import csv
import json

import numpy as np
import pytest

import dstc
from dstc_model.config import Config
from dstc_model.isa.assembly import assemble
from dstc_model.isa.executor import execute
from dstc_model.isa.registers import Launch

SMALL = ["--top=accelerator", "--array=2x2", "--tile=8", "--window=4", "--scratchpad=8"]


@pytest.fixture
def a(tmp_path):
    np.save(tmp_path / "a.npy", np.triu(np.ones((11, 11))))
    return tmp_path / "a.npy"


def test_an_emitted_job_stands_alone(cli, a, tmp_path):
    job, d = tmp_path / "new" / "job", tmp_path / "d.npy"
    outcome = cli("gemm", a, a, *SMALL, "--emit", job, "-o", d, "--trace", "--json")
    run, facts = json.loads(outcome.out), json.loads((job / "job.json").read_text())
    assert run["verified"] and np.array_equal(np.load(d), np.load(a) @ np.load(a))
    assert (
        sum(run["breakdown"].values()) == run["cycles"] and run["useful_macs"] == np.load(d).sum()
    )

    memory, launch = np.fromfile(job / "image.bin", np.uint8), Launch(**facts["registers"])
    assert memory[launch.program :].tobytes().startswith(assemble((job / "program.s").read_text()))
    execute(Config.of(**facts["config"]), memory, launch)
    expected = (job / "expected.bin").read_bytes()
    assert memory[launch.output_start : launch.output_end].tobytes() == expected
    assert run["traffic"]["bytes_written"] == len(expected)
    assert len(outcome.err.splitlines()) == launch.length


def test_a_convolution_says_where_its_cycles_went(cli, tmp_path):
    np.save(x := tmp_path / "x.npy", np.ones((2, 2, 3, 3)))
    outcome = cli("conv", x, x, "--padding", 1, "--stride", 2, "--trace", *SMALL)
    assert all(word in outcome.out for word in ("SPCONV", "% loading", "bytes read", "bit for bit"))


def test_a_study_keeps_the_accelerators_figures(cli, a, tmp_path):
    table, report = tmp_path / "out.csv", tmp_path / "out.html"
    options = "--engine=decoupled", "--no-area", "--csv", table, "--report", report
    assert cli("compare", a, a, *SMALL, *options).status == 0
    run = json.loads(cli("gemm", a, a, *SMALL, "--json").out)
    (row,) = csv.DictReader(table.read_text().splitlines())
    figures = run["breakdown"] | run["traffic"]
    assert {key: int(row[key]) for key in figures} == figures
    assert "core overhead" in report.read_text()


def test_the_model_stands_in_for_the_rtl_and_says_so(cli, a):
    cycles = []
    for latency in 10, 200:
        command = "gemm", a, a, *SMALL, "--latency", latency
        rtl, model = (
            json.loads(cli(*command, "--backend", each, "--json").out) for each in ("rtl", "model")
        )
        assert model["estimated"] and not model["verified"] and not rtl["estimated"]
        assert model["latency"] == rtl["latency"] == latency
        assert all(model[key] == rtl[key] for key in ("useful_macs", "dropped_steps", "traffic"))
        assert model["cycles"] == pytest.approx(rtl["cycles"], rel=0.01)
        cycles.append(rtl["cycles"])
    assert cycles[1] >= cycles[0] + 3 * 190  # the program, the slabs and a write
    text = cli(*command, "--backend", "model").out
    assert f"about {model['cycles']:,}" in text and "are estimates" in text


def test_the_tuner_ranks_at_the_latency_that_is_given(a):
    options = {"top": "accelerator", "array": "2x2", "tile": 8, "latency": 300}
    tuning, run = dstc.tune(a, a, **options), dstc.gemm(a, a, backend="model", tune=True, **options)
    assert tuning.cycles == run.cycles > 3 * 300 and not tuning.exact


def test_a_sweep_of_the_model_over_bus_scratchpad_and_latency(tmp_path, monkeypatch):
    monkeypatch.setenv("DSTC_CACHE", str(tmp_path))
    axes = {"top": ["core", "accelerator"], "bus": [32, 256], "scratchpad": [16, 256]}
    table = tmp_path / "points.csv"
    options = {"backend": "model", "area": False, "jobs": 1, "csv": table, "density": "0.2,0.2"}
    study = dstc.sweep("128x128x512", latency=[10, 200], **axes, **options)
    (core,) = (each for each in study.designs if not each.estimated)
    cycles = {
        (each.config.bus, each.config.scratchpad, each.setting.latency): each.cycles
        for each in study.designs
        if each.estimated
    }
    assert len(cycles) == 8 and core.cycles < min(cycles.values())
    for scratchpad in 16, 256:  # at a short latency, the smaller one may be the quicker
        alike = [count for (_, size, _), count in cycles.items() if size == scratchpad]
        assert cycles[256, scratchpad, 10] == min(alike)
    assert cycles[32, 16, 200] > max(cycles[256, 16, 200], cycles[32, 256, 200], cycles[32, 16, 10])
    rows = csv.DictReader(table.read_text().splitlines())
    marks = {(row["latency"], row["estimated"]) for row in rows}
    assert marks == {("", "False"), ("10", "True"), ("200", "True")}
    with pytest.raises(dstc.InputError, match="bare core"):
        dstc.compare("8x8x8", latency=10, backend="model", area=False)


def test_verilog_comes_with_a_header(cli, tmp_path):
    assert cli("verilog", "-o", tmp_path, *SMALL).status == 0
    assert "#define DSTC_TILE 8 " in (tmp_path / "dstc_accelerator.h").read_text()
    assert "m_axi_araddr" in (tmp_path / "dstc_accelerator_ports.md").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--top accelerator --backend model --trace", "use the rtl backend"),
        ("--latency 10", "--top accelerator"),
        ("--top accelerator --latency 0", "1 to 10,000"),
        ("--top accelerator --latency 10001", "1 to 10,000"),
        ("--trace", "--top accelerator"),
        ("--emit job", "--top accelerator"),
        ("--bus 64", "--top accelerator"),
        ("--top accelerator --bus 48", "bus 48"),
        ("--top accelerator --scratchpad 8", "16 to 1024"),
        ("--top accelerator --tile 64", "32 or less"),
    ],
)
def test_refusals(cli, a, options, cause):
    assert cli("gemm", a, a, *options.split()).refused(cause)


def test_emit_into_a_file_is_refused_before_the_run(cli, a):
    (other := a.with_name("notes.txt")).touch()
    for file, cause in (a, "an input"), (other, "folder"):
        assert cli("gemm", a, a, "--top", "accelerator", "--emit", file / "job").refused(
            file, cause
        )


def test_the_tiny_preset_keeps_its_type_whatever_the_file(tmp_path):
    layer = tmp_path / "layer.npz"
    np.savez(layer, a=np.full((4, 9), 200, np.float16), b=np.ones((9, 4), np.float16))
    run = dstc.run(layer, preset="tiny", backend="model")
    assert (run.config.dtype, run.config.top, run.config.bus) == ("uint8", "accelerator", 64)
    assert (run.output == 1800).all()
    study = dstc.sweep(layer, preset=["tiny", "paper"], backend="model", area=False)
    assert [each.config.dtype for each in study.designs] == ["uint8", "fp16"]
    assert Config.of(preset="tiny", top="core") == Config.of(dtype="uint8", window=6)
