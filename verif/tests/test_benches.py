"""The cocotb benches, on both simulators."""

import os
from dataclasses import replace
from itertools import product

import pytest

from dstc_model.config import Config
from dstc_model.config.engines import DECOUPLED, DENSE, ENGINES
from dstc_model.config.operand_types import DTYPES, FP16, INT8
from dstc_model.errors import VerificationError
from dstc_synth.export.verilog import top_verilog
from dstc_verif.benches import launch
from dstc_verif.benches.suite import BLOCKS, run_block, run_top
from dstc_verif.sim.designs import small

SIMULATORS = ["icarus", "verilator"]
CORE_TESTS = 5
CORE_RUNS = [(FP16, "icarus"), (INT8, "verilator")]
if os.environ.get("DSTC_FULL") == "1":
    CORE_RUNS = list(product(DTYPES, SIMULATORS))


def test_the_full_size_default_core():
    assert len(run_top(Config.of(), "verilator", jobs=6)) == CORE_TESTS


@pytest.mark.parametrize(("dtype", "simulator"), CORE_RUNS)
@pytest.mark.parametrize("engine", ENGINES)
def test_core(engine, dtype, simulator):
    assert len(run_top(small(engine, dtype, engine.window), simulator)) == CORE_TESTS


@pytest.mark.parametrize("simulator", SIMULATORS)
def test_core_that_packs(simulator):
    assert len(run_top(small(dtype="int8", pack=4), simulator)) == CORE_TESTS


@pytest.mark.parametrize(
    "options",
    [
        {"array": "4x2", "tile": 16, "window": 3},
        {"array": "2x4", "tile": 8, "window": 2, "pack": 2},
        {"array": "2x4", "tile": 8, "engine": "condensed"},
        {"array": "4x2", "engine": "inner24"},
    ],
    ids=str,
)
def test_rectangular_core(options):
    assert len(run_top(Config.of(dtype="int8", **options), "icarus", jobs=2)) == CORE_TESTS


@pytest.mark.parametrize("simulator", SIMULATORS)
@pytest.mark.parametrize("block", BLOCKS)
def test_block(block, simulator):
    full_size = block in ("decoder", "locator", "lane merger")
    engine = "condensed" if block in ("array", "accumulation buffer") else "decoupled"
    config = Config.of() if full_size else Config.of(engine=engine, array="2x4", tile=8)
    config = replace(config, pack=4) if block == "dealer" else config
    assert len(run_block(block, config, simulator)) == 1


def test_a_model_in_many_files_is_compiled_once_and_as_one():
    """Verilator splits a large design, and cocotb's own `make` would optimise each part."""
    verilog = "module top(input clk, output reg q); always @(posedge clk) q <= !q; endmodule"
    with launch._environment("verilator"):
        build = launch._build(verilog, "top", "verilator", ["--output-split", "1"])
    assert [file.name for file in build.glob("Vtop*.o")] == ["Vtop__ALL.o"]


def test_a_bench_fails_on_a_wrong_design():
    wrong = top_verilog(small(DECOUPLED, "int8")).replace(" * ", " + ")
    with pytest.raises(VerificationError, match="directed_jobs"):
        run_top(small(DECOUPLED, "int8"), "icarus", only="directed", verilog=wrong)


def test_a_bench_that_runs_nothing_fails():
    with pytest.raises(VerificationError, match="the whole bench"):
        run_top(small(DENSE, "int8"), "icarus", only="no_such_test")
