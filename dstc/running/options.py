"""The options of a run. The command line reads these, so nothing here imports a heavy library."""

from collections.abc import Mapping
from enum import StrEnum
from numbers import Integral
from typing import Any, NamedTuple, TextIO, TypeAlias, cast

from dstc.files.output import StrPath
from dstc_model.config import HardwareOptions
from dstc_model.errors import InputError

PruneOption: TypeAlias = StrPath | float | Mapping[str, str | float]
"""One pruning for all layers, or a file or a dict with one for each."""
SIMULATED = 4


class BackendName(StrEnum):
    RTL = "rtl"
    MODEL = "model"
    GOLDEN = "golden"


class RunOptions(HardwareOptions, total=False):
    backend: str | None
    latency: int | None
    prune: PruneOption | None
    wave: StrPath | None
    schedule: str | None
    schedule_file: StrPath | None
    fold: bool | None
    tune: bool | str | None
    emit: StrPath | None
    trace: TextIO | None
    energy_table: StrPath | None
    progress: bool


class SampleRequest(NamedTuple):
    """A data set, given as a model's inputs are, and how many of its samples to simulate."""

    samples: Any
    labels: Any = None
    simulate: int = SIMULATED


def sample_request(samples: Any, labels: Any, simulate: int | None) -> SampleRequest | None:
    if samples is None:
        if labels is not None or simulate is not None:
            raise InputError(
                f"--{'simulate' if labels is None else 'labels'} needs --samples; give those too"
            )
        return None
    if simulate is not None and not (isinstance(simulate, Integral) and simulate > 0):
        raise InputError(f"simulate is {simulate!r}; give 1 or more")
    return SampleRequest(samples, labels, int(simulate or SIMULATED))


def hardware_of(options: RunOptions) -> HardwareOptions:
    """Unknown keys stay, so that `Config.of` refuses them."""
    others = RunOptions.__annotations__.keys() - HardwareOptions.__annotations__.keys()
    return cast(HardwareOptions, {key: each for key, each in options.items() if key not in others})
