"""`dstc verilog`: what it writes must work with no Python around."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pyslang
import pytest

import dstc
from dstc_synth import tools

FULL = bool(os.environ.get("DSTC_FULL"))
SMALL = {"array": "2x2", "tile": 8}
TOPS = {"core": SMALL, "accelerator": SMALL | {"top": "accelerator", "window": 4, "scratchpad": 8}}
EXPORTS = pytest.mark.parametrize(
    ("top", "gated"), [(top, gated) for top in TOPS for gated in (False, True)]
)


def shell(folder, command):
    environment = os.environ | tools.environment("iverilog", "verilator")
    outputs = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.run(["sh", "-ec", command], cwd=folder, env=environment, **outputs)


def passes(outcome):
    return not outcome.returncode and "PASS" in outcome.stdout


def fails(outcome):
    return outcome.returncode and "FAIL" in outcome.stdout and "PASS" not in outcome.stdout


def run_bench(folder, top, simulator):
    """With the commands in its own header."""
    lines = re.findall(r"^//   \$ (.*)", (folder / f"dstc_{top}_tb.v").read_text(), re.M)
    return shell(folder, lines[0] if simulator == "icarus" else "\n".join(lines[1:]))


def spoil(design):
    """Change one line: the multiplier adds."""
    before, multiplier, after = re.split(r"(_multiplier\()", design.read_text(), maxsplit=1)
    design.write_text(before + multiplier + after.replace(" * ", " + ", 1))


def slang_is_silent(*arguments):
    driver = pyslang.driver.Driver()
    driver.addStandardArgs()
    assert driver.parseCommandLine(
        shlex.join(["slang", "-Wextra", "-Werror", *map(str, arguments)])
    )
    assert driver.processOptions() and driver.parseAllSources()
    return driver.runFullCompilation(quiet=True)


def fusesoc(folder, top, target):
    command = f"{sys.executable} -m fusesoc.main --cores-root . run --target {target} dstc_{top}"
    return shell(folder, f"XDG_CACHE_HOME=$PWD/cache XDG_DATA_HOME=$PWD/data {command}")


@EXPORTS
@pytest.mark.parametrize("simulator", ["icarus", "verilator"][: 1 + FULL])
def test_the_bench_passes_and_can_fail(tmp_path, top, gated, simulator):
    design, *_ = dstc.verilog(tmp_path, clock_gating=gated, **TOPS[top])
    assert passes(run_bench(tmp_path, top, simulator))
    spoil(design)
    assert fails(run_bench(tmp_path, top, simulator))


@pytest.mark.parametrize(
    "design",
    [{"engine": "condensed"}, {"engine": "inner24"}, {"engine": "dense"}, {"pack": 4}],
    ids=str,
)
def test_every_core_wakes_from_unknown_bits_with_one_edge_of_reset(tmp_path, design):
    dstc.verilog(tmp_path, clock_gating=True, dtype="int8", **SMALL, **design)
    assert passes(run_bench(tmp_path, "core", "icarus"))


@pytest.mark.parametrize("top", TOPS if FULL else ["core"])
def test_latches_pass_the_bench_and_the_linters(tmp_path, top):
    design, *_ = dstc.verilog(tmp_path, latches=True, **TOPS[top])
    assert re.search(r"always @\(ram_15_clk or ram_written\)", design.read_text())
    assert passes(run_bench(tmp_path, top, "icarus"))
    assert "%" not in tools.run("verilator", ["--lint-only", "-Wall", design], tmp_path)
    assert slang_is_silent(design)


@EXPORTS
def test_both_linters_are_silent(tmp_path, top, gated):
    design, *_ = dstc.verilog(tmp_path, clock_gating=gated, **TOPS[top])
    assert "%" not in tools.run("verilator", ["--lint-only", "-Wall", design], tmp_path)
    assert slang_is_silent(design)


def beside_others(folder):
    """Two files of a user's. The second relies on the directives of the first."""
    dstc.verilog(folder, clock_gating=True, **TOPS["accelerator"])
    first = "module first; initial $printtimescale; endmodule\n"
    (folder / "first.v").write_text(f"`timescale 10ns / 1ns\n`default_nettype none\n{first}")
    (folder / "second.v").write_text(first.replace("first", "second"))
    (folder / "implicit.v").write_text("module implicit; assign undeclared = 0; endmodule\n")
    return "dstc_accelerator.v"


def test_it_compiles_in_any_order_beside_files_with_directives(tmp_path):
    ours = beside_others(tmp_path)
    for files in f"first.v {ours}", f"{ours} first.v":
        for command in (
            f"verilator --lint-only --quiet -Wall --top dstc_accelerator {files}",
            f"iverilog -g2005 -t null {files}",
            f"iverilog -g2012 -t null -Wtimescale -DDSTC_TIMESCALE {files} *_tb.v",
        ):
            outcome = shell(tmp_path, command)
            assert (outcome.returncode, outcome.stdout) == (0, "")
        paths = (tmp_path / name for name in files.split())
        assert slang_is_silent("--single-unit", "-DDSTC_TIMESCALE", *paths)


def test_it_leaves_the_directives_of_other_files_as_they_were(tmp_path):
    ours = beside_others(tmp_path)
    said = shell(tmp_path, f"iverilog -s second -o tb first.v {ours} second.v && vvp tb").stdout
    assert "10ns / 1ns" in said
    assert shell(tmp_path, f"iverilog -s implicit -t null first.v {ours} implicit.v").returncode
    assert not shell(tmp_path, f"iverilog -s implicit -t null {ours} implicit.v").returncode


