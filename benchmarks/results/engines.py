"""The five engines at their defaults: their cost, and their speed on the example layers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dstc
from benchmarks import LAYERS
from dstc.studies.result import Cost, Design, Study
from dstc.studies.resume import finish
from dstc.studies.tasks import Synthesis
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES
from dstc_synth.export.flavour import Flavour

CONFIGS = {str(engine): Config.of(engine=engine) for engine in ENGINES}
SPARSE = [str(engine) for engine in ENGINES if engine.sparse]
TWO_FOUR = "inner24 at 2:4"
"""inner24 once B is pruned to 2:4, which is its best case."""


@dataclass(frozen=True)
class Costs:
    """An engine's plain netlist, and the one with clock gates."""

    plain: Cost
    gated: Cost

    def merit(self, speedup: float, netlist: str) -> float:
        cost: Cost = getattr(self, netlist)
        merit = cost.per_mm2(Config.of().multipliers * speedup)
        assert merit is not None
        return merit


def synthesise(liberty: Path, jobs: int | None) -> tuple[dict[str, Costs], list[str]]:
    """Each engine's costs, and the tools' versions."""
    flavours = Flavour.ASIC, Flavour.GATED
    tasks = {
        (engine, flavour): Synthesis(config, (liberty.absolute(),), flavour)
        for flavour in flavours  # outermost, or two workers would wait for one export
        for engine, config in CONFIGS.items()
    }
    records, _ = finish(list(tasks.values()), jobs, progress=True)
    for task, record in records.items():
        if "error" in record:
            raise dstc.ToolError(f"{task}: {record['error']}")
    costs = {
        engine: Costs(*(Cost(**records[tasks[engine, each]]["cost"]) for each in flavours))
        for engine in CONFIGS
    }
    return costs | {TWO_FOUR: costs["inner24"]}, next(iter(records.values()))["versions"]


def on_layers(backend: str, jobs: int | None) -> tuple[Study, dict[str, Design]]:
    study = whole_sweep(*LAYERS, engine=list(CONFIGS), backend=backend, jobs=jobs)
    pruned = whole_sweep(*LAYERS, engine="inner24", prune="2:4", backend=backend, jobs=jobs)
    return study, {each.engine: each for each in study.designs} | {TWO_FOUR: pruned.designs[0]}


def whole_sweep(*workloads: Any, **options: Any) -> Study:
    study = dstc.sweep(*workloads, area=False, progress=True, **options)
    if study.failures:
        raise dstc.DstcError(study.failures[0].message)
    return study
