"""A design's area, block by block, as plain text."""

from typing import Any

from dstc_model.config import Config
from dstc_synth.area.routing import DEVICE

from .text import figure, ruled_table

_COLUMNS = {
    "instances": ("instances", ","),
    "area_um2": ("logic, um2", ",.0f"),
    "ram_um2": ("RAM, um2", ",.0f"),
    "total_um2": ("total, um2", ",.0f"),
    "gate_equivalents": ("gate equivalents", ","),
    "total_gate_equivalents": ("with RAM", ","),
    "luts": ("LUTs", ","),
    "lut_sites": ("LUT sites", ","),
    "flip_flops": ("flip-flops", ","),
    "latches": ("latches", ","),
    "scratchpad_bits": ("RAM bits", ","),
    "dsps": ("DSPs", ","),
    "distributed_rams": ("distributed RAMs", ","),
    "block_rams": ("block RAMs", ","),
    "delay_ns": ("longest path, ns", ".2f"),
}
_OF_RAM = "ram_um2", "total_um2", "total_gate_equivalents", "scratchpad_bits"


def area_table(result: dict[str, Any]) -> str:
    unused = [] if result.get("scratchpad_bits") else list(_OF_RAM)
    unused += [] if result.get("latches") else ["latches"]
    columns = {key: column for key, column in _COLUMNS.items() if key not in unused}
    rows = [
        {"block": name}
        | {heading: figure(block.get(key), style) for key, (heading, style) in columns.items()}
        for name, block in (*result["blocks"].items(), ("total", result))
    ]
    gated = ", clock-gated" if result.get("clock_gating") else ""
    lines = [f"{Config.of(**result['hardware'])}{gated}", "", ruled_table(rows, "block"), ""]
    lines += (f"{note[0].upper()}{note[1:]}." for note in result.get("notes", ()))
    if loaded := result.get("wire_load_ns"):
        lines.append(f"The longest path under the library's wire-load model: {loaded:.2f} ns")
    if period := result.get("opensta_ns"):
        lines.append(f"OpenSTA's clock period, with the flip-flops' delays: {period:.2f} ns")
    if "clock_mhz" in result:
        lines.append(f"Placed and routed on an {DEVICE}: {result['clock_mhz']} MHz")
    else:
        lines.append("An estimate from synthesis: no placement, wires, clock tree or energy.")
    return "\n".join(lines)
