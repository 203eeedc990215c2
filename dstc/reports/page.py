"""A study as one web page, which loads nothing and runs nothing."""

import io
from base64 import b64encode
from collections import defaultdict
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.image import imsave

from dstc.networks.result import NetworkRun
from dstc.running.patterns import FULL
from dstc.running.result import Run
from dstc.studies.result import Setting, Study
from dstc_model.config import Config
from dstc_model.config.engines import Lanes
from dstc_model.workloads import Array

from .accuracy import accuracy_plot, scored
from .energy import energy_cell, energy_facts, largest_blocks
from .front import front
from .groups import Key, gather, groupings, parts_of
from .networks import model_facts
from .studies import design_rows, drift_facts, labels, sample_facts
from .tables import sizes
from .text import filled, printable, share, times

_PALEST = 0.12
"""The shade of a block with next to nothing in it, which must not look empty."""


class _LayerGroup(NamedTuple):
    name: str
    totals: list[tuple[NetworkRun, float]]
    """On each design, with its share of the network's cycles."""
    layers: list[list[Run]]


class _Section(NamedTuple):
    workload: str
    setting: Setting
    layers: list[list[Run]]
    """Each layer's runs on all designs."""
    groups: dict[str, list[_LayerGroup]]
    """By block and by operator, where either helps."""


def page(study: Study, title: str) -> str:
    environment = Environment(
        loader=PackageLoader("dstc.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "sizes": sizes,
        "times": times,
        "energy": energy_cell,
        "largest_blocks": largest_blocks,
        "flags": _flags,
        "has_lanes": _has_lanes,
        "lanes": _lanes,
        "pattern": _pattern,
        "printable": printable,
        "share": share,
    }
    runs = [point.run for point in study.points if point.run]
    configs = [each.config for run in runs for each in (run, *run.layers) if run.layers]
    return environment.get_template("page.html.jinja").render(
        study=study,
        title=title,
        match=study.verdict.value,
        designs=filled(design_rows(study.designs)),
        facts=[
            *dict.fromkeys(fact for run in runs for fact in model_facts(run, not runs[1:])),
            *drift_facts(study.designs if runs[1:] else []),
            *sample_facts(study.designs if runs[1:] else []),
            *energy_facts(runs),
        ],
        marked=any(run.compiled for run in runs),
        front=_plot(front(study)) if any(design.place for design in study.designs) else None,
        accuracy=_plot(accuracy_plot(study)) if scored(study)[1:] else None,
        sections=_sections(study),
        causes=list(dict.fromkeys(cause for run in runs for cause in run.breakdown)),
        names=labels(configs),
    )


def _sections(study: Study) -> list[_Section]:
    """One for each network and setting. Lone layers share a section."""
    found = defaultdict[tuple[str, Setting], list[NetworkRun]](list)
    for point in study.points:
        if point.run and point.run.layers:
            lone = [layer.name for layer in point.run.layers] == [point.workload]
            found["" if lone else point.workload, point.setting].append(point.run)
    sections = []
    for (workload, setting), networks in found.items():
        by_layer = defaultdict(list)
        for network in networks:
            for index, layer in enumerate(network.layers):
                by_layer[index, layer.name].append(layer)
        layers = list(by_layer.values())
        keys = groupings([name for _, name in by_layer]) if workload else {}
        groups = {title: _groups(networks, layers, key) for title, key in keys.items()}
        sections.append(_Section(workload, setting, layers, groups))
    return sections


def _groups(networks: list[NetworkRun], layers: list[list[Run]], key: Key) -> list[_LayerGroup]:
    totals = defaultdict(list)
    for network in networks:
        cycles = network.cycles
        for name, part in parts_of(network, key).items():
            totals[name].append((part, part.cycles / cycles))
    members = gather(layers, lambda runs: key(runs[0].name))
    return [_LayerGroup(name, totals[name], members[name]) for name in members]


def _flags(config: Config) -> str:
    return " ".join(f"--{key} {value}" for key, value in config.options().items() if value)


def _plot(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, dpi=130, format="png")
    return _embedded(png)


def _has_lanes(run: Run) -> bool:
    """The inner-product engines have no grid of lanes."""
    return run.config.engine.lanes is not Lanes.NONE


def _lanes(run: Run) -> str:
    return _picture(run.lane_products / run.cycles, "Oranges")


def _pattern(pattern: Array) -> str:
    return _picture((pattern > 0) * (_PALEST + (1 - _PALEST) * (pattern / FULL)), "Greys")


def _picture(shares: Array, colours: str) -> str:
    png = io.BytesIO()
    imsave(png, shares, vmin=0, vmax=1, cmap=colours, format="png", metadata={"Software": ""})
    return _embedded(png)


def _embedded(png: io.BytesIO) -> str:
    return f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
