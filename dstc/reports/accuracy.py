"""Accuracy against cycles, with a line for each kind of pruning."""

from collections import defaultdict
from itertools import cycle
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from dstc.studies.result import Point, Study
from dstc_model.errors import InputError
from dstc_model.pruning import Balanced, Structured, parse_pruning

from .studies import labels
from .text import printable

MAX_LINES = 16
"""With more, the legend would hide the plot."""


class ScoredPoint(NamedTuple):
    cycles: float
    accuracy: float
    point: Point


def scored(study: Study) -> list[ScoredPoint]:
    return [
        ScoredPoint(run.samples.mean_cycles, run.accuracy, point)
        for point in study.points
        if (run := point.run) and run.samples and run.accuracy is not None
    ]


def accuracy_plot(study: Study) -> Figure:
    points, lines = scored(study), defaultdict(list)
    designs = labels([each.point.config for each in points])
    workloads = {each.point.workload for each in points}
    for cycles, accuracy, point in points:
        kind, level = _kind(point.setting.prune)
        name = (
            point.workload * (len(workloads) > 1),
            designs[point.config] * (len(designs) > 1),
            str(point.setting._replace(prune=None)),
            kind,
        )
        lines[", ".join(filter(None, name)) or "unpruned"].append((level, cycles, accuracy))
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    axes = figure.add_subplot()
    for (label, line), marker in zip(lines.items(), cycle("os^Dv")):
        _, across, up = zip(*sorted(line), strict=True)
        # A dollar would start a formula, and a leading underscore hide the line's label.
        text = " " + printable(label).replace("$", r"\$")
        (drawn,) = axes.plot(across, up, marker=marker, markersize=5, linewidth=1, label=text)
        for level, *place in line if len(lines) <= MAX_LINES else ():
            style = {"textcoords": "offset points", "size": 7, "color": drawn.get_color()}
            axes.annotate(level, tuple(place), (4, -9), **style)  # type: ignore[arg-type]
    baselines = {each.point.run.baseline_accuracy for each in points if each.point.run}
    if len(workloads) == 1 and (baseline := baselines.pop()) is not None:
        axes.axhline(baseline, color="0.6", linestyle=":", linewidth=1, label=" the model as given")
    if len(lines) <= MAX_LINES:
        axes.legend(frameon=False, fontsize=8)
    estimated = any(each.point.run and each.point.run.estimated for each in points)
    axes.set_xlim(0, 1.1 * max(each.cycles for each in points))
    axes.set_xlabel("mean cycles of a run" + ", estimated" * estimated)
    axes.set_ylabel("accuracy")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def _kind(prune: str | None) -> tuple[str, str]:
    """A pruning's line, and the sparsity that marks its point there."""
    try:
        pruning = None if prune is None else parse_pruning(prune)
    except InputError:  # the name of a file
        return str(prune), ""
    if isinstance(pruning, Balanced):
        return f"balanced over {pruning.span} k", f"{pruning.sparsity:g}"
    if isinstance(pruning, Structured):
        return str(pruning), ""
    return ("", "") if pruning is None else ("plain", f"{pruning:g}")