@pytest.mark.parametrize("top", TOPS)
def test_the_fusesoc_targets_run(tmp_path, top):
    dstc.verilog(tmp_path, clock_gating=True, **TOPS[top])
    assert fusesoc(tmp_path, top, "lint").returncode == 0
    assert passes(fusesoc(tmp_path, top, "sim"))
    if top == "core" or FULL:
        assert passes(fusesoc(tmp_path, top, "sim_verilator"))


@pytest.mark.parametrize("top", TOPS)
def test_a_chip_has_no_initial_value_and_a_gate_only_if_asked(tmp_path, top):
    for gated in [True, False][: 1 + (top == "core")]:
        text = dstc.verilog(tmp_path, asic=True, clock_gating=gated, **TOPS[top])[0].read_text()
        assert not re.search(r"^ *(initial\b|(output )?reg .*=)", text, re.M)
        assert ("_clock_gate" in text) == ("input wire test_enable" in text) == gated


def test_the_test_enable_opens_every_gate(tmp_path):
    design, _, bench, *_ = dstc.verilog(tmp_path, clock_gating=True, **SMALL)
    text = design.read_text()
    users = [module for module in text.split("\nmodule ") if ".test_enable(" in module]
    assert users and all("input wire test_enable" in module for module in users)
    assert set(re.findall(r"\.test_enable\((.*?)\)", text)) == {"test_enable"}
    bench.write_text(bench.read_text().replace("test_enable = 0", "test_enable = 1"))
    assert fails(run_bench(tmp_path, "core", "icarus"))


def test_one_design_holds_an_fp16_core_and_an_int8_core(tmp_path, cli):
    for name, dtype in ("left", "fp16"), ("right", "int8"):
        options = "--name", name, "--dtype", dtype, "--array", "2x2", "--tile", 8, "--clock-gating"
        assert cli("verilog", "-o", tmp_path, *options).status == 0
        modules = re.findall(r"^module (\w+)", (tmp_path / f"{name}_core.v").read_text(), re.M)
        assert all(module.startswith(f"{name}_") for module in modules)
        assert [module for module in modules if "lane" in module] == [f"{name}_core_lane"]
        bench = tmp_path / f"{name}_core_tb.v"
        bench.write_text(bench.read_text().replace("$finish;", "wait (0);"))
    both = "module both; left_core_tb left(); right_core_tb right(); initial #20000 $finish;"
    (tmp_path / "both.v").write_text(f"{both} endmodule")
    files = "-f left_core.f -f right_core.f *_tb.v both.v"
    outcome = shell(tmp_path, f"iverilog -g2012 -o tb {files} && vvp tb")
    assert passes(outcome) and outcome.stdout.count("PASS") == 2


def test_the_integration_page_leads_to_a_replaced_ram(tmp_path, cli, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "integration.md").read_text()
    steps = page.partition("## From the export to a chip")[2].partition("\n## ")[0]
    first, sram, wrapper, last = re.findall(r"^```\w+\n(.*?)^```", steps, re.M | re.S)
    export, rest = first.split("\n", 1)
    monkeypatch.chdir(tmp_path)
    assert cli(*export.split()[1:]).status == 0 and passes(shell(tmp_path, rest))
    folder = tmp_path / "npu"
    assert "| even_words " in (folder / "dstc_accelerator_ports.md").read_text()
    (folder / "my_ram.v").write_text(wrapper)
    (folder / "sram.v").write_text(sram)
    assert passes(shell(folder, last))
    (folder / "sram.v").write_text(sram.replace("cells[A1]", "cells[A1 ^ 1]"))
    assert fails(shell(folder, last))


def test_ports_are_as_released(tmp_path):
    design, table, *_ = dstc.verilog(tmp_path, **SMALL)
    ports = re.findall(r"(\w+) +\| (?:in|out)put ", table.read_text())
    header = re.search(r"module dstc_core\((.*?)\n\);", design.read_text(), re.S)[1]
    assert re.findall(r"(\w+),?$", header, re.M) == ports
    streams = {
        "step": "a_bitmap a_values b_bitmap b_values with_c last",
        "c": "index sums last",
        "d": "index sums last",
    }
    expected = {
        f"{s}_{f}" for s, fields in streams.items() for f in f"{fields} valid ready".split()
    }
    assert set(ports) == expected | {"clk", "rst", "idle", "active"}


def test_the_command_in_the_header_makes_the_same_files_which_name_no_path(tmp_path):
    design, *_ = dstc.verilog(tmp_path / "first", clock_gating=True, **SMALL)
    command = re.search(r"^//   dstc (.*)", design.read_text(), re.M)[1].split()
    fresh = {"DSTC_CACHE": str(tmp_path / "cache"), "PYTHONHASHSEED": "7"}
    (second := tmp_path / "second").mkdir()
    subprocess.run([sys.executable, "-m", "dstc", *command], cwd=second, env=os.environ | fresh)
    for file in design.parent.iterdir():
        assert file.read_bytes() == (second / file.name).read_bytes()
    assert ".py" not in design.read_text()


@pytest.mark.parametrize("name", ["9lives", "a b", "x;!ls", "../up", ""])
def test_a_name_must_be_an_identifier(cli, tmp_path, name):
    assert cli("verilog", "-o", tmp_path / "out", "--name", name).refused("name")
    assert not (tmp_path / "out").exists()
