"""Recording a PyTorch model's layers, with the activations that they see, as layer files."""

import re
import warnings
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dstc.extras import require
from dstc.files.layers import write_layer
from dstc.files.output import StrPath
from dstc_model import pruning
from dstc_model.config.operand_types import FP16
from dstc_model.errors import DstcWarning, InputError
from dstc_model.operands import as_operand, as_sums
from dstc_model.workloads import Array, Conv, Gemm, Workload


def record_layers(
    model: Any,
    input: Any,
    folder: StrPath,
    *,
    only: Collection[str] | None = None,
    prune: str | float | None = None,
) -> list[Path]:
    """Run an `nn.Module` once, and write a layer file for each call of a Conv2d or a Linear.

    Returns the files in the order of the calls.

    Arguments:
        model: the module, not scripted
        input: a tensor, a tuple of arguments or a dict of keyword arguments
        folder: where the files go
        only: the modules to record, named as by `named_modules` (default: all)
        prune: 2:4 or a sparsity, for the weights in the files and not in the model
    """
    require("torch", "record_layers")
    import torch

    if not isinstance(model, torch.nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise InputError(f"model: is a {type(model).__name__}; give an nn.Module, not scripted")
    pattern = None if prune is None else pruning.parse_pruning(prune)
    modules = {
        name or type(module).__name__.lower(): module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear)
    }
    if only is not None:
        names = [only] if isinstance(only, str) else only
        if unknown := [name for name in names if name not in modules]:
            raise InputError(f"model: has no Conv2d or Linear {unknown[0]!r}; see named_modules()")
        modules = {name: modules[name] for name in names}

    calls: list[tuple[str, Workload]] = []

    def record(name: str, module: Any, args: Any, kwargs: Any, _output: Any) -> None:
        workload = _workload(name, module, (*args, *kwargs.values())[0])
        calls.append((name, workload if pattern is None else pruning.prune(workload, pattern)))

    with ExitStack() as undo, torch.no_grad():
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
        for name, module in modules.items():
            undo.enter_context(
                module.register_forward_hook(partial(record, name), with_kwargs=True)
            )
        model.eval()
        if isinstance(input, Mapping):
            model(**input)
        else:
            model(*(input if isinstance(input, tuple) else (input,)))
    if not calls:
        raise InputError("model: called no Conv2d or Linear; export it to ONNX for `dstc run`")
    if idle := sorted(modules.keys() - {name for name, _ in calls}):
        message = f"not recorded, as the model never called them: {', '.join(idle)}"
        warnings.warn(message, DstcWarning, stacklevel=2)
    return _write(Path(folder), calls)


def _workload(name: str, module: Any, x: Any) -> Workload:
    import torch

    def operand(tensor: Any, role: str) -> Array:
        return np.asarray(as_operand(_numbers(tensor), FP16, f"{name} ({role})"))

    weight = operand(module.weight, "weights")
    bias = None
    if module.bias is not None:
        bias = np.asarray(as_sums(_numbers(module.bias), FP16, f"{name} (bias)"))
    if isinstance(module, torch.nn.Linear):
        a = operand(x.reshape(-1, x.shape[-1]), "input")
        return Gemm(a, weight.T, None if bias is None else np.tile(bias, (len(a), 1)))
    left, right, top, bottom = module._reversed_padding_repeated_twice  # also for "same"
    if module.padding_mode != "zeros":
        x = torch.nn.functional.pad(x, (left, right, top, bottom), module.padding_mode)
        left = right = top = bottom = 0
    images = operand(x.reshape(-1, *x.shape[-3:]), "input")
    padding = top, left, bottom, right
    return Conv(images, weight, bias, module.stride, padding, module.dilation, module.groups)


def _numbers(tensor: Any) -> Any:
    """NumPy has no bfloat16, so narrow types are widened."""
    return (tensor if tensor.element_size() >= 4 else tensor.float()).numpy(force=True)


def _write(folder: Path, calls: list[tuple[str, Workload]]) -> list[Path]:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; name a folder")
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for index, (name, workload) in enumerate(calls):
        # The number keeps the order, and tells a module's calls apart.
        stem = re.sub(r"\W", "_", name)[-200:]
        paths.append(folder / f"{index:03}_{stem}.npz")
        write_layer(paths[-1], workload)
    return paths
