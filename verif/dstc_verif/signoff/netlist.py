"""The benches on synthesised gates, under Icarus, with every flip-flop starting as X."""

import re
import tempfile
from pathlib import Path

from dstc_model.config import Config
from dstc_model.config.engines import CONDENSED, DECOUPLED, DENSE, ENGINES
from dstc_model.config.operand_types import BF16, FP8E4M3, FP8E5M2, INT8, UINT8
from dstc_synth import tools
from dstc_synth.export.chip import SCRATCHPAD
from dstc_synth.export.verilog import module_name, top_verilog
from dstc_verif.benches.suite import run_top
from dstc_verif.sim.designs import small

from . import MAP_BANKS, Table

CONFIGS = (
    small(),
    small(dtype=INT8, pack=4),
    *(small(DENSE, dtype) for dtype in (BF16, FP8E4M3, FP8E5M2, UINT8)),
    *(small(engine, INT8) for engine in ENGINES),
    Config.of(top="accelerator", dtype="int8", array="2x2", tile=4, window=3, bus=64, scratchpad=8),
)
MAPPERS = {"&nf": "&get,-n;&dch,-f;&nf;&put", "map": "map"}
"""The first is Yosys's own script without its SAT sweeps, which take an age on the accelerator.

The second keeps fewer multiplexers, which hide an unknown select where both their inputs agree.
"""


def sign_off() -> Table:
    by_map = (check(small(engine, INT8), "map") for engine in (DECOUPLED, CONDENSED))
    return [*map(check, CONFIGS), *by_map]


def check(config: Config, mapper: str = "&nf") -> dict[str, str]:
    netlist = gates(top_verilog(config), module_name(config), mapper)
    passed = run_top(config, "icarus", jobs=2, verilog=netlist)
    return {
        "design": str(config),
        "mapper": f"`{mapper}`",
        "tests passed on the gates, with no X": str(len(passed)),
    }


def gates(verilog: str, top: str, mapper: str = "&nf") -> str:
    """Gates and flip-flops, for all but the scratchpads. Synthesis never sees an initial value."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "design.v").write_text(verilog)
        script = (
            f"read_verilog design.v; hierarchy -top {top}; proc",
            "delete t:$meminit*; setattr -unset init",
            f"synth -noabc -run :fine; {MAP_BANKS}; opt -full; techmap; opt -fast",
            # An `if` would take an unknown enable or reset for 0, where a multiplexer gives X.
            "dffunmap",
            f"abc -g AND,OR,XOR,MUX -script +strash;dc2;strash;{MAPPERS[mapper]}",
            "splitnets; opt_clean -purge",
            "write_verilog -noattr gates.v",
        )
        tools.run("yosys", ["-q", "-p", "; ".join(script)], folder)
        netlist = (folder / "gates.v").read_text()
    assert not re.search(r"^ *(initial\b|reg .*=)", netlist, re.M)
    assert SCRATCHPAD in verilog or not re.search(r"^ *if\b", netlist, re.M)
    return netlist
