"""The area of the FP16 multiply-add's logic under Yosys's stock recipe, to compare with others."""

import json
import sys
from pathlib import Path

from dstc_model.config.operand_types import FP16
from dstc_synth.area.liberty import load_library
from dstc_synth.export.verilog import export
from dstc_synth.tools.programs import run_cached
from dstc_verif.arithmetic.units import MultiplyAdd

HARDFLOAT_UM2 = 22_339
FILES = {
    "abc.constr": "set_driving_cell sky130_fd_sc_hd__inv_1\nset_load 0.01\n",
    "wires.v": "module \\$_DFF_P_ (input C, D, output Q); assign Q = D; endmodule\n",
}
SCRIPT = (
    "read_verilog top.v; proc; setattr -unset init; synth -flatten -nordff -top top -run :fine; "
    "dffunmap; synth -top top -run fine:; dffunmap; techmap -map wires.v; opt_clean; "
    "select -assert-none t:$_*DFF*; "
    "abc -liberty cells.lib -dont_use *lpflow* -dont_use *probe* -constr abc.constr; "
    "tee -q -o stat.json stat -json -liberty cells.lib"
)


def main(liberty: str) -> None:
    verilog = export(MultiplyAdd(FP16), "top")
    files = {**load_library(Path(liberty)).files, **FILES, "top.v": verilog}
    folder = run_cached("blocks", "yosys", ["-q", "-p", SCRIPT], files)
    area = json.loads((folder / "stat.json").read_text())["design"]["area"]
    print(f"{area:,.0f} um2, {area / HARDFLOAT_UM2:.3f} of HardFloat's")


if __name__ == "__main__":
    main(*sys.argv[1:])
