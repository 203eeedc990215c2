"""Crossing a study's options into tasks, and gathering their records into a `Study`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from numbers import Real
from typing import Any, cast

from dstc.files.layers import own_dtype
from dstc.files.prunings import read_pruner
from dstc.networks.kinds import FOLDER, LAYER
from dstc.networks.topologies import parse_density
from dstc.running.latency import checked_latency
from dstc_model.config import Config, HardwareOptions, Top, chosen_dtype
from dstc_model.errors import InputError
from dstc_synth.area.liberty import Liberty, library_paths, load_library
from dstc_synth.area.ram import check_ram_area, ram_note
from dstc_synth.energy.table import EnergyTable
from dstc_synth.export.flavour import Flavour

from .result import Cost, Failure, Setting, Study
from .single import counting_backend, describe
from .sources import Source, sources
from .tasks import LayerPrunings, Record, Simulation, Synthesis, Task

MAX_POINTS = 100_000


def values(given: Any) -> list[Any]:
    """An option's values: one, or many. A tuple of two numbers is one array or one density."""
    pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[0], Real)
    if pair or isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        return [given]
    return list(given) or [None]


def cross(axes: Mapping[str, Any]) -> tuple[list[Config], list[str]]:
    """The designs that can be built, and why others cannot. A value that fits none is refused."""
    Config.of(**dict.fromkeys(axes))  # an unknown option is a TypeError
    lists = {
        name: list(given) if isinstance(given, tuple) and name != "array" else values(given)
        for name, given in axes.items()
    }
    _check_count(prod(map(len, lists.values())))
    configs: dict[Config, None] = {}
    obstacles: dict[tuple[str, str], str] = {}
    used = set()
    for combination in product(*lists.values()):
        options: Any = dict(zip(lists, combination, strict=True))
        try:
            applied = _applicable(options)
            configs[Config.of(**applied)] = None
            used |= {(name, str(value)) for name, value in applied.items()}
        except InputError as error:
            obstacles |= {(name, str(value)): str(error) for name, value in options.items()}
    for name, each in lists.items():
        for value in each:
            if value is not None and (key := (name, str(value))) not in used:
                unused = f"none of these designs has a {name}; leave that option out"
                raise InputError(obstacles.get(key, unused))
    reasons = dict.fromkeys(obstacle.split(";")[0] for obstacle in obstacles.values())
    return list(configs), [f"left out: {reason}" for reason in reasons]


def with_own_dtype(hardware: dict[str, Any], found: list[Source]) -> dict[str, Any]:
    """Unless the options name an operand type, it is that of the layer files.

    Without any, accelerators get the type in which `run` compiles the models, if all agree.
    """
    if any(chosen_dtype(hardware | {"preset": each}) for each in values(hardware.get("preset"))):
        return hardware
    layers = [file for each in found if each.kind in (LAYER, FOLDER) for file in each.data]
    dtype, tops = own_dtype(layers), values(hardware.get("top"))
    if dtype is None and all(top == Top.ACCELERATOR for top in tops):
        dtype, *others = {each.compiled_dtype() for each in found}
        dtype = None if others else dtype
    return hardware | {"dtype": dtype}


def _applicable(options: Any) -> HardwareOptions:
    """Without the options that this engine or top does not have."""
    kind = Config.of(**{name: options.get(name) for name in ("preset", "engine", "top")})
    absent = [name for name in ("window", "banks") if getattr(kind, name) is None]
    unwrapped = () if kind.top is Top.ACCELERATOR else ("bus", "scratchpad")
    kept = {name: each for name, each in options.items() if name not in (*absent, *unwrapped)}
    return cast(HardwareOptions, kept)


