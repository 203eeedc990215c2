"""`dstc run`: a layer file or a folder of them, a model or a topology file."""

from pathlib import Path
from typing import Any, Unpack

from dstc.files.output import StrPath
from dstc.networks.kinds import run_file
from dstc.networks.result import NetworkRun
from dstc.networks.topologies import Density
from dstc.reports.destinations import Destinations
from dstc.running.options import RunOptions, sample_request
from dstc.running.result import Run
from dstc.running.saving import check_files
from dstc.studies.single import counting_backend, study_of

from .options import RUN, documented


@documented(RUN)
def run(
    file: StrPath,
    input: Any = None,
    *,
    output: StrPath | None = None,
    samples: Any = None,
    labels: Any = None,
    simulate: int | None = None,
    density: Density | None = None,
    report: StrPath | None = None,
    csv: StrPath | None = None,
    **options: Unpack[RunOptions],
) -> Run | NetworkRun:
    """Run a layer (.npz), giving a `Run`, or a network, giving a `NetworkRun`.

    A network is a model (.onnx or .tflite), a topology (.csv), a folder of layers, or one from
    `compile`. A model's `input` is an array or a path; for several, a list or a dict by name.
    So are its `samples`, whose first axis counts them; with `labels`, the run has an `accuracy`.
    With `tune="weights"`, the tuner looks only at the weights, B or W.
    """
    destinations = Destinations([file], report=report, csv=csv)
    request = sample_request(samples, labels, simulate)
    check_files((file, input, samples, labels), options, output=output, report=report, csv=csv)
    if report or csv:
        counting_backend(options.get("backend"), "--report" if report else "--csv")
    result = run_file(Path(file), input, output, density, options, request)
    if report or csv:
        arguments = {"file": file, "input": input, "density": density, **options}
        arguments |= {"samples": samples, "labels": labels, "simulate": simulate}
        destinations.write(study_of(result, arguments), f"dstc run {Path(file).name}")
    return result
