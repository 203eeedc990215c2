"""Recording a PyTorch model's products, with the activations that they see, as layer files."""

import re
import warnings
from collections import Counter
from collections.abc import Collection
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from dstc.extras import require
from dstc.files.layers import write_layer
from dstc.files.output import StrPath, make_folder, replacing
from dstc_model import pruning
from dstc_model.config import choose
from dstc_model.config.operand_types import DTYPES, FP16, DType
from dstc_model.errors import DstcWarning, InputError
from dstc_model.operands import CONVERSIONS, as_array
from dstc_model.workloads import Conv, Gemm, Workload

if TYPE_CHECKING:
    from dstc.frontends.torch.dispatch import TorchProduct

_ROLES = {"a": "input", "x": "input", "b": "weights", "w": "weights", "c": "bias", "bias": "bias"}


class Recording(list[Path]):
    """The files in the order of the products, and how much of the model they hold."""

    macs = 0
    """The multiply-adds in the files, zeros included."""
    model_macs = 0

    @property
    def share(self) -> float:
        return self.macs / self.model_macs


def record_layers(
    model: Any,
    input: Any,
    folder: StrPath,
    *,
    only: Collection[str] | None = None,
    prune: str | float | None = None,
    dtype: str | None = None,
) -> Recording:
    """Run an `nn.Module` once, and write a layer file for each product or convolution in it.

    Returns a list of the files, whose `share` is that of the model's multiply-adds that they hold.

    Arguments:
        model: the module, not scripted
        input: a tensor, a tuple of arguments or a dict of keyword arguments
        folder: where the files go
        only: the modules to record, with all inside them, named as by `named_modules`
        prune: 2:4 or a sparsity, for the weights in the files and not in the model
        dtype: the operand type (default: the model's own if there is such a core, or else fp16)
    """
    require("torch", "record_layers")
    import torch

    from dstc.frontends.torch.dispatch import Observer

    if not isinstance(model, torch.nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise InputError(f"model: is a {type(model).__name__}; give an nn.Module, not scripted")
    pattern = None if prune is None else pruning.parse_pruning(prune)
    kind = _own_type(model) if dtype is None else choose(DTYPES, dtype, "dtype")
    wanted = _wanted(model, only)
    folder, files, found = make_folder(folder), Recording(), set[str]()
    flushed = Counter[str]()

    def take(name: str, inside: list[str], product: "TorchProduct") -> None:
        if wanted is not None and wanted.isdisjoint(inside):
            return
        found.update(inside)
        workload = _workload(name, product, kind, flushed)
        if pattern is not None and product.has_weights:
            workload = pruning.prune(workload, pattern)
        # The number keeps the order, and tells a module's calls apart.
        stem = re.sub(r"\W", "_", name.rstrip("]"))[-200:]
        files.append(folder / f"{len(files):03}_{stem}.npz")
        files.macs += product.macs
        held = Path(waiting, files[-1].name)
        write_layer(held, workload, name=name, has_weights=product.has_weights)

    with TemporaryDirectory(prefix=".", dir=folder) as waiting:  # until the model has finished
        observer = Observer(model, take)
        observer.run(input)
        if not files:
            place = "in those modules" if only else "that dstc sees"
            raise InputError(f"model: made no product {place}; export it to ONNX for `dstc run`")
        for file in files:
            with replacing(file) as scratch:
                Path(waiting, file.name).replace(scratch)
    files.model_macs = observer.macs

    older = sorted(set(folder.glob("[0-9][0-9][0-9]*_*.npz")) - set(files))
    for message, names in {
        f"recorded {files.share:.1%} of PyTorch's count of multiply-adds; missed": observer.missed,
        "not recorded, as they made no product": sorted((wanted or found) - found),
        f"{flushed.total():,} value(s) round to zero in {kind}, in": +flushed,
        f"{folder}: `dstc run` would also run an earlier recording's": [f.name for f in older],
    }.items():
        if names:
            listed = ", ".join(list(names)[:3]) + (", ..." if len(names) > 3 else "")
            warnings.warn(f"{message}: {listed}", DstcWarning, stacklevel=2)
    return files


def _own_type(model: Any) -> DType:
    """That of most of its parameters."""
    counts = Counter[str]()
    for parameter in model.parameters():
        counts[str(parameter.dtype).removeprefix("torch.")] += prod(parameter.size())
    usual = max(counts, key=counts.__getitem__, default=None)
    return next((each for each in DTYPES if each.floating and each.operand.name == usual), FP16)


def _wanted(model: Any, only: Collection[str] | None) -> set[str] | None:
    if only is None:
        return None
    wanted = {only} if isinstance(only, str) else set(only)
    known = {name or type(model).__name__.lower() for name, _ in model.named_modules()}
    if unknown := sorted(wanted - known):
        raise InputError(f"model: has no module {unknown[0]!r}; see named_modules()")
    return wanted


def _workload(name: str, product: "TorchProduct", dtype: DType, flushed: Counter[str]) -> Workload:
    """Nearly every layer has tiny values, so they are counted for one warning."""
    fields = {key: value for key, value in product.fields.items() if value is not None}
    with warnings.catch_warnings(action="ignore", category=DstcWarning):
        for key in (key for key in CONVERSIONS if key in fields):
            given = as_array(fields[key], name)
            fields[key] = CONVERSIONS[key](given, dtype, f"{name} ({_ROLES[key]})")
            flushed[name] += int(np.count_nonzero((given != 0) & (fields[key] == 0)))
    return Gemm(**fields) if "a" in fields else Conv(**fields)
