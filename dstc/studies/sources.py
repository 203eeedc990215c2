"""The workloads of a study, as a user names them: files, pairs of matrices, and sizes."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dstc.extras import require
from dstc.files.inputs import files_behind, is_path
from dstc.files.safetensors import tensor_name
from dstc.frontends.topology import TopologyRow
from dstc.networks.kinds import COMPILED, FOLDER, LAYER, MODEL, TOPOLOGY, kind_of, run_file
from dstc.networks.result import NetworkRun
from dstc.running.arguments import WorkloadReader
from dstc.running.options import RunOptions, SampleRequest
from dstc.running.result import Run
from dstc.running.runner import Runner
from dstc.running.saving import run_and_save
from dstc_model.config.operand_types import DType
from dstc_model.errors import InputError

from .single import describe

SIZES, MATRICES = "sizes", "matrices"
"""The kinds of workload beside those that are one file."""
_SIZES = re.compile(r"(\d{1,12})x(\d{1,12})x(\d{1,12})", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Source:
    name: str
    kind: str
    parts: tuple[Any, ...]
    """Absolute paths, arrays, or M, N and K."""
    input: Any = None
    pattern: bool = False
    request: SampleRequest | None = None

    @property
    def made_up(self) -> bool:
        return self.kind in (TOPOLOGY, SIZES)

    @cached_property
    def data(self) -> list[Any]:
        """Every file or array that it reads."""
        named = [] if self.kind == SIZES else [*self.parts, *_listed(self.input)]
        if self.request:
            named += (*_listed(self.request.samples), *_listed(self.request.labels))
        return [
            each for part in named for each in (files_behind(part) if is_path(part) else [part])
        ]

    def compiled_dtype(self) -> DType | None:
        """For a model, the operand type that suits it."""
        if self.kind != MODEL:
            return None
        require("onnx", f"{self.parts[0]}: {MODEL}")
        from dstc.frontends.models import load_model
        from dstc.networks.compiled.building import design_for

        return design_for(load_model(self.parts[0]), {}).dtype

    def run(self, density: tuple[float, float] | None, options: RunOptions) -> Run | NetworkRun:
        if self.kind not in (SIZES, MATRICES):
            result = run_file(self.parts[0], self.input, None, density, options, self.request)
            return replace(result, name=self.name)
        runner = Runner(**options)
        if self.kind == SIZES:
            made = _layer(self.parts).workload(density or (1, 1), runner.config.dtype, seed=0)
            return run_and_save(runner, made, self.name, notes=("the values were made up",))
        reader = WorkloadReader(runner.config.dtype, self.pattern)
        workload = reader.gemm(*self.parts)
        return run_and_save(runner, workload, self.name, notes=reader.notes)


def sources(
    workloads: Sequence[Any],
    input: Any,
    pattern: bool = False,
    request: SampleRequest | None = None,
) -> list[Source]:
    """Matrices pair up, in order, as A and B, and get `pattern`. Models get the other two."""
    if workloads and all(isinstance(each, Source) for each in workloads):
        return list(workloads)
    if request:
        request = request._replace(
            samples=_inputs(request.samples), labels=_absolute(request.labels)
        )
    found: list[Source] = []
    remaining = iter(workloads)
    for given in remaining:
        kind = _kind(given)
        if kind == SIZES:
            sizes = tuple(map(int, re.findall(r"\d+", given)))
            _layer(sizes).outline()
            found.append(Source(given, kind, sizes))
        elif kind != MATRICES:
            inputs, samples = (_inputs(input), request) if kind == MODEL else (None, None)
            name = Path(given).resolve().name if kind == FOLDER else Path(given).stem
            found.append(Source(name, kind, (_absolute(given),), inputs, request=samples))
        elif (b := next(remaining, None)) is None or _kind(b) != kind:
            raise InputError(
                f"{describe(given)}: is no layer (.npz), folder, model (.onnx, .tflite), "
                "topology (.csv) or MxNxK; if it is a matrix A, give B after it"
            )
        else:
            name = f"{describe(given)} x {describe(b)}"
            found.append(Source(name, kind, (_absolute(given), _absolute(b)), pattern=pattern))
    if not found:
        raise InputError("there is no workload; give a layer, model, topology, A and B, or MxNxK")
    for option, value in ("--input", input), ("--samples", request):
        if value is not None and all(source.kind != MODEL for source in found):
            raise InputError(f"only a model takes {option}; leave that option out")
    if pattern and all(source.kind != MATRICES for source in found):
        raise InputError("only matrices A B take --pattern; leave that option out")
    names = [source.name for source in found]
    return [
        replace(source, name=f"{source.name} #{place}") if names.count(source.name) > 1 else source
        for place, source in enumerate(found, 1)
    ]


def _kind(given: Any) -> str:
    if not is_path(given) or tensor_name(given):
        return MATRICES
    if isinstance(given, str) and _SIZES.fullmatch(given):
        return SIZES
    kind = kind_of(_absolute(given)) or MATRICES
    if kind == COMPILED:
        raise InputError(f"{given}: is {kind}, for one design; give it to `dstc run`")
    if kind == LAYER:
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(given) as archive:
            if "format.npy" in archive.namelist():  # SciPy's sparse matrices end in .npz too
                return MATRICES
    return kind


def _inputs(given: Any) -> list[Any] | dict[str, Any] | None:
    if isinstance(given, Mapping):
        return {name: _absolute(each) for name, each in given.items()}
    if given is None:
        return None
    return [_absolute(each) for each in (given if isinstance(given, list | tuple) else [given])]


def _listed(given: Any) -> list[Any]:
    if isinstance(given, dict):
        return list(given.values())
    return given if isinstance(given, list) else [] if given is None else [given]


def _absolute(given: Any) -> Any:
    """A path that still holds in a worker with another working folder; an array as it is."""
    if not is_path(given):
        return given
    tensor = tensor_name(given)
    if not (tensor.file if tensor else Path(given)).exists():
        raise InputError(f"{given}: no such file; check the path")
    return Path(given).absolute()


def _layer(sizes: tuple[int, ...]) -> TopologyRow:
    return TopologyRow("", 0, dict(zip("MNK", sizes, strict=True)), None)
