"""A study's designs side by side."""

from collections.abc import Sequence
from typing import Any

from dstc.networks.drift import Drift
from dstc.studies.result import Design, Study
from dstc_model.config import Config

from .energy import energy_facts
from .networks import method, speed_columns
from .text import figure, plain_table, ruled_table


def study_table(study: Study) -> str:
    table = ruled_table(design_rows(study.designs), "design", "setting")
    workloads = dict.fromkeys(point.workload for point in study.points)
    mean = "; speedup is their geometric mean" if len(workloads) > 1 else ""
    facts = [
        ("workloads", ", ".join(workloads) + mean),
        ("hardware", _shared([point.config for point in study.points])),
        ("match", study.verdict.value),
        *dict.fromkeys(f for point in study.points if point.run for f in method(point.run)),
        *drift_facts(study.designs),
        *sample_facts(study.designs),
        *energy_facts(point.run for point in study.points if point.run),
        ("resumed", f"{study.resumed} of {len(study.points)} points" if study.resumed else ""),
        *(("note", note) for note in study.notes),
        *(("failed", failure.message) for failure in study.failures),
    ]
    return f"{table}\n\n" + plain_table((key, text) for key, text in facts if text)


def design_rows(designs: list[Design]) -> list[dict[str, str]]:
    names = labels([design.config for design in designs])
    return [
        {
            "design": names[design.config],
            "setting": str(design.setting),
            **speed_columns(design),
            "accuracy": "" if design.accuracy is None else f"{design.accuracy:.2%}",
            "output error": _error_cell(design.drift),
            "gate equivalents": figure(design.cost.total_gate_equivalents, ",.0f"),
            "mm2": figure(design.cost.total_um2 and design.cost.total_um2 / 1e6, ".3f"),
            "of it RAM": figure(design.cost.ram_um2 / 1e6 if design.cost.ram_um2 else None, ".3f"),
            "MHz": figure(design.cost.delay_ns and 1e3 / design.cost.delay_ns, ".0f"),
            "GMAC/s/mm2": figure(design.gmacs_per_mm2, ".1f"),
            "front": "*" * design.on_front,
        }
        for design in designs
    ]


def drift_facts(designs: list[Design]) -> list[tuple[str, str]]:
    if not (drifts := [run.drift for design in designs for run in design.runs if run.drift]):
        return []
    text = "that of the worst output, against the unpruned model"
    if any(drift.on_calibration_input for drift in drifts):
        text += "; a compiled model's is measured on its calibration input"
    return [("output error", text)]


def sample_facts(designs: list[Design]) -> list[tuple[str, str]]:
    facts: dict[tuple[str, str], None] = {}
    for run in (run for design in designs for run in design.runs):
        if samples := run.samples:
            text = f"the cycles are those of the slowest of {samples.simulated:,} simulated"
            facts["samples", f"{samples.count:,}; {text}"] = None
        if run.baseline_accuracy is not None:
            facts["accuracy", f"{run.name} scores {run.baseline_accuracy:.2%} as given"] = None
    return list(facts)


def _error_cell(drift: Drift | None) -> str:
    if drift is None:
        return ""
    return "not finite" if drift.relative_error is None else f"{drift.relative_error:.3%}"


def labels(configs: Sequence[Config]) -> dict[Config, str]:
    """Each design's engine, and the options in which the designs differ."""
    differing = [key for key, values in _values(configs).items() if len(values) > 1]
    return {
        config: ", ".join(
            _option(key, value)
            for key, value in config.options().items()
            if key == "engine" or (key in differing and value is not None)
        )
        for config in configs
    }


def _shared(configs: Sequence[Config]) -> str:
    same = {key: each.pop() for key, each in _values(configs).items() if len(each) == 1}
    return ", ".join(_option(key, value) for key, value in same.items() if key != "engine")


def _values(configs: Sequence[Config]) -> dict[str, set[Any]]:
    values: dict[str, set[Any]] = {}
    for config in configs:
        for key, value in config.options().items():
            if value is not None:
                values.setdefault(key, set()).add(value)
    return values


def _option(key: str, value: object) -> str:
    return value if isinstance(value, str) else f"{key} {value}"
