"""`dstc tune`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from dstc.files.arrays import read_array
from dstc.files.clashes import check_apart
from dstc.files.inputs import is_path
from dstc.files.layers import read_labels, read_layer
from dstc.files.output import StrPath, check_writable
from dstc.networks.kinds import LAYER, kind_of
from dstc.running.arguments import PerAxis, WorkloadReader
from dstc.running.latency import checked_latency
from dstc.running.scheduling import Tuning, rank
from dstc_model.config import Config, HardwareOptions, chosen_dtype
from dstc_model.errors import InputError
from dstc_model.pruning import FilterLanes, parse_pruning
from dstc_model.pruning import prune as pruned

from .options import TUNE, documented


@documented(TUNE)
def tune(
    a: Any,
    b: Any = None,
    c: Any = None,
    *,
    bias: Any = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    output: StrPath | None = None,
    weights_only: bool = False,
    prune: str | float | None = None,
    pattern: bool = False,
    fold: bool = True,
    latency: int | None = None,
    progress: bool = False,
    **hardware: Unpack[HardwareOptions],
) -> Tuning:
    """Rank the legal schedules of a workload by the cycle model, and save the best as `output`.

    The workload is a layer file `a`, or the operands of `gemm`, or those of `conv` if `a` has four
    axes.
    """
    config = Config.of(**hardware)
    latency = checked_latency(latency, config)
    pruning = None if prune is None else parse_pruning(prune)
    if output is not None:
        if Path(output).suffix.lower() != ".json":
            raise InputError(f"{output}: a schedule is saved as JSON; end the name in .json")
        check_writable(output)
    check_apart((a, b, c, bias), output=output)
    reader, geometry = WorkloadReader(config.dtype, pattern), (stride, padding, dilation, groups)
    convolving = bias is not None or any(
        np.any(np.asarray(given) != default)
        for given, default in zip(geometry, (1, 0, 1, 1), strict=True)
    )
    is_file = is_path(a)
    if b is None:
        if not is_file or kind_of(a) != LAYER:
            raise InputError(
                f"{a if is_file else 'A'}: is not a layer file (.npz); give one, or two operands "
                "(a network is tuned by `dstc run --tune`)"
            )
        if convolving or pattern or c is not None:
            raise InputError(f"{a}: a layer file holds all its settings; leave the others out")
        if not chosen_dtype(hardware):
            config = replace(config, dtype=read_labels(a).dtype)
        name, workload = Path(a).stem, read_layer(a, config.dtype)
    elif convolving or (read_array(a).values.ndim if is_file else _axes(a)) == 4:
        if c is not None:
            raise InputError("a convolution has no C; give it a bias instead")
        name, workload = "conv", reader.conv(a, b, bias, *geometry)
    else:
        name, workload = "gemm", reader.gemm(a, b, c)
    if pruning is not None:
        workload = pruned(workload, pruning, FilterLanes.of(config))
    tuning = rank(workload, name, config, latency, weights_only, progress, fold)
    if output is not None:
        tuning.save(output)
    return replace(tuning, notes=reader.notes + tuning.notes)


def _axes(values: Any) -> int:
    """Of an array or of nested lists, even ragged ones, which the reader then refuses."""
    if isinstance(values, list | tuple):
        return 1 + (_axes(values[0]) if values else 0)
    return int(getattr(values, "ndim", 0))
