"""Timing the whole netlist, with ABC and with OpenSTA."""

import json
import re
from pathlib import Path

from dstc_synth.tools.cache import Step
from dstc_synth.tools.programs import abc_arguments, find_program, run_cached

from .liberty import ABC_SETUP, LOAD_FF
from .mapping import MappedLogic, longest_path_ns, read_gates
from .netlist import Netlist

# With a period of zero, the worst slack is minus the shortest period that would work.
_OPENSTA = f"""
read_liberty cells.lib
read_verilog design.v
link_design design
set_cmd_units -time ns -capacitance fF
create_clock -name clk -period 0 [get_ports clk]
set_input_delay -clock clk 0 [get_ports n*]
set_output_delay -clock clk 0 [all_outputs]
set_load {LOAD_FF} [all_outputs]
report_checks -digits 3 -path_group clk
"""


def longest_path(netlist: Netlist, mappings: dict[str, MappedLogic]) -> float:
    """ABC's longest path through logic, in ns, across any number of blocks."""
    return longest_path_ns(_time(netlist, mappings, "stime"))


def longest_paths(netlist: Netlist, mappings: dict[str, MappedLogic]) -> dict[str | None, float]:
    """The longest path that ends at each block's flip-flops; under `None`, at any other exit."""

    def condense(folder: Path) -> None:
        blif, log = folder / "timed.blif", folder / "log"
        # `stime -a` lists all gates but constants, in the reverse of their written order.
        nets = [gate.rpartition("=")[2] for gate in read_gates(blif) if gate.count("=") > 1]
        times = re.findall(r" D[rf] = *(\d+\.\d)", log.read_text())
        arrivals = zip(nets, reversed(times), strict=True)
        log.write_text(json.dumps({net: float(ps) for net, ps in arrivals if net.isdigit()}))
        blif.unlink()

    folder = _time(netlist, mappings, "write_blif timed.blif; stime -a", condense)
    arrivals = json.loads((folder / "log").read_text())
    return {
        name: max((arrivals.get(str(net), 0) for net in ends), default=0) / 1000
        for name, ends in netlist.ends.items()
    }


def opensta_period(netlist: Netlist, mappings: dict[str, MappedLogic]) -> float | None:
    """OpenSTA's shortest clock period, flip-flops included, if OpenSTA is installed."""
    if not find_program("sta"):
        return None
    files = {"design.v": _verilog(netlist, mappings), "time.tcl": _OPENSTA, **netlist.library.files}
    folder = run_cached("opensta", "sta", ["-no_init", "-exit", "time.tcl"], files)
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


def _verilog(netlist: Netlist, mappings: dict[str, MappedLogic]) -> str:
    gates = [line.split()[1:] for line in netlist.gates(mappings).splitlines() if line]
    clocked = [each for instance in netlist.instances for each in instance.clocked]
    gates += [[cell.name, *(f"{p}={net[0]}" for p, net in pins.items())] for cell, pins in clocked]
    stored = {net[0] for cell, pins in clocked for p, net in pins.items() if p in cell.outputs}
    inputs = sorted(set(netlist.starts) - stored - {netlist.clock})
    ports = {"clk": "input"} | {f"n{net}": "input" for net in inputs}
    ports |= {f"n{net}": "output" for net in sorted(netlist.ends[None])}
    lines = [f"module design ({', '.join(ports)});"]
    lines += [f"{direction} {name};" for name, direction in ports.items()]
    for index, (cell, *pins) in enumerate(gates):
        if cell in netlist.library.cells:  # a constant's net stays undriven, and so untimed
            connections = ", ".join(f".{pin.replace('=', '(n')})" for pin in pins)
            lines.append(f"{cell} g{index} ({connections});")
    return "\n".join([*lines, "endmodule\n"]).replace(f"(n{netlist.clock})", "(clk)")
