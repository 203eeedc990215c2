"""`dstc area`."""

from pathlib import Path
from typing import Any, Unpack

from dstc.files.clashes import check_apart
from dstc.files.output import StrPath, check_folder
from dstc.studies.cells import in_cells
from dstc_model.config import Config, HardwareOptions, choose
from dstc_model.errors import InputError
from dstc_synth.area import fpga
from dstc_synth.area.liberty import Liberty, library_paths
from dstc_synth.area.saving import LIBRARY
from dstc_synth.export.verilog import module_name, top_verilog

from .options import AREA, documented


@documented(AREA)
def area(
    liberty: Liberty = None,
    *,
    clock_gating: bool = False,
    opensta: bool = True,
    netlist: StrPath | None = None,
    target: str | None = None,
    place_and_route: bool = False,
    **hardware: Unpack[HardwareOptions],
) -> dict[str, Any]:
    """Synthesise a design, and return its totals with the same figures for each of its `blocks`.

    With `liberty`, a file or a list of them, there are `area_um2` and `delay_ns` beside
    `gate_equivalents`. With a `target`, xilinx or ecp5, there are FPGA resources instead.
    """
    config = Config.of(**hardware)
    family = None if target is None else choose(fpga.FpgaFamily, target, "target")
    if place_and_route and family is not fpga.FpgaFamily.ECP5:
        raise InputError("only an ECP5 can be placed and routed; add the target ecp5")
    if family and clock_gating:
        raise InputError("an FPGA has clock enables, not clock gates; leave clock gating out")
    if family and liberty is not None:
        raise InputError("an FPGA takes no cell library; give either a target or a Liberty file")
    if family and netlist is not None:
        raise InputError("only a netlist of standard cells is saved; leave the target out")
    if netlist is not None:
        check_folder(netlist)
        check_apart(library_paths(liberty), netlist=Path(netlist, LIBRARY))
    if family:
        figures = _on_fpga(config, family, place_and_route)
    else:
        figures = in_cells(config, library_paths(liberty), clock_gating, opensta, netlist)
    return {"hardware": config.options(), **figures}


def _on_fpga(config: Config, target: fpga.FpgaFamily, place_and_route: bool) -> dict[str, Any]:
    verilog, top = top_verilog(config), module_name(config)
    clock = {"clock_mhz": round(fpga.routed_clock_mhz(verilog, top), 1)} if place_and_route else {}
    blocks = sorted(fpga.resources(verilog, top, target).items(), key=lambda row: -row[1]["luts"])
    return {
        "target": str(target),
        **{kind: sum(block[kind] for _, block in blocks) for kind in fpga.RESOURCES},
        **clock,
        "blocks": {name: row for name, row in blocks if any(map(row.get, fpga.RESOURCES))},
    }
