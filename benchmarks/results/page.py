"""Taking the remaining measurements, and making the page and its pictures from them all."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import geometric_mean

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from . import buses, densities, engines, im2col, losses, paper, plots, storage
from .engines import Costs


def make(
    costs: Mapping[str, Costs], library: str, versions: list[str], backend: str, jobs: int | None
) -> tuple[str, dict[str, bytes]]:
    """The page, and its pictures by name."""
    study, designs = engines.on_layers(backend, jobs)
    curves, sizes = densities.curves(), storage.storage()
    alike = curves["A and B alike"]
    source = "RTL" if backend == "rtl" else "cycle model"

    def overtakes(engine: str, rival: str, case: str, netlist: str) -> float | None:
        own, other = (
            [costs[name].merit(speedup, netlist) for speedup in curves[case].engines[name]]
            for name in (engine, rival)
        )
        ratios = [a / b for a, b in zip(own, other, strict=True)]
        return densities.crossover(densities.DENSITIES, ratios)

    def saves_energy(engine: str, case: str) -> float | None:
        pairs = zip(curves[case].energy["dense"], curves[case].energy[engine], strict=True)
        return densities.crossover(densities.DENSITIES, [theirs / ours for theirs, ours in pairs])

    def best(speedups: Mapping[str, float], netlist: str, among: Iterable[str] = ()) -> str:
        return max(among or speedups, key=lambda name: costs[name].merit(speedups[name], netlist))

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "f": format,
        "geometric_mean": geometric_mean,
        "speedups": lambda runs: {name: run.speedup for name, run in runs.items()},
    }
    text = environment.get_template("results.md.jinja").render(
        **{
            each.__name__.split(".")[-1]: each
            for each in (buses, densities, engines, im2col, paper, storage)
        },
        source=source,
        library=library,
        versions=sorted({*versions, *study.versions}),
        costs=costs,
        designs=designs,
        curves=curves,
        overtakes=overtakes,
        saves_energy=saves_energy,
        best=best,
        on_layer=lambda n: {name: design.runs[n].speedup for name, design in designs.items()},
        without_zeros={name: speedups[0] for name, speedups in alike.engines.items()},
        same_bus=buses.same_bus(backend),
        losses=losses.losses(),
        latencies=paper.latencies(backend, jobs),
        four_tiles=paper.four_tiles(backend),
        sizes=sizes,
        lowerings=im2col.im2col(),
    )
    pictures = {}
    for name, figure in {
        "speedup.png": plots.headline(alike, designs, costs, source),
        "densities.png": plots.densities(curves),
        "merit.png": plots.merits(alike, costs),
        "storage.png": plots.storage(sizes),
    }.items():
        figure.savefig(png := io.BytesIO(), dpi=120, format="png")
        pictures[name] = png.getvalue()
    return text, pictures
