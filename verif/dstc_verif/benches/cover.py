"""Functional cover points: situations that the benches must be seen to reach."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dstc_model.isa.registers import Fault

from .launch import settings

CORE_POINTS = (
    *("empty_step", "full_step", "same_sum_next_step", "one_step_tile", "with_c", "without_c"),
    *("step_refused", "step_gap", "c_gap", "d_held", "last_beat_held", "next_tile_waiting"),
    *("beats_skipped", "all_beats", "reset_loading", "reset_running", "reset_draining"),
)
"""To be hit on every engine."""

ARITHMETIC_POINTS = (
    *("tie_up", "tie_down", "round_to_next_binade", "exact_zero", "deep_cancellation"),
    *("product_absorbed", "sum_absorbed", "subnormal_operands", "subnormal_sum"),
    *("infinity", "infinity_minus_infinity", "nan_kept", "minus_zero_kept", "wrap_up", "wrap_down"),
)

ACCELERATOR_POINTS = (
    *("m_axi_ar_held", "m_axi_aw_held", "m_axi_w_held", "s_axil_r_held", "s_axil_b_held"),
    *("reads_in_flight", "reset_in_m_axi_r", "reset_in_m_axi_w"),
    *(f"fault_{fault.name.lower()}" for fault in Fault),
)

POINTS = CORE_POINTS + ARITHMETIC_POINTS + ACCELERATOR_POINTS


def record(hits: Mapping[str, Any]) -> None:
    """Inside a bench: add to the file named by the extra `cover`, if there is one."""
    assert hits.keys() <= set(POINTS)
    if path := settings()[1].get("cover"):
        with Path(path).open("a") as file:
            print(json.dumps({point: int(count) for point, count in hits.items()}), file=file)


def read(path: Path) -> Counter[str]:
    return sum((Counter(json.loads(hits)) for hits in path.read_text().splitlines()), Counter())
