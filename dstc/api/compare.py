"""`dstc compare`: the same workloads on every engine."""

from collections.abc import Sequence
from typing import Any

from dstc.files.clashes import check_apart
from dstc.files.energy import read_energy_table
from dstc.files.output import StrPath
from dstc.reports.destinations import Destinations
from dstc.running.options import PruneOption, sample_request
from dstc.running.progress import progress_bar
from dstc.studies.grid import Grid, cross, values, with_own_dtype
from dstc.studies.result import Study
from dstc.studies.sources import sources
from dstc_model.config import Config, Top
from dstc_model.config.engines import ENGINES
from dstc_synth.area.liberty import Liberty
from dstc_synth.export.flavour import Flavour

from .options import COMPARE, documented


@documented(COMPARE)
def compare(
    *workloads: Any,
    engine: str | Sequence[str] | None = None,
    input: Any = None,
    samples: Any = None,
    labels: Any = None,
    simulate: int | None = None,
    density: str | tuple[float, float] | None = None,
    prune: PruneOption | None = None,
    pattern: bool = False,
    backend: str | None = None,
    latency: int | None = None,
    energy_table: StrPath | None = None,
    area: bool = True,
    liberty: Liberty = None,
    clock_gating: bool = False,
    latches: bool = False,
    ram_area: float | None = None,
    report: StrPath | None = None,
    csv: StrPath | None = None,
    progress: bool = False,
    **hardware: Any,
) -> Study:
    """Run the workloads on each engine, all by default, and synthesise each.

    The baselines keep their own tile, the smallest at which they run at full rate, since a larger
    one would only add to their area. Matrices may be arrays.
    """
    destinations = Destinations(workloads, report=report, csv=csv)
    table = read_energy_table(energy_table)
    found = sources(workloads, input, pattern, sample_request(samples, labels, simulate))
    configs = _designs(engine, with_own_dtype(hardware, found))
    check_apart(
        ([source.data for source in found], liberty, energy_table, prune), report=report, csv=csv
    )
    grid = Grid(
        found,
        configs,
        None,
        [density],
        [prune],
        backend,
        area,
        liberty,
        Flavour.of(True, clock_gating, latches),
        [latency],
        ram_area,
    )
    grid.check_library()
    records = {}
    with progress_bar("compare", len(grid.tasks), progress, "runs and syntheses") as bar:
        for task in grid.tasks:
            records[task] = task.perform(progress)
            bar.update()
    study = grid.study(records, table)
    destinations.write(study, "dstc compare")
    return study


def _designs(engines: str | Sequence[str] | None, hardware: dict[str, Any]) -> list[Config]:
    if engines is None:
        wrapped = (
            Config.of(preset=hardware.get("preset"), top=hardware.get("top")).top is not Top.CORE
        )
        engines = [each for each in ENGINES if each.sparse or not wrapped]
    configs, _ = cross({"engine": values(engines)} | {k: [v] for k, v in hardware.items()})
    return [
        each
        if each.engine.sparse
        else Config.of(engine=each.engine, dtype=each.dtype, array=each.array)
        for each in configs
    ]