class Grid:
    """Every workload, in every setting that it takes, on every design."""

    def __init__(
        self,
        workloads: Sequence[Any],
        configs: list[Config],
        input: Any,
        density: Any,
        prune: Any,
        backend: str | None,
        area: bool,
        liberty: Liberty,
        flavour: Flavour,
        latency: Any = None,
        ram_area: float | None = None,
    ) -> None:
        self._backend = str(counting_backend(backend, "a comparison or sweep"))
        found = sources(workloads, input)
        densities = [None if each is None else parse_density(each) for each in values(density)]
        prunings = _prunings(prune)
        designs = _with_latencies(configs, latency)
        if any(densities) and not any(source.made_up for source in found):
            raise InputError("only a topology or MxNxK takes --density; try --prune instead")
        if not area and (liberty or flavour.gated):
            raise InputError("--no-area needs no library or clock gating; leave one of them out")
        check_ram_area(ram_area, liberty)
        for file in library_paths(liberty):
            if not file.is_file():
                raise InputError(f"{file}: no such file; give a Liberty file, .lib or .lib.gz")
        _check_count(len(found) * len(densities) * len(prunings) * len(designs))

        cases = dict.fromkeys(
            (source, Setting(shares if source.made_up else None, pruning))
            for shares, pruning, source in product(densities, prunings, found)
        )
        library = tuple(file.absolute() for file in library_paths(liberty))
        self.tasks: list[Task] = [
            Simulation(
                source,
                config,
                setting._replace(latency=cycles),
                self._backend,
                prunings[setting.prune],
            )
            for (source, setting), (cycles, config) in product(cases, designs)
        ]
        self.tasks += [Synthesis(config, library, flavour, ram_area) for config in configs if area]
        self._remarks = ["the clock and GMAC/s/mm2 need --liberty"] if area and not liberty else []
        if area:
            self._remarks += dict.fromkeys(filter(None, (c.engine.area_caveat for c in configs)))
            self._remarks += [ram_note(ram_area)] * any(c.top is Top.ACCELERATOR for c in configs)
        files = dict.fromkeys(describe(each) for source in found for each in source.data)
        self._arguments = {
            "files": ", ".join(files),
            "library": ", ".join(map(describe, library_paths(liberty))),
            "clock gating": "on" if flavour.gated else "",
            "latches": "on" if flavour is Flavour.LATCHED else "",
            "ram area": "" if ram_area is None else f"{ram_area:g}",
        }

    def check_library(self) -> None:
        """Refuse a bad library, or the lack of Yosys, now rather than after the simulations."""
        if isinstance(last := self.tasks[-1], Synthesis):
            load_library(last.liberty).check(last.flavour)

    def study(
        self,
        records: Mapping[Task, Record],
        table: EnergyTable,
        remarks: Sequence[str] = (),
        resumed: int = 0,
    ) -> Study:
        done = [(task, records[task]) for task in self.tasks]
        return Study(
            backend=self._backend,
            points=[
                task.point(record, table) for task, record in done if isinstance(task, Simulation)
            ],
            arguments=self._arguments,
            versions=sorted({each for _, record in done for each in record.get("versions", ())}),
            costs={task.config: Cost(**rec["cost"]) for task, rec in done if "cost" in rec},
            remarks=(*remarks, *self._remarks),
            failures=tuple(
                Failure(f"{task}: {record['error']}", record["exit_status"])
                for task, record in done
                if "error" in record
            ),
            resumed=resumed,
        )


def _prunings(given: Any) -> dict[str | None, LayerPrunings | None]:
    """By its label, each one's layers if it lists them. Files are read now, and not by workers."""
    found: dict[str | None, LayerPrunings | None] = {}
    for place, each in enumerate(given if isinstance(given, tuple) else values(given), 1):
        if (pruner := read_pruner(each, Config.of())).file is None:
            found[None if each is None else str(pruner.every)] = None
            continue
        label = "by layer" if isinstance(each, Mapping) else describe(each)
        layers = tuple((name, str(pruning)) for name, pruning in pruner.layers.items())
        found[f"{label} #{place}" if label in found else label] = layers
    return found


def _with_latencies(configs: list[Config], given: Any) -> list[tuple[int | None, Config]]:
    """Each accelerator at each latency. A bare core has none."""
    wrapped = [config for config in configs if config.top is Top.ACCELERATOR]
    latencies = dict.fromkeys(
        None if each is None else checked_latency(each, (wrapped or configs)[0])
        for each in (given if isinstance(given, tuple) and given else values(given))
    )
    pairs = (
        (each if c.top is Top.ACCELERATOR else None, c) for each, c in product(latencies, configs)
    )
    return list(dict.fromkeys(pairs))


def _check_count(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"the sweep has {points:,} points, past {MAX_POINTS:,}; split it")
