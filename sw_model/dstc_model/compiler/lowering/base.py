"""What a lowering is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from dstc_model.compiler.buffers import VECTOR, Form, OperandBuffer, PlainBuffer, Region, SlabBuffer
from dstc_model.compiler.emitter import Emitter
from dstc_model.compiler.layout import Layout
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
        layout = Layout.of(self.operation.shape, self.config.tile)
        if not wanted:
            return PlainBuffer(
                self.config, layout, layout.sides == (1, 1), rounded=self._is_rounded
            )
        as_planes = not all(form.by_pixel for form in wanted)
        if (as_planes and layout.positions == 1) or (not as_planes and VECTOR in wanted):
            return PlainBuffer(self.config, layout, by_pixel=True)
        return SlabBuffer(self.config, layout, by_pixel=not as_planes)

    @abstractmethod
    def emit(self, emitter: Emitter, buffers: Mapping[int, OperandBuffer], target: Any) -> None:
        """Add the work that fills `target`. `buffers` has what it `reads`."""

    @property
    def _is_rounded(self) -> bool:
        """Whether its results are operands already, as a quantised model's outputs are."""
        dtype, (low, high) = self.config.dtype, self.operation.bounds
        if self.operation.lookup or dtype.floating:
            return self.operation.lookup is not None
        return bool(np.iinfo(dtype.operand).min <= low and high <= np.iinfo(dtype.operand).max)
