"""The evidence behind docs/verification.md. Each part's `sign_off` raises, or returns a table."""

from dstc_model.config import Config
from dstc_model.config.engines import DECOUPLED, Engine
from dstc_model.config.operand_types import FP16, DType
from dstc_synth.area.blocks import SCRATCHPAD

Table = list[dict[str, str]]

MAP_BANKS = f"memory_map -attr !{SCRATCHPAD}"
"""Yosys's command that makes flip-flops of every memory but the scratchpads."""

ACCELERATOR = Config.of(top="accelerator", array="2x2", tile=8, window=4, scratchpad=8)


def small(engine: Engine = DECOUPLED, dtype: DType = FP16) -> Config:
    """The least design that still has every mechanism of the engine."""
    tile, window = 8 if engine.sparse else 4, 3 if engine == DECOUPLED else None
    return Config.of(engine=engine, dtype=dtype, array="2x2", tile=tile, window=window)
