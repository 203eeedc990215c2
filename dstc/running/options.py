"""The options of a run. The command line reads these, so nothing here imports a heavy library."""

from enum import StrEnum
from typing import TextIO, cast

from dstc.files.output import StrPath
from dstc_model.config import HardwareOptions


class BackendName(StrEnum):
    RTL = "rtl"
    MODEL = "model"
    GOLDEN = "golden"


class RunOptions(HardwareOptions, total=False):
    backend: str | None
    latency: int | None
    prune: str | float | None
    wave: StrPath | None
    schedule: str | None
    schedule_file: StrPath | None
    fold: bool | None
    tune: bool | str | None
    emit: StrPath | None
    trace: TextIO | None
    energy_table: StrPath | None
    progress: bool


def hardware_of(options: RunOptions) -> HardwareOptions:
    """Unknown keys stay, so that `Config.of` refuses them."""
    others = RunOptions.__annotations__.keys() - HardwareOptions.__annotations__.keys()
    return cast(HardwareOptions, {key: each for key, each in options.items() if key not in others})
