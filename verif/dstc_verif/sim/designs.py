"""Designs that are quick to build and to check."""

from typing import Any

from dstc_model.config import Config
from dstc_model.config.engines import DECOUPLED, Engine
from dstc_model.config.operand_types import FP16


def small(engine: Engine = DECOUPLED, dtype: str = FP16, window: int = 3, **changes: Any) -> Config:
    """The least design that still has every mechanism of the engine, which may have no window."""
    options: Any = {"array": "2x2", "tile": 8 if engine.sparse else 4} | changes
    return Config.of(engine=engine, dtype=dtype, window=engine.window and window, **options)
