"""`dstc area`."""

from pathlib import Path
from typing import Any, Unpack

from dstc.files.output import StrPath
from dstc_model.config import Config, HardwareOptions, choose
from dstc_model.errors import InputError
from dstc_synth.area import fpga
from dstc_synth.area.cells import BlockArea, measure
from dstc_synth.area.liberty import load_library
from dstc_synth.export.verilog import module_name, top_verilog


def area(
    liberty: StrPath | None = None,
    *,
    clock_gating: bool = False,
    opensta: bool = True,
    target: str | None = None,
    place_and_route: bool = False,
    **hardware: Unpack[HardwareOptions],
) -> dict[str, Any]:
    """Synthesise a design, and return its totals with the same figures for each of its `blocks`.

    With `liberty` there are `area_um2` and `delay_ns` beside `gate_equivalents`. With a `target`,
    xilinx or ecp5, there are FPGA resources instead.
    """
    config = Config.of(**hardware)
    family = None if target is None else choose(fpga.Target, target, "target")
    if place_and_route and family is not fpga.Target.ECP5:
        raise InputError("only an ECP5 can be placed and routed; add the target ecp5")
    if family and clock_gating:
        raise InputError("an FPGA has clock enables, not clock gates; leave clock gating out")
    if family and liberty is not None:
        raise InputError("an FPGA takes no cell library; give either a target or a Liberty file")
    if family:
        figures = _on_fpga(config, family, place_and_route)
    else:
        path = None if liberty is None else Path(liberty)
        figures = _in_cells(config, path, clock_gating, opensta)
    return {"hardware": config.options(), **figures}


def _in_cells(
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


def _on_fpga(config: Config, target: fpga.Target, place_and_route: bool) -> dict[str, Any]:
    verilog, top = top_verilog(config), module_name(config)
    clock = {"clock_mhz": round(fpga.routed_clock_mhz(verilog, top), 1)} if place_and_route else {}
    blocks = sorted(fpga.resources(verilog, top, target).items(), key=lambda row: -row[1]["luts"])
    return {
        "target": str(target),
        **{kind: sum(block[kind] for _, block in blocks) for kind in fpga.RESOURCES},
        **clock,
        "blocks": {name: row for name, row in blocks if any(map(row.get, fpga.RESOURCES))},
    }
