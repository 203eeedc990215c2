"""The evidence behind docs/verification.md. Each part's `sign_off` raises, or returns a table."""

from dstc_model.config import Config
from dstc_synth.export.chip import SCRATCHPAD

Table = list[dict[str, str]]

MAP_BANKS = f"memory_map -attr !{SCRATCHPAD}"
"""Yosys's command that makes flip-flops of every memory but the scratchpads."""

ACCELERATOR = Config.of(top="accelerator", array="2x2", tile=8, window=4, scratchpad=8)
