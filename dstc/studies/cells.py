"""A design's size and delay in standard cells, for `dstc area` and for studies."""

from pathlib import Path
from typing import Any

from dstc.files.output import StrPath, write_folder
from dstc_model.config import Config
from dstc_synth.area.cells import BlockArea, measure
from dstc_synth.area.liberty import Liberty, load_library
from dstc_synth.area.ram import bit_area, ram_note
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.verilog import module_name, top_verilog


def in_cells(
    config: Config,
    liberty: Liberty,
    flavour: Flavour,
    opensta: bool,
    netlist: StrPath | None = None,
    ram_area: float | None = None,
) -> dict[str, Any]:
    """Synthesise what `dstc verilog --asic` writes. Save the gates in the folder `netlist`."""
    library = load_library(liberty)
    library.check(flavour)  # before the slow export
    verilog = top_verilog(config, flavour=flavour)
    result = measure(verilog, module_name(config), liberty, opensta)
    if netlist is not None:
        files = result.netlist().items()
        write_folder(netlist, {n: f.read_bytes() if isinstance(f, Path) else f for n, f in files})

    def figures(blocks: list[BlockArea], delay_ns: float | None) -> dict[str, Any]:
        size = sum(block.area for block in blocks)
        bits = sum(block.scratchpad_bits for block in blocks)
        ram = bits * bit_area(library, ram_area)
        timed = {
            "area_um2": round(size, 1),
            "ram_um2": round(ram, 1),
            "total_um2": round(round(size, 1) + round(ram, 1), 1),
            "delay_ns": delay_ns and round(delay_ns, 3),
        }
        return {
            "gate_equivalents": round(size / result.nand2_area),
            "total_gate_equivalents": round((size + ram) / result.nand2_area),
            "flip_flops": sum(block.flip_flops for block in blocks),
            "latches": sum(block.latches for block in blocks),
            "scratchpad_bits": bits,
            **(timed if liberty else {}),
        }

    loaded = result.wire_load_ns and round(result.wire_load_ns, 3)
    other_delays = {"wire_load_ns": loaded, "opensta_ns": result.opensta_ns}
    return {
        "clock_gating": flavour.gated,
        **figures(list(result.blocks.values()), result.delay_ns),
        **(other_delays if liberty else {}),
        "notes": [ram_note(ram_area)] * any(b.scratchpad_bits for b in result.blocks.values()),
        "blocks": {
            name: {"instances": block.instances, **figures([block], block.delay_ns)}
            for name, block in result.blocks.items()
            if block.area or block.scratchpad_bits
        },
    }
