"""A lone run as a study of one point, so that one report serves every command."""

import os
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from dstc.networks.result import NetworkRun
from dstc.running.options import BackendName
from dstc.running.result import Run
from dstc_model.config import HardwareOptions, choose
from dstc_model.errors import InputError

from .result import Point, Setting, Study
from .versions import run_versions


def counting_backend(given: str | None, purpose: str) -> BackendName:
    """A study is of cycles, so its back end must count them."""
    backend = choose(BackendName, given or BackendName.RTL, "backend")
    if backend is BackendName.GOLDEN:
        raise InputError(f"the golden backend counts no cycles for {purpose}; use rtl or model")
    return backend


def study_of(run: Run | NetworkRun, arguments: Mapping[str, Any]) -> Study:
    if isinstance(run, Run):
        run = NetworkRun(run.name, run.config, run.backend, [run], run.notes)
    unneeded = *HardwareOptions.__annotations__, "backend", "progress", "wave", "emit", "trace"
    given = {
        key.replace("_", " "): value if key == "schedule" else describe(value)
        for key, value in arguments.items()
        if value is not None and key not in unneeded
    }
    prune = "by layer" if isinstance(arguments.get("prune"), Mapping) else given.get("prune")
    point = Point(run.name, run.config, Setting(prune=prune), run)
    return Study(run.backend, [point], given, run_versions(run.backend))


def describe(given: Any) -> str:
    """An argument as a report shows it: without the user's folders, as reports get shared."""
    if isinstance(given, str | os.PathLike):
        return Path(given).name
    if isinstance(given, Mapping):
        return ", ".join(f"{name}={describe(each)}" for name, each in given.items())
    if isinstance(given, list | tuple) and len(given) <= 16:
        return ",".join(map(describe, given))
    return str(given) if isinstance(given, Real) else "an array"
