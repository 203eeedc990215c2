"""Timing the whole netlist, with ABC and with OpenSTA."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dstc_synth import tools
from dstc_synth.tools.cache import cached
from dstc_synth.tools.programs import find_program, longest_path_ns, run_abc, run_program

from .liberty import LOAD_FF
from .mapping import MappedLogic, read_gates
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
    return float(_time(netlist, mappings, ["stime"], lambda log, _: longest_path_ns(log)))


def longest_paths(netlist: Netlist, mappings: dict[str, MappedLogic]) -> dict[str | None, float]:
    """The longest path that ends at each block's flip-flops; under `None`, at any other exit."""

    def read(log: str, folder: Path) -> list[tuple[str | None, float]]:
        # `stime -a` lists all gates but constants, in the reverse of their written order.
        gates = [gate for gate in read_gates(folder / "timed.blif") if gate.count("=") > 1]
        nets = [gate.rpartition("=")[2] for gate in gates]
        times = re.findall(r" D[rf] = *(\d+\.\d)", log)
        arrivals = dict(zip(nets, reversed(times), strict=True))
        return [
            (name, max((float(arrivals.get(str(net), 0)) for net in ends), default=0.0) / 1000)
            for name, ends in netlist.ends.items()
        ]

    return dict(_time(netlist, mappings, ["write_blif timed.blif", "stime -a"], read))


def opensta_period(netlist: Netlist, mappings: dict[str, MappedLogic]) -> float | None:
    """OpenSTA's shortest clock period, flip-flops included, if OpenSTA is installed."""
    if not (program := find_program("sta")):
        return None
    verilog = _verilog(netlist, mappings)

    def build(folder: Path) -> None:
        netlist.library.enter(folder)
        (folder / "design.v").write_text(verilog)
        (folder / "time.tcl").write_text(_OPENSTA)
        log = run_program("sta", ["-no_init", "-exit", "time.tcl"], folder, success="slack")
        (folder / "sta.log").write_text(log)
        (folder / "design.v").unlink()

    built = str(Path(program).stat().st_mtime)
    folder = cached("opensta", [verilog, _OPENSTA, netlist.library.folder.name, built], build)
    return -min(map(float, re.findall(r"(\S+) +slack", (folder / "sta.log").read_text())))


def _time(
    netlist: Netlist,
    mappings: dict[str, MappedLogic],
    report: list[str],
    read: Callable[[str, Path], Any],
) -> Any:
    """What `read` makes of the log of ABC's `report` on the netlist."""
    starts = " ".join(map(str, netlist.starts))
    ends = " ".join(map(str, sorted(set().union(*netlist.ends.values()))))
    blif = f".model design\n.inputs {starts}\n.outputs {ends}\n{netlist.gates(mappings)}\n.end\n"

    def build(folder: Path) -> None:
        (folder / "design.blif").write_text(blif)
        commands = [*netlist.library.enter(folder), "read_blif design.blif", "topo", *report]
        (folder / "result.json").write_text(json.dumps(read(run_abc(commands, folder), folder)))
        for large in folder.glob("*.blif"):
            large.unlink()

    inputs = [blif, *report, netlist.library.folder.name, tools.find("yosys").version]
    return json.loads((cached("timing", inputs, build) / "result.json").read_text())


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
