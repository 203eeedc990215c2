"""What goes with a design's Verilog: its file list, constraints and FuseSoC description."""

import textwrap
from collections.abc import Sequence
from importlib.metadata import version

from .macros import TEST_ENABLE
from .ports import VerilogPort

USUAL_PERIOD_NS = 10
_OUTSIDE_SHARE = 0.2

_CONSTRAINTS = """\
# Timing constraints for {top}, which has one clock and a synchronous reset.
# Times are in ns; scale the period if your tool counts in another unit.
set period {period}
# The time that a path spends beyond the ports
set outside [expr {{{share} * $period}}]

create_clock -name clk -period $period [get_ports clk]
set_input_delay -clock clk $outside [get_ports {{
{inputs}
}}]
set_output_delay -clock clk $outside [all_outputs]
"""
_GATING = f"""
# The gated clocks follow clk through their gates, and need no definitions. Scan is off.
set_case_analysis 0 [get_ports {TEST_ENABLE}]
"""
_CORE = """\
CAPI=2:
# fusesoc --cores-root . run --target sim {top}
name: "::{top}:{version}"
description: "{description}"

filesets:
  rtl:
    files: [{top}.v]
    file_type: verilogSource
  bench:
    files: [{top}_tb.v]
    file_type: systemVerilogSource
  constraints:
    files: [{top}.sdc]
    file_type: SDC

targets:
  default:
    filesets: [rtl]
    toplevel: {top}
  synth:
    description: The design with its constraints, for a tool of your choice
    filesets: [rtl, constraints]
    toplevel: {top}
  lint:
    description: Verilator's lint, with every warning on
    filesets: [rtl]
    toplevel: {top}
    flow: lint
    flow_options: {{tool: verilator, verilator_options: [-Wall]}}
  sim:
    description: The self-checking bench under Icarus
    filesets: [rtl, bench]
    toplevel: {top}_tb
    flow: sim
    flow_options: {{tool: icarus, iverilog_options: [-g2012]}}
  sim_verilator:
    description: The same under Verilator, from a random state
    filesets: [rtl, bench]
    toplevel: {top}_tb
    flow: sim
    flow_options:
      tool: verilator
      mode: binary
      make_options: [OPT_FAST=-O0]
      run_options: [+verilator+rand+reset+2]
"""


def kit(top: str, description: str, ports: Sequence[VerilogPort]) -> dict[str, str]:
    """The files, by name."""
    return {
        f"{top}.f": f"{top}.v\n",
        f"{top}.sdc": constraints(top, ports, USUAL_PERIOD_NS, _OUTSIDE_SHARE),
        f"{top}.core": _CORE.format(top=top, version=version("dstc"), description=description),
    }


def constraints(
    top: str, ports: Sequence[VerilogPort], period_ns: float, outside_share: float
) -> str:
    names = [
        name + "[*]" * (width > 1)
        for name, direction, width in ports
        if direction == "input" and name not in ("clk", TEST_ENABLE)
    ]
    inputs = textwrap.fill(" ".join(names), 100, initial_indent="  ", subsequent_indent="  ")
    text = _CONSTRAINTS.format(top=top, period=period_ns, share=outside_share, inputs=inputs)
    return text + _GATING * any(port.name == TEST_ENABLE for port in ports)
