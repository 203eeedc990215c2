"""The kinds of file that hold a whole workload, and how each is run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dstc.extras import require
from dstc.files.compiled import is_compiled
from dstc.files.layers import own_dtype, read_layer
from dstc.files.output import StrPath
from dstc.running.options import RunOptions, SampleRequest
from dstc.running.result import Run
from dstc.running.runner import Runner
from dstc.running.saving import run_and_save
from dstc_model.config import chosen_dtype
from dstc_model.errors import InputError
from dstc_model.operands import from_torch

from .folders import run_folder
from .result import NetworkRun
from .topologies import Density, run_topology

LAYER, MODEL, TOPOLOGY = "a layer file", "a model", "a topology"
FOLDER, COMPILED = "a folder of layer files", "a compiled model"
_KINDS = {".npz": LAYER, ".onnx": MODEL, ".tflite": MODEL, ".csv": TOPOLOGY, ".tsv": TOPOLOGY}


def kind_of(path: StrPath) -> str | None:
    if Path(path).is_dir():
        return COMPILED if is_compiled(Path(path)) else FOLDER
    return _KINDS.get(Path(path).suffix.lower())


def run_file(
    path: Path,
    input: Any,
    output: StrPath | None,
    density: Density | None,
    options: RunOptions,
    request: SampleRequest | None = None,
) -> Run | NetworkRun:
    if (kind := kind_of(path)) is None:
        if not path.suffix and not path.exists():
            raise InputError(f"{path}: no such file or folder; check the path")
        raise InputError(
            f"{path}: unknown kind of file; give a layer (.npz), a folder of them, a model "
            "(.onnx, .tflite) or a topology (.csv), and matrices to `dstc gemm`"
        )
    for option, value, takers in (
        ("--input", input, [MODEL, COMPILED]),
        ("--samples", request, [MODEL, COMPILED]),
        ("--output", output, [LAYER, MODEL, COMPILED]),
        ("--density", density, [TOPOLOGY]),
        ("--schedule", options.get("schedule"), [LAYER]),
        ("--schedule-file", options.get("schedule_file"), [LAYER]),
    ):
        if value is not None and kind not in takers:
            raise InputError(f"{path}: {kind} takes no {option}; leave that option out")
    watched = next((each for each in ("wave", "emit", "trace") if options.get(each)), None)
    if request and request.simulate > 1 and watched:
        raise InputError(f"{path}: --{watched} follows one sample; add --simulate 1")
    if kind == TOPOLOGY:
        return run_topology(path, density, options)
    if kind == FOLDER:
        return run_folder(path, options)
    if kind == MODEL:
        require("onnx", f"{path}: {kind}")
        from .models import run_model, run_model_samples

        if request:
            return run_model_samples(path, without_tensors(input), request, output, options)
        return run_model(path, without_tensors(input), output, options)
    if kind == COMPILED:
        require("onnx", f"{path}: {kind}")
        from .compiled.running import run_compiled, run_compiled_samples

        if request and input is not None:
            raise InputError(f"{path}: {kind} takes --input or --samples; leave one of them out")
        if request:
            return run_compiled_samples(path, request, output, options)
        return run_compiled(path, without_tensors(input), output, options)
    options = {**options, "dtype": chosen_dtype(options) or own_dtype([path])}
    runner = Runner(**options)
    return run_and_save(runner, read_layer(path, runner.config.dtype), path.stem, output)


def without_tensors(given: Any) -> Any:
    """A model's input, or a list or dict of them, with arrays for PyTorch's tensors."""
    if isinstance(given, Mapping):
        return {name: from_torch(each, name) for name, each in given.items()}
    if isinstance(given, list | tuple):
        return [from_torch(each, "input") for each in given]
    return from_torch(given, "input")
