"""Each engine's area under Yosys's stock recipe, beside ours: see docs/evidence/area.md."""

import json
import sys

from tabulate import tabulate

import dstc
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES
from dstc_synth.area.liberty import DONT_USE, load_library
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.verilog import module_name, top_verilog
from dstc_synth.tools.programs import run_cached

CELLS = "-liberty cells.lib" + "".join(f" -dont_use {pattern}" for pattern in DONT_USE)


def stock_um2(config: Config, liberty: str) -> float:
    top = module_name(config)
    script = (
        f"read_verilog top.v; synth -top {top}; dfflibmap {CELLS}; abc {CELLS}; clean; "
        f"tee -q -o stat.json stat -json -top {top} -liberty cells.lib"
    )
    files = {**load_library(liberty).files, "top.v": top_verilog(config, flavour=Flavour.ASIC)}
    folder = run_cached("blocks", "yosys", ["-q", "-p", script], files)
    return float(json.loads((folder / "stat.json").read_text())["design"]["area"])


def main(liberty: str) -> None:
    rows = []
    for engine in ENGINES:
        stock = stock_um2(Config.of(engine=engine), liberty)
        ours = dstc.area(liberty, engine=engine, opensta=False)
        delays = ours["delay_ns"], ours["wire_load_ns"]
        rows.append((f"`{engine}`", stock / 1e6, ours["area_um2"] / 1e6, *delays))
    headings = "engine", "stock, mm2", "ours, mm2", "ours, ns", "with wire loads, ns"
    print(tabulate(rows, headings, tablefmt="pipe", floatfmt=".2f"))


if __name__ == "__main__":
    main(*sys.argv[1:])
