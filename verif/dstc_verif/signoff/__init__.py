"""The parts of docs/evidence/signoff.md. Each one's `sign_off` raises, or returns a table."""

import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from typing import TypeVar

from dstc_model.config import Config
from dstc_model.config.operand_types import UINT8
from dstc_synth.export.chip import SCRATCHPAD
from dstc_synth.export.flavour import Flavour

Table = list[dict[str, str]]
_Item = TypeVar("_Item")

MAP_BANKS = f"memory_map -attr !{SCRATCHPAD}"
"""Yosys's command that makes flip-flops of every memory but the scratchpads."""

ACCELERATOR = Config.of(top="accelerator", array="2x2", tile=8, window=4, scratchpad=8)
OTHER_ACCELERATOR = replace(ACCELERATOR, dtype=UINT8, pack=2, bus=64)
"""It has what the first lacks: packs, the scaling of integers, and a narrow bus."""
ROOMY_ACCELERATOR = replace(ACCELERATOR, scratchpad=28)
"""It holds the largest slab, without which the high bits of a run of lines never rise."""


def those_that(hold: Callable[[_Item], bool], items: Collection[_Item]) -> list[_Item]:
    """`filter` on every core, for a test that spends its time in a simulator or a prover."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(compress(items, pool.map(hold, items)))


def named(config: Config, flavour: Flavour) -> str:
    return " ".join([str(config), *(f"`{flag}`" for flag in flavour.value)])
