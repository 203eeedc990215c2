"""A design's size and delay in standard cells, for `dstc area` and for studies."""

from pathlib import Path
from typing import Any

from dstc_model.config import Config
from dstc_synth.area.cells import BlockArea, measure
from dstc_synth.area.liberty import load_library
from dstc_synth.export.verilog import module_name, top_verilog


def in_cells(
    config: Config, liberty: Path | None, clock_gating: bool, opensta: bool
) -> dict[str, Any]:
    load_library(liberty).check(clock_gating)  # before the slow export
    result = measure(top_verilog(config), module_name(config), liberty, clock_gating, opensta)

    def figures(blocks: list[BlockArea], delay_ns: float | None) -> dict[str, Any]:
        size = sum(block.area for block in blocks)
        timed = {"area_um2": round(size, 1), "delay_ns": delay_ns and round(delay_ns, 3)}
        return {
            "gate_equivalents": round(size / result.nand2_area),
            "flip_flops": sum(block.flip_flops for block in blocks),
            "scratchpad_bits": sum(block.scratchpad_bits for block in blocks),
            **(timed if liberty else {}),
        }

    return {
        "clock_gating": clock_gating,
        **figures(list(result.blocks.values()), result.delay_ns),
        **({"opensta_ns": result.opensta_ns} if liberty else {}),
        "blocks": {
            name: {"instances": block.instances, **figures([block], block.delay_ns)}
            for name, block in result.blocks.items()
            if block.area or block.scratchpad_bits
        },
    }
