"""`dstc verilog`."""

from pathlib import Path
from typing import Unpack

from tabulate import tabulate

from dstc.files.output import StrPath, write_folder
from dstc_hw.top import port_table
from dstc_model.config import Config, HardwareOptions, Top
from dstc_model.isa.header import c_header
from dstc_synth.export.verilog import module_name, top_verilog
from dstc_verif.sim.testbench import testbench

from .options import VERILOG, documented


@documented(VERILOG)
def verilog(
    output: StrPath, name: str = VERILOG["name"].default, **hardware: Unpack[HardwareOptions]
) -> list[Path]:
    """Write a design, its port table and its test bench into a folder, and return their paths.

    The accelerator has a C header for a test bench.
    """
    config = Config.of(**hardware)
    top = module_name(config, name)
    ports = tabulate(port_table(config), ["port", "direction", "width"], tablefmt="github")
    files: dict[str, str | bytes] = {
        f"{top}.v": top_verilog(config, name),
        f"{top}_ports.md": f"# Ports of `{top}`\n\n{config}\n\n{ports}\n",
    }
    if config.top is Top.ACCELERATOR:
        files[f"{top}.h"] = c_header(config, name)
    else:
        files[f"{top}_tb.v"] = testbench(config, top)
    return write_folder(output, files)
