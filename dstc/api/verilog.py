"""`dstc verilog`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from tabulate import tabulate

from dstc.files.output import StrPath, check_folder, write_folder
from dstc_model.config import Config, HardwareOptions, Top
from dstc_model.isa.header import c_header
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.kit import kit
from dstc_synth.export.macros import RAM_PARAMETERS, ram_name, rams_of
from dstc_synth.export.ports import ports_of
from dstc_synth.export.verilog import module_name, top_verilog
from dstc_verif.accelerator.testbench import testbench as accelerator_bench
from dstc_verif.sim.testbench import testbench as core_bench

from .options import VERILOG, documented


@documented(VERILOG)
def verilog(
    output: StrPath,
    name: str = VERILOG["name"].default,
    *,
    asic: bool = False,
    clock_gating: bool = False,
    latches: bool = False,
    **hardware: Unpack[HardwareOptions],
) -> list[Path]:
    """Write a design into a folder, with all that goes with it, and return the files' paths.

    They are the Verilog, its port table, an accelerator's C header, the test bench, a file list,
    timing constraints and a FuseSoC description.
    """
    config = Config.of(**hardware)
    top = module_name(config, name)
    check_folder(output)
    design = top_verilog(config, name, Flavour.of(asic, clock_gating, latches))
    ports = ports_of(design, top)
    page = f"# Ports of `{top}`\n\n{config}\n\n{_table(ports, 'port', 'direction', 'width')}"
    if rams := rams_of(design, top):
        page += f"\n## Instances of `{ram_name(top)}`\n\n"
        page += _table(rams, "in module", "instance", *RAM_PARAMETERS)
    files = {f"{top}.v": design, f"{top}_ports.md": page}
    if config.top is Top.ACCELERATOR:
        files[f"{top}.h"] = c_header(config, name)
    bench = accelerator_bench if config.top is Top.ACCELERATOR else core_bench
    files[f"{top}_tb.v"] = bench(config, top, ports)
    return write_folder(output, files | kit(top, str(config), ports))


def _table(rows: Sequence[Sequence[object]], *headings: str) -> str:
    return tabulate(rows, headings, tablefmt="github") + "\n"
