"""What a lowering is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dstc_model.compiler.emitter import Emitter
from dstc_model.compiler.layout import PIXELS, PLANES, Buffer, Form, Region
from dstc_model.config import Config
from dstc_model.graph.operations import Operation
from dstc_model.schedule.plan import Plan

_Kind = TypeVar("_Kind", bound=Operation)


class Settings(NamedTuple):
    config: Config
    tuned: bool = False
    """Whether to deal each tile's filters evenly over the lanes. No bit of a result changes."""
    plan: Plan | None = None
    """The schedule of a single layer, whose operands are all constants."""


class Lowering(ABC, Generic[_Kind]):
    """The compiler asks what it `reads` and `writes`, places all buffers, and then calls `emit`."""

    def __init__(self, operation: _Kind, sources: Sequence[Operation], settings: Settings) -> None:
        self.operation, self.sources = operation, sources
        self.config, self.settings = settings.config, settings

    @abstractmethod
    def reads(self) -> dict[int, Form]:
        """The form in which it wants each source from memory, by that one's place in `sources`."""

    def writes(self, wanted: Collection[Form]) -> Region:
        """Its readers want these forms, and an output has none. The compiler copies to the rest."""
        scaling = self.operation.scaling
        by_channel = scaling and any(np.ptp(each) for each in scaling)  # which ROWs need as rows
        form = PLANES if PLANES in wanted or not wanted or by_channel else PIXELS
        return Buffer.of(self.config, self.operation.shape, form, encoded=bool(wanted))

    @abstractmethod
    def emit(self, emitter: Emitter, buffers: Mapping[int, Buffer], target: Any) -> None:
        """Add the work that fills `target`. `buffers` has what it `reads`."""
