"""`make energy`: write the default energy table, and its check into docs/evidence/energy.md."""

import argparse
import json
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.optimize import nnls
from tabulate import tabulate

from dstc.files.energy import table_text
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES
from dstc_model.workloads import Array, Gemm
from dstc_synth.area.cells import measure
from dstc_synth.energy.events import EVENTS
from dstc_synth.energy.gates import COPIES, Gates
from dstc_synth.energy.table import DEFAULT_TABLE, Blocks, EnergyTable
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.verilog import module_name, top_verilog
from dstc_synth.tools.cache import cached, source_files
from dstc_verif.signoff.__main__ import write_section

from . import jobs
from .driving import run_jobs

IN_TABLE = [
    *(Config.of(engine=engine) for engine in ENGINES),
    *(Config.of(engine=engine, dtype="int8") for engine in ("decoupled", "dense")),
]
SCALED = Config.of(preset="fpga")
"""Measured too, to show how far the rule for other designs is off."""
MEMORIES = {
    # M. Horowitz, ISSCC 2014: 64 bits take 20 pJ from a 32 KB SRAM at 45 nm and 0.9 V...
    "scratchpad_byte": round(20 / 8 * (130 / 45) * (1.8 / 0.9) ** 2, 1),
    "memory_byte": 1300 / 8,  # ...and at least 1.3 nJ from DRAM.
}


def on_gates(config: Config, liberty: list[Path], work: list[Gemm]) -> dict[str, Array]:
    """Each block's picojoules in each job."""
    verilog = top_verilog(config, flavour=Flavour.GATED)

    def simulate(folder: Path) -> None:
        area = measure(verilog, module_name(config), liberty)
        energy: dict[str, list[float]] = {}
        for first in range(0, len(work), COPIES):
            gates, batch = Gates(area), work[first : first + COPIES]
            run_jobs(gates, config, batch)
            for block, pj in gates.energy().items():
                energy.setdefault(block, []).extend(pj[: len(batch)].tolist())
        (folder / "energy.json").write_text(json.dumps(energy))

    arrays = (
        np.asarray(each) for job in work for each in (job.a, job.b, job.c) if each is not None
    )
    operands = b"".join(repr(each.shape).encode() + each.tobytes() for each in arrays).hex()
    code = [each for each in source_files("dstc_synth") if each.name in ("gates.py", "cells.py")]
    folder = cached("energy", [verilog, *liberty, operands, *code], simulate)
    return {k: np.array(pj) for k, pj in json.loads((folder / "energy.json").read_text()).items()}


def fit(events: list[dict[str, int]], energy: dict[str, Array]) -> Blocks:
    """By least squares, with no price below zero. Each job counts alike, whatever its energy."""
    total = np.sum(list(energy.values()), axis=0)
    counts = np.array([[each[event] for event in EVENTS] for each in events])
    blocks = {}
    for block in sorted(energy, key=lambda name: -energy[name].sum()):
        prices = nnls(counts / total[:, None], energy[block] / total)[0]
        costs = zip(EVENTS, prices, strict=True)
        blocks[block] = {event: float(f"{pj:.4g}") for event, pj in costs if pj > 1e-6}
    return blocks


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.energy", description=__doc__)
    parser.add_argument(
        "--liberty", type=Path, required=True, action="append", help="repeat it for several files"
    )
    parser.add_argument("--output", type=Path, help="write only a table, to this file")
    options = parser.parse_args()
    cores: dict[Config, Blocks] = {}
    library = " with ".join(path.name for path in options.liberty)
    table = EnergyTable(f"clock-gated cores in {library}", cores, MEMORIES)
    errors: dict[str, dict[str, str]] = {}
    for config in *IN_TABLE, SCALED:
        fitted, others = jobs.fitted(config), jobs.held_out(config)
        names = [name for name, own in others.items() for _ in own]
        work, cut = [*fitted, *chain(*others.values())], len(fitted)
        energy = on_gates(config, options.liberty, work)
        events = [jobs.run_of(job, config).events for job in work]
        if config in IN_TABLE:
            cores[config] = fit(events[:cut], {block: pj[:cut] for block, pj in energy.items()})
        label = "fpga, scaled" if config == SCALED else f"`{config.engine}` {config.dtype}"
        estimates = [sum(table.energy(config, each).values()) for each in events]
        off = (estimates / np.sum(list(energy.values()), axis=0) - 1)[cut:]
        for name in others:
            worst = max(off[np.array(names) == name], key=abs)
            errors.setdefault(name, {"workload": name})[label] = f"{worst:+.1%}"
        print(label, *(row[label] for row in errors.values()), flush=True)
    (options.output or DEFAULT_TABLE).write_text(table_text(table))
    if not options.output:
        text = tabulate(errors.values(), "keys", "github", disable_numparse=True)
        write_section(Path(__file__).parents[2] / "docs/evidence/energy.md", "errors", text)


if __name__ == "__main__":
    main()
