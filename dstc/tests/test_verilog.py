"""`dstc verilog`: what it writes must work with no Python around."""

import os
import re
import subprocess
import sys

import pytest

import dstc
from dstc_synth import tools

SMALL = {"array": "2x2", "tile": 8}


def simulate(folder, program):
    environment = os.environ | tools.environment("iverilog")
    return subprocess.run(program, cwd=folder, env=environment, capture_output=True, text=True)


def icarus(folder, files):
    tools.run("iverilog", ["-g2012", "-o", "tb", *files], folder)
    return simulate(folder, ["vvp", "tb"])


@pytest.mark.parametrize("engine", ["decoupled", "condensed", "inner24"])
def test_the_bench_passes_and_can_fail(tmp_path, engine):
    design, _, bench = dstc.verilog(tmp_path, engine=engine, dtype="int8", **SMALL)
    assert "PASS" in icarus(tmp_path, [design, bench]).stdout
    design.write_text(design.read_text().replace(" * ", " + "))
    outcome = icarus(tmp_path, [design, bench])
    assert outcome.returncode and "FAIL" in outcome.stdout


def test_the_bench_passes_under_verilator(tmp_path):
    design, _, bench = dstc.verilog(tmp_path, **SMALL)
    tools.run("verilator", ["--binary", "-MAKEFLAGS", "OPT_FAST=-O0", bench, design], tmp_path)
    assert "PASS" in simulate(tmp_path, ["obj_dir/Vdstc_core_tb"]).stdout


def test_two_names_share_a_design(tmp_path, cli):
    for name, dtype in ("left", "fp16"), ("right", "int8"):
        options = "--name", name, "--dtype", dtype, "--array", "2x2", "--tile", 8
        assert cli("verilog", "-o", tmp_path, *options).status == 0
        modules = re.findall(r"^module (\w+)", (tmp_path / f"{name}_core.v").read_text(), re.M)
        assert all(module.startswith(f"{name}_") for module in modules)
        assert f"{name}_core_lane" in modules and f"{name}_core_lane_2" not in modules
    tools.run(
        "yosys", ["-q", "-p", "read_verilog left_core.v right_core.v; hierarchy -check"], tmp_path
    )


def test_ports_are_as_released(tmp_path):
    design, table, _ = dstc.verilog(tmp_path, **SMALL)
    ports = re.findall(r"(\w+) +\| (?:in|out)put ", table.read_text())
    header = re.search(r"module dstc_core\((.*?)\);", design.read_text(), re.S)[1]
    assert set(re.findall(r"\w+", header)) == set(ports)
    streams = {
        "step": "a_bitmap a_values b_bitmap b_values with_c last",
        "c": "index sums last",
        "d": "index sums last",
    }
    expected = {
        f"{s}_{f}" for s, fields in streams.items() for f in f"{fields} valid ready".split()
    }
    assert set(ports) == expected | {"clk", "rst", "idle", "active"}


def test_output_is_reproducible_and_names_no_path(tmp_path):
    design, *_ = dstc.verilog(tmp_path / "first", **SMALL)
    fresh = {"DSTC_CACHE": str(tmp_path / "cache"), "PYTHONHASHSEED": "7"}
    command = [sys.executable, "-m", "dstc", "verilog", "-o", "second", "--array=2x2", "--tile=8"]
    environment = os.environ | tools.environment("yosys") | fresh
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    for file in design.parent.iterdir():
        assert file.read_bytes() == (tmp_path / "second" / file.name).read_bytes()
    assert ".py" not in design.read_text()


@pytest.mark.parametrize("name", ["9lives", "a b", "x;!ls", "../up", ""])
def test_a_name_must_be_an_identifier(cli, tmp_path, name):
    assert cli("verilog", "-o", tmp_path / "out", "--name", name).refused("name")
    assert not (tmp_path / "out").exists()
