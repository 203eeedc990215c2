"""A lone workload's run, with its output file."""

from dataclasses import replace

from dstc.files.arrays import check_array_destination, write_array
from dstc.files.output import StrPath
from dstc_model.workloads import Workload

from .result import Run
from .runner import Runner


def run_and_save(
    runner: Runner,
    workload: Workload,
    name: str,
    output: StrPath | None = None,
    notes: tuple[str, ...] = (),
) -> Run:
    """`notes` say what there is to know about the workload's values."""
    if output is not None:
        check_array_destination(output, workload.output_shape, workload.sparse_output)
    run = runner.run(workload, name)
    if output is not None:
        write_array(output, run.output)
    return replace(run, notes=notes + run.notes)
