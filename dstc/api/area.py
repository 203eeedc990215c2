"""`dstc area`."""

from pathlib import Path
from typing import Any, Unpack

from dstc.files.clashes import check_apart
from dstc.files.output import StrPath, check_folder
from dstc.running.progress import status_line
from dstc.studies.cells import in_cells
from dstc_model.config import Config, HardwareOptions, choose
from dstc_model.errors import InputError
from dstc_synth.area import fpga, routing
from dstc_synth.area.liberty import Liberty, library_paths
from dstc_synth.area.ram import check_ram_area
from dstc_synth.area.saving import LIBRARY
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.verilog import module_name, top_verilog

from .options import AREA, documented


@documented(AREA)
def area(
    liberty: Liberty = None,
    *,
    clock_gating: bool = False,
    latches: bool = False,
    ram_area: float | None = None,
    opensta: bool = True,
    netlist: StrPath | None = None,
    target: str | None = None,
    place_and_route: bool = False,
    time_limit: float | None = None,
    progress: bool = False,
    **hardware: Unpack[HardwareOptions],
) -> dict[str, Any]:
    """Synthesise a design, and return its totals with the same figures for each of its `blocks`.

    With `liberty`, a file or a list of them, there are `area_um2` and `delay_ns` beside
    `gate_equivalents`. With a `target`, xilinx or ecp5, there are FPGA resources instead.
    `total_um2` and `total_gate_equivalents` count the RAM too.
    """
    config, flavour = Config.of(**hardware), Flavour.of(True, clock_gating, latches)
    family = None if target is None else choose(fpga.FpgaFamily, target, "target")
    if place_and_route and family is not fpga.FpgaFamily.ECP5:
        raise InputError("only an ECP5 can be placed and routed; add the target ecp5")
    if family and flavour.gated:
        raise InputError("an FPGA has clock enables, not gates; leave clock gating and latches out")
    if family and liberty is not None:
        raise InputError("an FPGA takes no cell library; give either a target or a Liberty file")
    if family and netlist is not None:
        raise InputError("only a netlist of standard cells is saved; leave the target out")
    if family and ram_area is not None:
        raise InputError("an FPGA's RAMs are counted in blocks; leave --ram-area out")
    if time_limit is not None and not place_and_route:
        raise InputError("only placing and routing has a --time-limit; leave it out")
    minutes = AREA["time_limit"].default if time_limit is None else time_limit
    if not 0 < minutes <= routing.MAX_MINUTES:
        raise InputError(
            f"--time-limit is {minutes:g}; give up to {routing.MAX_MINUTES:,} minutes, and over 0"
        )
    check_ram_area(ram_area, liberty)
    if netlist is not None:
        check_folder(netlist)
        check_apart(library_paths(liberty), netlist=Path(netlist, LIBRARY))
    if family:
        figures = _on_fpga(config, family, minutes if place_and_route else None, progress)
    else:
        figures = in_cells(config, library_paths(liberty), flavour, opensta, netlist, ram_area)
    return {"hardware": config.options(), **figures}


def _on_fpga(
    config: Config, target: fpga.FpgaFamily, minutes: float | None, progress: bool
) -> dict[str, Any]:
    """With `minutes`, it is also placed and routed within that time."""
    verilog, top = top_verilog(config), module_name(config)
    clock = {}
    if minutes:
        with status_line("place and route", progress) as show:
            clock["clock_mhz"] = round(routing.routed_clock_mhz(verilog, top, minutes, show), 1)
    blocks = sorted(fpga.resources(verilog, top, target).items(), key=lambda row: -row[1]["luts"])
    return {
        "target": str(target),
        **{kind: sum(block[kind] for _, block in blocks) for kind in fpga.RESOURCES},
        **clock,
        "blocks": {name: row for name, row in blocks if any(map(row.get, fpga.RESOURCES))},
    }
