"""A picture of a small nest: its iterations, and its dependences with the broken ones marked."""

from pathlib import Path
from typing import TypeAlias

import islpy as isl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator

from dstc.files.output import StrPath, replacing
from dstc.nests.distances import nearest
from dstc.nests.transform import written
from dstc_model.errors import InputError
from dstc_model.polyhedral import Schedule
from dstc_model.polyhedral.affine import coordinates, sizes_in
from dstc_model.polyhedral.dependence import dependences
from dstc_model.polyhedral.legality import Violation
from dstc_model.polyhedral.limits import budget
from dstc_model.polyhedral.nest import Nest, Statement

SUFFIXES = (".png", ".svg", ".pdf")
SIZE = 5  # of every symbolic size, unless the first witness needs others
SPAN = 12  # the most values of one index that are drawn
STYLES = {
    "kept": {"color": "0.55", "linestyle": "-"},
    "broken": {"color": "tab:red", "linestyle": "--"},
}

Point: TypeAlias = tuple[float, float]


def draw(schedule: Schedule, broken: list[Violation], path: StrPath) -> None:
    if Path(path).suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: is not a picture's name; end it in {', '.join(SUFFIXES)}")
    picture = figure(schedule, broken)
    with replacing(path) as scratch:
        picture.savefig(scratch, dpi=150, format=Path(path).suffix[1:].lower())


def figure(schedule: Schedule, broken: list[Violation]) -> Figure:
    nest = schedule.nest
    depth = max(len(statement.scope.indices) for statement in nest.statements)
    if depth not in (1, 2):
        raise InputError(f"{nest.name}: is {depth} loops deep; only one or two can be drawn")
    with budget(nest.name):
        view = _View(schedule, broken)
        dots = {statement.name: view.dots(statement) for statement in nest.statements}
        arrows = view.arrows(broken)

    picture = Figure(figsize=(7, 5 if depth == 2 else 3), layout="constrained")
    axes = picture.add_subplot()
    for name, points in dots.items():
        axes.scatter([x for x, _ in points], [y for _, y in points], s=30, label=name, zorder=3)
    handles = axes.get_legend_handles_labels()[0]
    for fate, style in STYLES.items():
        for start, end in sorted(arrows[fate]):
            arrow = FancyArrowPatch(start, end, arrowstyle="-|>", shrinkA=4, shrinkB=4, label=fate)
            arrow.set(connectionstyle="arc3,rad=0.2", mutation_scale=12, **style)
            axes.add_patch(arrow)
        handles.append(Line2D([], [], label=fate))
        handles[-1].set(**style)
    picture.legend(handles=handles, loc="outside right center", frameon=False)
    for level, axis in enumerate((axes.xaxis, axes.yaxis)):
        names = [name for s in nest.statements for name in s.scope.indices[level : level + 1]]
        axis.set_label_text(", ".join(dict.fromkeys(names)))
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if depth == 1:
        axes.set(yticks=[], ylim=(-0.6, 1))
    facts = ["illegal" if broken else "legal", *(f"{n}={v}" for n, v in view.sizes.items())]
    if view.cropped:
        facts.append(f"{SPAN} values of each index shown")
    axes.set_title("\n".join([*written(schedule)[:4], ", ".join(facts)]), fontsize=10)
    return picture


class _View:
    """The part of a nest that is drawn: fixed sizes, and a box around the first witness."""

    def __init__(self, schedule: Schedule, broken: list[Violation]) -> None:
        self.nest = schedule.nest
        self.sizes = _usual_sizes(self.nest)
        witness = broken[0] if broken else None
        if witness and self.sized(witness.pairs.wrap()).is_empty():
            self.sizes = dict(witness.sizes)
        domains = {s.name: self.sized(s.domain) for s in self.nest.statements}
        self.shown = dict(domains)
        for level in range(2):
            deep = {n: d for n, d in domains.items() if d.n_dim() > level and not d.is_empty()}
            low = min((_least(domain, level) for domain in deep.values()), default=0)
            for index in [*witness.source.indices.values()][level : level + 1] if witness else []:
                low = max(low, index - SPAN // 2)
            for name in deep:
                box = self.shown[name].lower_bound_val(isl.dim_type.set, level, low)
                self.shown[name] = box.upper_bound_val(isl.dim_type.set, level, low + SPAN - 1)
        self.cropped = any(not domains[name].is_subset(self.shown[name]) for name in domains)

    def sized(self, points: isl.Set) -> isl.Set:
        for position, name in enumerate(sizes_in(points)):
            points = points.fix_val(isl.dim_type.param, position, self.sizes[name])
        return points.project_out_all_params()

    def place(self, statement: Statement, indices: list[int]) -> Point:
        """Statements of one iteration stand a little apart."""
        offset = 0.5 * self.nest.statements.index(statement) / len(self.nest.statements)
        x, y, *_ = *indices, 0, 0
        return x + offset, y + offset

    def dots(self, statement: Statement) -> list[Point]:
        return [self.place(statement, point) for point in _points(self.shown[statement.name])]

    def arrows(self, broken: list[Violation]) -> dict[str, set[tuple[Point, Point]]]:
        """The nearest pairs, which imply the rest, and each instance's first broken pair."""
        groups = [("kept", each, nearest(self.nest, each)) for each in dependences(self.nest)]
        for violation in broken:
            each, pairs = violation.dependence, violation.pairs
            groups.append(
                ("broken", each, pairs.intersect(nearest(self.nest, each)).union(pairs.lexmin()))
            )
        arrows: dict[str, set[tuple[Point, Point]]] = {fate: set() for fate in STYLES}
        for fate, each, pairs in groups:
            pairs = pairs.intersect_domain(self.shown[each.source.name])
            pairs = pairs.intersect_range(self.shown[each.sink.name])
            cut = len(each.source.scope.indices)
            for both in _points(self.sized(pairs.wrap())):
                arrows[fate].add(
                    (self.place(each.source, both[:cut]), self.place(each.sink, both[cut:]))
                )
        arrows["kept"] -= arrows["broken"]
        return arrows


def _usual_sizes(nest: Nest) -> dict[str, int]:
    """`SIZE` for each, but for those that the others decide, as in `half = n // 2`."""
    choices, names = nest.context, sizes_in(nest.context)
    for position in range(len(names)):
        if not (usual := choices.fix_val(isl.dim_type.param, position, SIZE)).is_empty():
            choices = usual
    point = choices.sample_point()
    values = (point.get_coordinate_val(isl.dim_type.param, n) for n in range(len(names)))
    return dict.fromkeys(nest.sizes, SIZE) | {name: next(values).to_python() for name in names}


def _least(points: isl.Set, level: int) -> int:
    return coordinates(points.project_out(isl.dim_type.set, 0, level).lexmin().sample_point())[0]


def _points(points: isl.Set) -> list[list[int]]:
    found: list[isl.Point] = []
    points.foreach_point(found.append)
    return [coordinates(point) for point in found]
