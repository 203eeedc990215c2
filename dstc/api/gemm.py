"""`dstc gemm` and `dstc conv`."""

from dataclasses import replace
from typing import Any, Unpack

from dstc.files.arrays import check_array_destination, write_array
from dstc.files.output import StrPath
from dstc.running.arguments import PerAxis, WorkloadReader
from dstc.running.options import RunOptions
from dstc.running.result import Run
from dstc.running.runner import Runner
from dstc_model.workloads import Workload


def gemm(
    a: Any, b: Any, c: Any = None, *, output: StrPath | None = None, **options: Unpack[RunOptions]
) -> Run:
    """D = C + A*B. Each matrix is an array, a SciPy sparse matrix, or the path of a file."""
    runner = Runner(**options)
    reader = WorkloadReader(runner.config.dtype)
    return _run(runner, reader.gemm(a, b, c), "gemm", reader, output)


def conv(
    x: Any,
    w: Any,
    bias: Any = None,
    *,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    output: StrPath | None = None,
    **options: Unpack[RunOptions],
) -> Run:
    """Convolve X (NCHW) with W (OIHW). Four paddings are top, left, bottom and right."""
    runner = Runner(**options)
    reader = WorkloadReader(runner.config.dtype)
    workload = reader.conv(x, w, bias, stride, padding, dilation, groups)
    return _run(runner, workload, "conv", reader, output)


def _run(
    runner: Runner, workload: Workload, name: str, reader: WorkloadReader, output: StrPath | None
) -> Run:
    if output is not None:
        check_array_destination(output, workload.output_shape, workload.sparse_output)
    run = runner.run(workload, name)
    if output is not None:
        write_array(output, run.output)
    return replace(run, notes=reader.notes + run.notes)
