"""A lone workload's run, with its output file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from dstc.files.arrays import check_array_destination, write_array
from dstc.files.clashes import check_apart
from dstc.files.output import StrPath
from dstc_model.workloads import Workload, to_dense

from .options import RunOptions
from .result import Run
from .runner import Runner


def check_files(inputs: Any, options: RunOptions, **outputs: StrPath | None) -> None:
    """Refuse a run that would write over its own files, those of its options among them."""
    read = inputs, *map(options.get, ("schedule_file", "energy_table", "prune"))
    check_apart(read, **outputs, wave=options.get("wave"), emit=options.get("emit"))


def run_and_save(
    runner: Runner,
    workload: Workload,
    name: str,
    output: StrPath | None = None,
    notes: tuple[str, ...] = (),
    shape: tuple[int, ...] | None = None,
) -> Run:
    """`notes` say what there is to know about the values. `shape` is that of a vector result."""
    if output is not None:
        check_array_destination(output, workload.output_shape, workload.sparse_output)
    run = runner.run(workload, name)
    result = run.output if shape is None else _reshaped(run.output, shape)
    if output is not None:  # the other formats hold only matrices
        write_array(output, result if Path(output).suffix.lower() == ".npy" else run.output)
    return replace(run, output=result, notes=notes + run.notes)


def _reshaped(matrix: Any, shape: tuple[int, ...]) -> Any:
    return (matrix if shape else to_dense(matrix)).reshape(shape)  # SciPy has no scalars
