"""`dstc sweep`: every combination of designs, workloads and settings."""

from typing import Any

from dstc.files.clashes import check_apart
from dstc.files.energy import read_energy_table
from dstc.files.output import StrPath
from dstc.reports.destinations import Destinations
from dstc.running.options import sample_request
from dstc.studies.grid import Grid, cross, with_own_dtype
from dstc.studies.result import Study
from dstc.studies.resume import finish
from dstc.studies.sources import sources
from dstc.studies.tasks import Simulation
from dstc_model.errors import InputError
from dstc_synth.area.liberty import Liberty
from dstc_synth.export.flavour import Flavour

from .options import SWEEP, documented


@documented(SWEEP)
def sweep(
    *workloads: StrPath,
    input: Any = None,
    samples: Any = None,
    labels: Any = None,
    simulate: int | None = None,
    density: Any = None,
    prune: Any = None,
    pattern: bool = False,
    backend: str | None = None,
    latency: Any = None,
    energy_table: StrPath | None = None,
    area: bool = True,
    liberty: Liberty = None,
    clock_gating: bool = False,
    latches: bool = False,
    ram_area: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    report: StrPath | None = None,
    csv: StrPath | None = None,
    plot: StrPath | None = None,
    progress: bool = False,
    **hardware: Any,
) -> Study:
    """Like `compare`, but `density`, `prune`, `latency` and each hardware option may be a list.

    Finished points are kept in the cache, so the same call resumes. A point that fails does not
    raise; it is among the result's `failures`.
    """
    destinations = Destinations(workloads, report=report, csv=csv, plot=plot)
    if plot is not None and not area and labels is None:
        raise InputError(f"{plot}: the plot is of speed against area; leave out --no-area")
    table = read_energy_table(energy_table)
    found = sources(workloads, input, pattern, sample_request(samples, labels, simulate))
    configs, left_out = cross(with_own_dtype(hardware, found))
    check_apart(
        ([source.data for source in found], liberty, energy_table, prune),
        report=report,
        csv=csv,
        plot=plot,
    )
    grid = Grid(
        found,
        configs,
        None,
        density,
        prune,
        backend,
        area,
        liberty,
        Flavour.of(True, clock_gating, latches),
        latency,
        ram_area,
    )
    if scheduler is None:
        grid.check_library()
    records, kept = finish(grid.tasks, jobs, scheduler, progress)
    study = grid.study(records, table, left_out, sum(isinstance(task, Simulation) for task in kept))
    destinations.write(study, "dstc sweep")
    return study
