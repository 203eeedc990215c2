"""Speed against area, with a line through the designs that nothing beats in both."""

from itertools import groupby

from matplotlib.figure import Figure

from dstc.studies.result import Study

from .studies import labels

MAX_PANELS = 24
MAX_LABELS = 12
"""With more designs in a panel, only those on the front are named."""


def front(study: Study) -> Figure:
    """A panel for each setting."""
    placed = [design for design in study.designs if design.place]
    groups = [list(group) for _, group in groupby(placed, lambda design: design.setting)]
    names = labels([design.config for design in placed])
    timed = placed[0].cost.delay_ns is not None
    across = min(len(groups), 2)
    down = -(-min(len(groups), MAX_PANELS) // across)
    figure = Figure(figsize=(2 + 5 * across, 3.8 * down), layout="constrained")
    if len(groups) > MAX_PANELS:
        figure.suptitle(f"the first {MAX_PANELS} of {len(groups)} settings")
    for index, designs in enumerate(groups[:MAX_PANELS], 1):
        axes = figure.add_subplot(down, across, index, title=str(designs[0].setting))
        best = sorted(design.place for design in designs if design.on_front and design.place)
        axes.step(*zip(*best, strict=True), where="post", color="0.7", linewidth=1, zorder=1)
        for design in designs:
            assert design.place
            colour = design.config.engine.colour
            axes.plot(*design.place, "o", color=colour, mfc=colour if design.on_front else "white")
            if design.on_front or len(designs) <= MAX_LABELS:
                nudge = (5, 4) if design.on_front else (5, -9)
                name = names[design.config]
                axes.annotate(name, design.place, nudge, textcoords="offset points", size=7)
        axes.margins(0.3, 0.15)
        axes.set_ylim(bottom=0)
        axes.set_xlabel("area, mm²" if timed else "gate equivalents")
        axes.set_ylabel("effective GMAC/s" if timed else "effective MACs a cycle")
        axes.spines[["top", "right"]].set_visible(False)
    return figure
