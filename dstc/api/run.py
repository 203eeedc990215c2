"""`dstc run`: a layer file, an ONNX model or a topology file."""

from pathlib import Path
from typing import Any, Unpack

from dstc.extras import require
from dstc.files.arrays import check_array_destination, write_array
from dstc.files.layers import read_layer
from dstc.files.output import StrPath
from dstc.networks.result import NetworkRun
from dstc.networks.topologies import Density, run_topology
from dstc.reports.destinations import Destinations
from dstc.running.options import RunOptions
from dstc.running.result import Run
from dstc.running.runner import Runner
from dstc.studies.single import study_of
from dstc_model.errors import InputError

_LAYER, _MODEL, _TOPOLOGY = "a layer file", "an ONNX model", "a topology"
_KINDS = {".npz": _LAYER, ".onnx": _MODEL, ".csv": _TOPOLOGY, ".tsv": _TOPOLOGY}


def run(
    file: StrPath,
    input: Any = None,
    *,
    output: StrPath | None = None,
    density: Density | None = None,
    report: StrPath | None = None,
    csv: StrPath | None = None,
    **options: Unpack[RunOptions],
) -> Run | NetworkRun:
    """Run a layer (.npz), giving a `Run`, or a model (.onnx) or topology (.csv): a `NetworkRun`.

    A model's `input` is an array or a path; for several, a list of them or a dict by name.
    `density` is that of a topology's activations and of its weights.
    """
    destinations = Destinations(report=report, csv=csv)
    destinations.spare(file)
    result = _run(Path(file), input, output, density, options)
    if report or csv:
        arguments = {"file": file, "input": input, "density": density, **options}
        destinations.write(study_of(result, arguments), f"dstc run {Path(file).name}")
    return result


def _run(
    path: Path, input: Any, output: StrPath | None, density: Density | None, options: RunOptions
) -> Run | NetworkRun:
    if (kind := _KINDS.get(path.suffix.lower())) is None:
        raise InputError(
            f"{path}: unknown kind of file; give a layer (.npz), a model (.onnx) or a topology "
            "(.csv), and matrices to `dstc gemm`"
        )
    for option, value, takers in (
        ("--input", input, [_MODEL]),
        ("--output", output, [_LAYER, _MODEL]),
        ("--density", density, [_TOPOLOGY]),
        ("--schedule", options.get("schedule"), [_LAYER]),
        ("--schedule-file", options.get("schedule_file"), [_LAYER]),
    ):
        if value is not None and kind not in takers:
            raise InputError(f"{path}: {kind} takes no {option}; leave that option out")
    if kind == _TOPOLOGY:
        return run_topology(path, density, options)
    if kind == _MODEL:
        require("onnx", f"{path}: {kind}")
        from dstc.networks.models import run_model

        return run_model(path, input, output, options)
    runner = Runner(**options)
    workload = read_layer(path, runner.config.dtype)
    if output is not None:
        check_array_destination(output, workload.output_shape, workload.sparse_output)
    result = runner.run(workload, path.stem)
    if output is not None:
        write_array(output, result.output)
    return result
