"""`dstc gemm` and `dstc conv`."""

from typing import Any, Unpack

from dstc.files.output import StrPath
from dstc.running.arguments import PerAxis, WorkloadReader
from dstc.running.options import RunOptions
from dstc.running.result import Run
from dstc.running.runner import Runner
from dstc.running.saving import check_files, run_and_save

from .options import CONV, GEMM, documented


@documented(GEMM)
def gemm(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    output: StrPath | None = None,
    pattern: bool = False,
    **options: Unpack[RunOptions],
) -> Run:
    """D = C + A*B. Each matrix is an array, a tensor, a SciPy sparse matrix, or a file's path.

    Vectors are taken as by `numpy.matmul`.
    With `tune="weights"`, the tuner looks only at B.
    """
    check_files((a, b, c), options, output=output)
    runner = Runner(**options)
    reader = WorkloadReader(runner.config.dtype, pattern)
    workload = reader.gemm(a, b, c)
    return run_and_save(runner, workload, "gemm", output, reader.notes, reader.shape)


@documented(CONV)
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
    pattern: bool = False,
    **options: Unpack[RunOptions],
) -> Run:
    """Convolve X (NCHW) with W (OIHW). Each is an array, a tensor or a file's path.

    With `tune="weights"`, the tuner looks only at W.
    """
    check_files((x, w, bias), options, output=output)
    runner = Runner(**options)
    reader = WorkloadReader(runner.config.dtype, pattern)
    workload = reader.conv(x, w, bias, stride, padding, dilation, groups)
    return run_and_save(runner, workload, "conv", output, reader.notes)
