"""`--top accelerator` on the command line."""

import csv
import json

import numpy as np
import pytest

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


def test_verilog_comes_with_a_header(cli, tmp_path):
    assert cli("verilog", "-o", tmp_path, *SMALL).status == 0
    assert "#define DSTC_TILE 8 " in (tmp_path / "dstc_accelerator.h").read_text()
    assert "m_axi_araddr" in (tmp_path / "dstc_accelerator_ports.md").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--top accelerator --backend model", "no exact cycle model"),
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
    assert cli("gemm", a, a, "--top", "accelerator", "--emit", a / "job").refused(a, "folder")
