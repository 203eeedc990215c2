"""A design's area, block by block, as plain text."""

from typing import Any

from dstc_model.config import Config
from dstc_synth.area.fpga import DEVICE

from .text import figure, ruled_table

_COLUMNS = {
    "instances": ("instances", ","),
    "area_um2": ("area, um2", ",.0f"),
    "gate_equivalents": ("gate equivalents", ","),
    "luts": ("LUTs", ","),
    "flip_flops": ("flip-flops", ","),
    "scratchpad_bits": ("SRAM bits, not in the area", ","),
    "dsps": ("DSPs", ","),
    "distributed_rams": ("distributed RAMs", ","),
    "block_rams": ("block RAMs", ","),
    "delay_ns": ("longest path, ns", ".2f"),
}


def area_table(result: dict[str, Any]) -> str:
    rows = [
        {"block": name}
        | {heading: figure(block.get(key), style) for key, (heading, style) in _COLUMNS.items()}
        for name, block in (*result["blocks"].items(), ("total", result))
    ]
    gated = ", clock-gated" if result.get("clock_gating") else ""
    lines = [f"{Config.of(**result['hardware'])}{gated}", "", ruled_table(rows, "block"), ""]
    if loaded := result.get("wire_load_ns"):
        lines.append(f"The longest path under the library's wire-load model: {loaded:.2f} ns")
    if period := result.get("opensta_ns"):
        lines.append(f"OpenSTA's clock period, with the flip-flops' delays: {period:.2f} ns")
    if "clock_mhz" in result:
        lines.append(f"Placed and routed on an {DEVICE}: {result['clock_mhz']} MHz")
    else:
        lines.append("An estimate from synthesis: no placement, wires, clock tree or energy.")
    return "\n".join(lines)
