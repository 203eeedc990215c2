"""The mapped netlist as Verilog, with all that is needed to measure it again or to place it."""

import re
from collections.abc import Iterator
from pathlib import Path

from dstc_synth.export.kit import constraints
from dstc_synth.export.macros import ram_name
from dstc_synth.export.ports import VerilogPort

from .liberty import LOAD_FF
from .mapping import MappedLogic
from .netlist import Netlist

LIBRARY, AREA_SCRIPT, TIMING_SCRIPT = "cells.lib", "area.ys", "timing.tcl"
_AREA = f"""\
# The netlist's area: yosys {AREA_SCRIPT}
read_liberty -lib {LIBRARY}
read_verilog {{top}}_netlist.v
stat -top {{top}} -liberty {LIBRARY}
"""
_TIMING = f"""\
# The netlist's slowest path: sta -exit {TIMING_SCRIPT}
read_liberty {LIBRARY}
read_verilog {{top}}_netlist.v
link_design {{top}}
set_cmd_units -time ns -capacitance fF
read_sdc {{top}}_netlist.sdc
set_load {LOAD_FF} [all_outputs]
report_checks -digits 3 -path_group clk
"""
_Pins = dict[str, list[int]]


def saved_files(
    netlist: Netlist, mappings: dict[str, MappedLogic], period_ns: float
) -> dict[str, str | Path]:
    area = {AREA_SCRIPT: _AREA.format(top=netlist.top)}
    return timing_files(netlist, mappings, period_ns, timed=False) | area


def timing_files(
    netlist: Netlist, mappings: dict[str, MappedLogic], period_ns: float, timed: bool
) -> dict[str, str | Path]:
    """If it is only to be `timed`, latches are open, and RAMs, which have no model, are ports."""
    top, inputs, outputs = netlist.top, dict(netlist.inputs), dict(netlist.outputs)
    for number, ram in enumerate(netlist.rams if timed else ()):
        inputs |= {f"ram{number}_{pin}": nets for pin, nets in ram.outputs.items()}
        outputs |= {f"ram{number}_{pin}": nets for pin, nets in ram.inputs.items() if pin != "clk"}
    ports = [
        VerilogPort(name, direction, len(nets))
        for direction, pins in (("input", inputs), ("output", outputs))
        for name, nets in pins.items()
    ]
    body = "\n".join([*_cells(netlist, mappings, timed), *(() if timed else _rams(netlist))])
    return {
        f"{top}_netlist.v": _module(top, ports, inputs, outputs, body),
        f"{top}_netlist.sdc": constraints(top, ports, period_ns, outside_share=0),
        LIBRARY: netlist.library.file,
        TIMING_SCRIPT: _TIMING.format(top=top),
    }


def _cells(netlist: Netlist, mappings: dict[str, MappedLogic], timed: bool) -> Iterator[str]:
    """Net N is written `@N`, until it gets its name."""
    for number, (_, cell, pins) in enumerate(netlist.cells(mappings, timed)):
        if cell in netlist.library.cells:
            connections = ", ".join(f".{pin}(@{net})" for pin, net in pins.items())
            yield f"  {cell} g{number} ({connections});"
        else:
            yield f"  assign @{pins['z']} = 1'b{int(cell == '_const1_')};"


def _rams(netlist: Netlist) -> Iterator[str]:
    for number, ram in enumerate(netlist.rams):
        settings = ", ".join(f".{key}({value})" for key, value in ram.parameters.items())
        pins = (
            f".{pin}({{{', '.join(f'@{net}' for net in reversed(nets))}}})"
            for pin, nets in (ram.inputs | ram.outputs).items()
        )
        yield f"  {ram_name(netlist.top)} #({settings}) ram{number} ({', '.join(pins)});"


def _module(top: str, ports: list[VerilogPort], inputs: _Pins, outputs: _Pins, body: str) -> str:
    names: dict[str, str] = {}
    for port, nets in (inputs | outputs).items():
        for place, net in enumerate(nets):
            bit = f"{port}[{place}]" if len(nets) > 1 else port
            if names.setdefault(str(net), bit) != bit:
                body += f"\n  assign {bit} = @{net};"
    wires = [net for net in dict.fromkeys(re.findall(r"@(\w+)", body)) if net not in names]
    names |= {net: f"n{net}" for net in wires}
    return "\n".join(
        [
            f"module {top}({', '.join(port.name for port in ports)});",
            *(f"  {port.declaration};" for port in ports),
            *(f"  wire n{net};" for net in wires),
            re.sub(r"@(\w+)", lambda net: names[net[1]], body),
            "endmodule\n",
        ]
    )
