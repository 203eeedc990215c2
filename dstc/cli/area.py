from typing import Any

from tabulate import tabulate

from dstc.api.area import area
from dstc_model.config import Config
from dstc_synth.area.fpga import DEVICE, Target

from .options import (
    Arguments,
    Commands,
    add_command,
    add_hardware_options,
    hardware_options,
    print_json,
)

COLUMNS = {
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


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "area",
        run,
        "estimate area and timing, block by block",
        "dstc area --liberty sky130hd_tt.lib.gz --clock-gating",
    )
    parser.add_argument("--liberty", metavar="FILE", help="cell library, .lib or .lib.gz")
    parser.add_argument("--clock-gating", action="store_true", help="turn enables into clock gates")
    parser.add_argument("--no-opensta", action="store_true", help="skip OpenSTA's second opinion")
    parser.add_argument(
        "--target", type=str.lower, choices=list(map(str, Target)), help="count an FPGA's resources"
    )
    parser.add_argument("--place-and-route", action="store_true", help="find the clock on an ECP5")
    add_hardware_options(parser)


def run(arguments: Arguments) -> int:
    result = area(
        arguments.liberty,
        clock_gating=arguments.clock_gating,
        opensta=not arguments.no_opensta,
        target=arguments.target,
        place_and_route=arguments.place_and_route,
        **hardware_options(arguments),
    )
    if arguments.json:
        print_json(result)
        return 0
    gated = ", clock-gated" if arguments.clock_gating else ""
    print(f"{Config.of(**result['hardware'])}{gated}\n\n{_table(result)}\n")
    if result.get("opensta_ns"):
        print(f"OpenSTA's clock period, with the flip-flops' delays: {result['opensta_ns']:.2f} ns")
    if "clock_mhz" in result:
        print(f"Placed and routed on an {DEVICE}: {result['clock_mhz']} MHz")
    else:
        print("An estimate from synthesis: no placement, wires, clock tree or energy.")
    return 0


def _table(result: dict[str, Any]) -> str:
    rows = [*result["blocks"].items(), ("total", result)]
    keys = [key for key in COLUMNS if any(figures.get(key) for _, figures in rows)]
    cells = [
        [name, *(format(figures[key], COLUMNS[key][1]) if figures.get(key) else "" for key in keys)]
        for name, figures in rows
    ]
    headers = ["block", *(COLUMNS[key][0] for key in keys)]
    return tabulate(
        cells, headers, disable_numparse=True, colalign=["left", *["right"] * len(keys)]
    )
