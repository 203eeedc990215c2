"""FPGA resources from Yosys."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from itertools import product
from pathlib import Path

from dstc_model.errors import ToolError
from dstc_synth.export.verilog import block_names
from dstc_synth.tools.programs import run_cached


class FpgaFamily(StrEnum):
    XILINX = "xilinx"
    ECP5 = "ecp5"


_SYNTHESIS = {
    FpgaFamily.XILINX: "synth_xilinx -noiopad -noclkbuf",
    # Wide LUTs take far more of them. So does ABC with no delay to aim at, as it then makes every
    # module as shallow as it can. 5 ns by its own estimate is about twice that once routed.
    FpgaFamily.ECP5: "scratchpad -set abc9.D 5000; synth_ecp5 -noflatten -nowidelut",
}
_CELLS = {
    "luts": r"LUT\d|INV|SRLC?\d+E|CCU2C",
    "flip_flops": r"FD[A-Z]E|TRELLIS_FF",
    "dsps": r"DSP48.*|MULT18X18D",
    "distributed_rams": r"RAM\d.*|TRELLIS_DPR16X4",
    "block_rams": r"RAMB.*|P?DPW?16KD",
}
RESOURCES = (*_CELLS, "lut_sites")
_LUTS_IN = {
    "CCU2C": 2,
    "TRELLIS_DPR16X4": 6,  # four hold the bits, and the write port takes a further slice
    **dict.fromkeys(("RAM32X1S", "RAM64X1S"), 1),
    **dict.fromkeys(("RAM32X1D", "RAM64X1D", "RAM128X1S"), 2),
    **dict.fromkeys(("RAM32M", "RAM64M", "RAM128X1D", "RAM256X1S"), 4),
}


def resources(verilog: str, top: str, target: FpgaFamily) -> dict[str, dict[str, int]]:
    """For each module, its `instances` and what they all use, without their children."""
    modules = json.loads((synthesised(verilog, top, target) / "stat.json").read_text())["modules"]
    cells = {name.lstrip("\\"): facts["num_cells_by_type"] for name, facts in modules.items()}

    def instances(name: str) -> Iterator[str]:
        yield name
        for child in filter(cells.__contains__, cells[name]):
            yield from list(instances(child)) * cells[name][child]

    counts = Counter(instances(top))
    labels = block_names(counts, top)
    return {
        labels[name]: {"instances": count}
        | {resource: count * each for resource, each in _used(cells[name]).items()}
        for name, count in counts.items()
    }


def _used(cells: dict[str, int]) -> dict[str, int]:
    used = dict.fromkeys(RESOURCES, 0)
    for (kind, count), (resource, pattern) in product(cells.items(), _CELLS.items()):
        if not re.fullmatch(pattern, kind):
            continue
        if resource == "distributed_rams" and kind not in _LUTS_IN:
            raise ToolError(f"Yosys made a {kind}, whose LUTs are not known; use Yosys 0.69")
        luts = count * _LUTS_IN.get(kind, 1)
        used[resource] += luts if resource == "luts" else count
        used["lut_sites"] += luts if resource in ("luts", "distributed_rams") else 0
    return used


def synthesised(verilog: str, top: str, target: FpgaFamily) -> Path:
    """The folder with its statistics, and with its netlist in `mapped.il`."""
    script = (
        f"read_verilog design.v; {_SYNTHESIS[target]} -top {top}; "
        "tee -q -o stat.json stat -json; write_rtlil mapped.il"
    )
    return run_cached("fpga", "yosys", ["-q", "-p", script], {"design.v": verilog})
