"""Timing the whole netlist, with ABC and with OpenSTA."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from dstc_synth.tools.cache import Step
from dstc_synth.tools.programs import abc_arguments, find_program, run_cached

from .liberty import ABC_SETUP
from .mapping import MappedLogic, longest_path_ns, read_gates
from .netlist import Netlist
from .saving import TIMING_SCRIPT, timing_files

_BETWEEN = "without_wires"


class Paths(NamedTuple):
    by_block: dict[str | None, float]
    """The longest that ends at each block's flip-flops; under `None`, at any other exit."""
    with_wire_load: float | None
    """The longest of all under the library's default wire-load model, if it has one."""


def longest_path(netlist: Netlist, mappings: dict[str, MappedLogic]) -> float:
    """ABC's longest path through logic, in ns, across any number of blocks."""
    return longest_path_ns(_time(netlist, mappings, "stime"))


def longest_paths(netlist: Netlist, mappings: dict[str, MappedLogic]) -> Paths:
    def condense(folder: Path) -> None:
        blif, log = folder / "timed.blif", folder / "log"
        loaded, _, unloaded = log.read_text().partition(_BETWEEN)
        # `stime -a` lists all gates but constants, in the reverse of their written order.
        nets = [gate.rpartition("=")[2] for gate in read_gates(blif) if gate.count("=") > 1]
        times = zip(nets, reversed(re.findall(r" D[rf] = *(\d+\.\d)", unloaded)), strict=True)
        arrivals = {net: float(ps) for net, ps in times if net.isdigit()}
        (folder / "arrivals.json").write_text(json.dumps(arrivals))
        log.write_text(loaded)
        blif.unlink()

    report = f"stime -c; echo {_BETWEEN}; write_blif timed.blif; stime -a"
    folder = _time(netlist, mappings, report, condense)
    arrivals = json.loads((folder / "arrivals.json").read_text())
    by_block = {
        name: max((arrivals.get(str(net), 0) for net in ends), default=0) / 1000
        for name, ends in netlist.ends.items()
    }
    has_model = 'WireLoad = "none"' not in (folder / "log").read_text()
    return Paths(by_block, longest_path_ns(folder) if has_model else None)


def opensta_period(netlist: Netlist, mappings: dict[str, MappedLogic]) -> float | None:
    """OpenSTA's shortest clock period, flip-flops included, if OpenSTA is installed."""
    if not find_program("sta"):
        return None
    files = timing_files(netlist, mappings, period_ns=0, timed=True)
    folder = run_cached("opensta", "sta", ["-no_init", "-exit", TIMING_SCRIPT], files)
    # With a period of zero, the worst slack is minus the shortest period that would work.
    return -min(map(float, re.findall(r"(\S+) +slack", (folder / "log").read_text())))


def _time(
    netlist: Netlist, mappings: dict[str, MappedLogic], report: str, condense: Step | None = None
) -> Path:
    starts = " ".join(map(str, netlist.starts))
    ends = " ".join(map(str, sorted(set().union(*netlist.ends.values()))))
    blif = f".model design\n.inputs {starts}\n.outputs {ends}\n{netlist.gates(mappings)}\n.end\n"
    arguments = abc_arguments(ABC_SETUP, "read_blif design.blif", "topo", report)
    files = {"design.blif": blif, **netlist.library.files}
    return run_cached("timing", "yosys-abc", arguments, files, condense)
