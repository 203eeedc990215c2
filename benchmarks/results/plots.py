"""The page's pictures."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from dstc.studies.result import Design
from dstc_model.config.engines import CONDENSED, ENGINES, INNER, INNER24

from .densities import DENSITIES, Curves
from .engines import SPARSE, TWO_FOUR, Costs

STYLES: dict[str, dict[str, Any]] = {
    **{str(engine): {"color": engine.colour} for engine in ENGINES},
    "inner": {"color": INNER.colour, "linestyle": (0, (4, 4))},
    "inner24": {"color": INNER24.colour, "linestyle": (0, (1, 3))},
    TWO_FOUR: {"color": INNER24.colour},
}
NETLISTS = {"plain": "plain netlist", "gated": "with clock gating"}


def headline(
    curves: Curves, designs: Mapping[str, Design], costs: Mapping[str, Costs], source: str
) -> Figure:
    figure, (left, right) = _panels(2)
    _speedups(left, curves)
    left.set(title="Random operands (cycle model)", xlabel="density of A and of B")
    left.set_ylabel("speedup over an ideal dense array")
    left.legend(frameon=False, fontsize=8)
    places = np.arange(len(designs))
    for netlist, shift, alpha in (("plain", -0.2, 1.0), ("gated", 0.2, 0.45)):
        merits = [costs[name].merit(design.speedup, netlist) for name, design in designs.items()]
        colours = [STYLES[name]["color"] for name in designs]
        bars = right.barh(places + shift, merits, 0.38, color=colours, alpha=alpha)
        bars.set_label(NETLISTS[netlist])
        right.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    right.set_yticks(places, list(designs))
    right.invert_yaxis()
    right.margins(x=0.1)
    right.grid(visible=False)
    right.set(title=f"Example layers ({source})", xlabel="effective GMAC/s per mm²")
    right.legend(frameon=False, fontsize=8, loc="lower right")
    return figure


def densities(cases: Mapping[str, Curves]) -> Figure:
    figure, panels = _panels(len(cases), sharey=True)
    for axes, (case, curves) in zip(panels, cases.items(), strict=True):
        _speedups(axes, curves)
        axes.set(title=case, xlabel="density of B")
    panels[0].set_ylabel("speedup (cycle model)")
    panels[-1].legend(frameon=False, fontsize=8, ncols=2)
    return figure


def merits(curves: Curves, costs: Mapping[str, Costs]) -> Figure:
    figure, panels = _panels(len(NETLISTS), sharey=True)
    for axes, (netlist, title) in zip(panels, NETLISTS.items(), strict=True):
        for name in (*SPARSE, "dense", "inner", TWO_FOUR):
            line = [costs[name].merit(speedup, netlist) for speedup in curves.engines[name]]
            axes.plot(DENSITIES, line, label=name, **STYLES[name])
        axes.set(title=title, xlabel="density of A and of B", xlim=(1, 0))
        _logarithmic(axes, (1, 2, 5, 10, 20, 50, 100))
    panels[0].set_ylabel("effective GMAC/s per mm² (cycle model)")
    panels[0].legend(frameon=False, fontsize=8)
    return figure


def storage(patterns: Mapping[str, Mapping[float, Mapping[str, int]]]) -> Figure:
    figure, panels = _panels(len(patterns), sharey=True)
    for axes, (pattern, rows) in zip(panels, patterns.items(), strict=True):
        for name, style in zip(rows[1], ("-", "-", "-", "--"), strict=True):
            axes.loglog(list(rows), [row[name] / 1024 for row in rows.values()], style, label=name)
        axes.set(title=f"{pattern} non-zeros", xlabel="density")
        axes.invert_xaxis()
    panels[0].set_ylabel("KiB")
    panels[0].legend(frameon=False, fontsize=8)
    return figure


def _speedups(axes: Axes, curves: Curves) -> None:
    axes.plot(DENSITIES, curves.limit, ":", color="black", linewidth=1, label="limit")
    rule = {"color": CONDENSED.colour, "linewidth": 1, "label": "the paper's block rule"}
    axes.plot(DENSITIES, curves.block_rule, "--", **rule)  # type: ignore[arg-type]
    for name, speedups in curves.engines.items():
        axes.plot(DENSITIES, speedups, label=name, **STYLES[name])
    _logarithmic(axes, (1, 2, 4, 8, 16, 32))
    axes.set(xlim=(1, 0), ylim=(0.85, 50))


def _logarithmic(axes: Axes, ticks: Iterable[int]) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in ticks if low <= tick <= max(high, 32)])
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _panels(count: int, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(11, 4), layout="constrained")
    panels = list(figure.subplots(1, count, sharey=sharey))
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
    return figure, panels
