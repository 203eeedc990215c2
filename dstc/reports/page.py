"""A study as one web page, which loads nothing and runs nothing."""

import io
from base64 import b64encode
from collections import defaultdict

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.image import imsave

from dstc.running.patterns import FULL
from dstc.running.result import Run
from dstc.studies.result import Setting, Study
from dstc_model.config import Config
from dstc_model.config.engines import Lanes
from dstc_model.workloads import Array, dimensions

from .front import front
from .studies import design_rows, labels
from .text import filled, printable

_PALEST = 0.12
"""The shade of a block with next to nothing in it, which must not look empty."""


def page(study: Study, title: str) -> str:
    environment = Environment(
        loader=PackageLoader("dstc.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "dimensions": dimensions,
        "flags": _flags,
        "lanes": _lanes,
        "pattern": _pattern,
        "printable": printable,
    }
    runs = [point.run for point in study.points if point.run]
    configs = [layer.config for run in runs for layer in run.layers]
    return environment.get_template("page.html.jinja").render(
        study=study,
        title=title,
        match=study.verdict.value,
        designs=filled(design_rows(study.designs)),
        front=_front(study),
        sections=_sections(study),
        causes=list(dict.fromkeys(cause for run in runs for cause in run.breakdown)),
        names=labels(configs),
    )


def _sections(study: Study) -> dict[tuple[str, Setting], list[list[Run]]]:
    """By network and setting, each layer's runs on all designs. Lone layers share a section."""
    sections: dict[tuple[str, Setting], defaultdict[object, list[Run]]] = {}
    for point in study.points:
        layers = point.run.layers if point.run else []
        network = "" if [layer.name for layer in layers] == [point.workload] else point.workload
        for index, layer in enumerate(layers):
            section = sections.setdefault((network, point.setting), defaultdict(list))
            section[index, layer.name].append(layer)
    return {key: list(section.values()) for key, section in sections.items()}


def _flags(config: Config) -> str:
    return " ".join(f"--{key} {value}" for key, value in config.options().items() if value)


def _front(study: Study) -> str | None:
    if not any(design.place for design in study.designs):
        return None
    png = io.BytesIO()
    front(study).savefig(png, dpi=130, format="png")
    return _embedded(png)


def _lanes(run: Run) -> str | None:
    """The inner-product engines have no grid of lanes."""
    if run.config.engine.lanes is Lanes.NONE:
        return None
    return _picture(run.lane_products / run.cycles, "Oranges")


def _pattern(pattern: Array) -> str:
    return _picture((pattern > 0) * (_PALEST + (1 - _PALEST) * (pattern / FULL)), "Greys")


def _picture(shares: Array, colours: str) -> str:
    png = io.BytesIO()
    imsave(png, shares, vmin=0, vmax=1, cmap=colours, format="png", metadata={"Software": ""})
    return _embedded(png)


def _embedded(png: io.BytesIO) -> str:
    return f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
