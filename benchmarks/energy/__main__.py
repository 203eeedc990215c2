"""`make energy`: write the default energy table, and its check into docs/evidence/energy.md."""

import argparse
from collections import defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from dstc.files.energy import table_text
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES
from dstc_synth.area.cells import BUFFERS
from dstc_synth.energy.events import EVENTS
from dstc_synth.energy.table import DEFAULT_TABLE, Blocks, EnergyTable
from dstc_synth.energy.table import MEMORIES as MEMORY_BLOCKS
from dstc_verif.signoff.__main__ import write_section

from . import driving, hosting, jobs, programs
from .fitting import Errors, fit, on_gates

PAGE = Path(__file__).parents[2] / "docs/evidence/energy.md"
IN_TABLE = [
    *(Config.of(engine=engine) for engine in ENGINES),
    *(Config.of(engine=engine, dtype="int8") for engine in ("decoupled", "dense")),
]
SCALED = Config.of(preset="fpga", dtype="fp16")
"""Measured too, to show how far the rule for other designs is off."""
ACCELERATORS = {
    "default": Config.of(top="accelerator"),
    "fpga, scaled": Config.of(top="accelerator", preset="fpga"),
}
"""The table gets the first."""
MEMORIES = {
    # M. Horowitz, ISSCC 2014: 64 bits take 20 pJ from a 32 KB SRAM at 45 nm and 0.9 V...
    "scratchpad_byte": round(20 / 8 * (130 / 45) * (1.8 / 0.9) ** 2, 1),
    "memory_byte": 1300 / 8,  # ...and at least 1.3 nJ from DRAM.
}


def price_cores(table: EnergyTable, liberty: list[Path]) -> tuple[EnergyTable, Errors]:
    cores: dict[Config, Blocks] = {}
    table, errors = replace(table, cores=cores), Errors()
    for config in *IN_TABLE, SCALED:
        fitted, others = jobs.fitted(config), jobs.held_out(config)
        work, cut = [*fitted, *chain(*others.values())], len(fitted)
        arrays = [each for job in work for each in (job.a, job.b, job.c) if each is not None]
        energy = on_gates(config, liberty, driving.run_jobs, work, arrays)
        events = [jobs.run_of(job, config).events for job in work]
        if config in IN_TABLE:
            cores[config] = fit(EVENTS, events[:cut], energy)
        label = "fpga, scaled" if config == SCALED else f"`{config.engine}` {config.dtype}"
        estimates = [sum(table.energy(config, each).values()) for each in events]
        off = (estimates / np.sum(list(energy.values()), axis=0) - 1)[cut:]
        errors.add(label, [name for name, own in others.items() for _ in own], off)
    return table, errors


def price_accelerators(table: EnergyTable, liberty: list[Path]) -> tuple[EnergyTable, Errors]:
    """The table must have the cores. Buffers are the accelerator's where they exceed its core's."""
    accelerators: dict[Config, Blocks] = {}
    bare, errors = replace(table, accelerators={}), Errors()
    table = replace(table, accelerators=accelerators)
    for label, config in ACCELERATORS.items():
        fitted, others = programs.fitted(config), programs.held_out(config)
        work, cut = [*fitted, *others.values()], len(fitted)
        images = [each.job.image for each in work]
        energy = on_gates(config, liberty, hosting.run_jobs, [each.job for each in work], images)
        events = [each.events for each in work]
        cores = [bare.energy(config, each) for each in events]
        own = defaultdict[str, Any](float)
        for block, pj in energy.items():
            kind = block.partition("__")[0].replace("scratchpad", "scratchpad_logic")
            own[kind] += pj * (kind not in cores[0] or kind == BUFFERS)
        own[BUFFERS] = np.maximum(own[BUFFERS] - [each[BUFFERS] for each in cores], 0)
        if not accelerators:
            used = {block: pj for block, pj in own.items() if pj.any()}
            accelerators[config] = fit(programs.EVENTS, events[:cut], used)
        of_core, of_all = (
            np.array([_logic(prices.energy(config, each)) for each in events])
            for prices in (bare, table)
        )
        around, whole = (np.sum(list(each.values()), axis=0) for each in (own, energy))
        errors.add(f"{label}: own logic", others, ((of_all - of_core) / around - 1)[cut:])
        errors.add(f"{label}: with the core", others, (of_all / whole - 1)[cut:])
        errors.add(f"{label}: own share", others, (around / whole)[cut:], ".0%")
    return table, errors


def _logic(energy: dict[str, float]) -> float:
    return sum(pj for block, pj in energy.items() if block not in MEMORY_BLOCKS)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.energy", description=__doc__)
    parser.add_argument(
        "--liberty", type=Path, required=True, action="append", help="repeat it for several files"
    )
    parser.add_argument("--output", type=Path, help="write only a table, to this file")
    options = parser.parse_args()
    library = " with ".join(path.name for path in options.liberty)
    table = EnergyTable(f"clock-gated logic in {library}", {}, MEMORIES)
    for section, price in ("errors", price_cores), ("accelerator", price_accelerators):
        table, errors = price(table, options.liberty)
        if not options.output:
            write_section(PAGE, section, str(errors))
    (options.output or DEFAULT_TABLE).write_text(table_text(table))


if __name__ == "__main__":
    main()
