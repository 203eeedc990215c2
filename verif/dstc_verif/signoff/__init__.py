"""The evidence behind docs/verification.md. Each part's `sign_off` raises, or returns a table."""

from dataclasses import replace

from dstc_model.config import Config
from dstc_model.config.operand_types import UINT8
from dstc_synth.export.chip import SCRATCHPAD
from dstc_synth.export.flavour import Flavour

Table = list[dict[str, str]]

MAP_BANKS = f"memory_map -attr !{SCRATCHPAD}"
"""Yosys's command that makes flip-flops of every memory but the scratchpads."""

ACCELERATOR = Config.of(top="accelerator", array="2x2", tile=8, window=4, scratchpad=8)
OTHER_ACCELERATOR = replace(ACCELERATOR, dtype=UINT8, pack=2, bus=64)
"""It has what the first lacks: packs, the scaling of integers, and a narrow bus."""


def named(config: Config, flavour: Flavour) -> str:
    return " ".join([str(config), *(f"`{flag}`" for flag in flavour.value)])
