"""A study as CSV: a row for each layer on each design."""

import csv
import io
from dataclasses import asdict
from typing import Any

from dstc.running.result import ACCELERATOR_BREAKDOWN, CORE_BREAKDOWN, TRAFFIC, Run
from dstc.studies.result import Cost, Study
from dstc_model.config import HardwareOptions

COLUMNS = (
    *("workload", "layer", "m", "n", "k", "groups", "density_a", "density_b"),
    *("asked_density_a", "asked_density_b", "prune"),
    *(option for option in HardwareOptions.__annotations__ if option != "preset"),
    *("backend", "verified", "cycles", "dense_cycles", "useful_macs", "speedup", "limit"),
    *("utilization", "dropped_steps"),
    *dict.fromkeys((*CORE_BREAKDOWN, *ACCELERATOR_BREAKDOWN.values(), *TRAFFIC)),
    *("gate_equivalents", "area_um2", "delay_ns", "gmacs_per_mm2", "notes", "error", "verdict"),
    *("latency", "estimated", "energy_pj", "energy_scaled", "compiled", "drift"),
    *("ram_um2", "total_um2", "total_gate_equivalents"),
    *("accuracy", "baseline_accuracy"),
)


def spreadsheet(study: Study) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS, quoting=csv.QUOTE_NONNUMERIC, extrasaction="ignore")
    writer.writeheader()
    for point in study.points:
        cost = study.costs.get(point.config, Cost())
        asked = point.setting.density or (None, None)
        shared = {
            "workload": point.workload,
            "asked_density_a": asked[0],
            "asked_density_b": asked[1],
            "prune": point.setting.prune,
            "latency": point.setting.latency,
            **point.config.options(),
            **asdict(cost),
            "notes": point.run and "; ".join(point.run.notes),
            "drift": point.run and point.run.drift and point.run.drift.severity,
            "accuracy": point.run and point.run.accuracy,
            "baseline_accuracy": point.run and point.run.baseline_accuracy,
            "error": point.error,
            "backend": study.backend,
            **point.verdict.to_json(),
        }
        for row in [_layer(layer, cost) for layer in point.run.layers] if point.run else [{}]:
            writer.writerow({key: _inert(cell) for key, cell in (shared | row).items()})
    return text.getvalue()


def _layer(layer: Run, cost: Cost) -> dict[str, Any]:
    figures = {key: value for key, value in layer.to_json().items() if key != "notes"}
    return figures | {
        "layer": layer.name,
        **dict(zip("mnk", layer.mnk or (), strict=False)),
        **dict(zip(("density_a", "density_b"), layer.densities, strict=True)),
        **layer.config.options(),
        **layer.breakdown,
        **layer.traffic,
        "limit": layer.limit,
        "gmacs_per_mm2": cost.per_mm2(
            layer.config.multipliers * (layer.dense_cycles / layer.cycles)
        ),
    }


def _inert(cell: Any) -> Any:
    """A spreadsheet takes text that starts with one of these for a formula, even in quotes."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula else cell
