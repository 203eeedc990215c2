"""The units of a study's work. Each gives a record of plain values, which can be sent and kept."""

import warnings
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from dstc.networks.drift import Drift
from dstc.networks.result import NetworkRun, SampleFigures
from dstc.running.options import RunOptions
from dstc.running.result import Run
from dstc_model.config import Config
from dstc_model.errors import DstcWarning, InputError
from dstc_synth.energy.table import EnergyTable
from dstc_synth.export.flavour import Flavour

from .result import Cost, Failure, Point, Setting
from .sources import Source
from .versions import run_versions, versions

Record: TypeAlias = dict[str, Any]
LayerPrunings: TypeAlias = tuple[tuple[str, str], ...]

_PLAIN = ("name", "verified", "groups", "cycles", "useful_macs", "dropped_steps", "latency")
_COUNTS = ("dense_macs", "compiled", "breakdown", "traffic", "events")
_TUPLES = ("mnk", "densities", "notes")
_ACCURACIES = ("accuracy", "baseline_accuracy")


@dataclass(frozen=True)
class Simulation:
    source: Source
    config: Config
    setting: Setting
    backend: str
    by_layer: LayerPrunings | None = None
    """What the setting's `prune` stands for, if that names a file."""

    def __str__(self) -> str:
        setting = f" ({self.setting})" if any(self.setting) else ""
        return f"{self.source.name}{setting} on {self.config}"

    @property
    def data(self) -> list[Any]:
        return self.source.data

    def perform(self, progress: bool = False) -> Record:
        prune = self.setting.prune if self.by_layer is None else dict(self.by_layer)
        options = RunOptions(backend=self.backend, prune=prune, progress=progress)
        options["latency"] = self.setting.latency
        options.update(self.config.options())  # type: ignore[typeddict-item]
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DstcWarning)
            result = self.source.run(self.setting.density, options)
        if not (layers := [result] if isinstance(result, Run) else result.layers):
            cause = next(iter(result.notes), "it has no product")
            raise InputError(f"{self.source.name}: nothing ran on the core ({cause}); try another")
        warned = (str(each.message) for each in caught if each.category is DstcWarning)
        facts = result.to_json()
        return {
            **{key: facts.get(key) for key in ("drift", "samples", *_ACCURACIES)},
            "layers": [_pack(layer) for layer in layers],
            "notes": [*result.notes, *warned],
            "versions": run_versions(self.backend),
        }

    def point(self, record: Record, table: EnergyTable) -> Point:
        name = self.source.name
        if "error" in record:
            failure = Failure(record["error"], record["exit_status"])
            return Point(name, self.config, self.setting, None, failure)
        layers = [self._unpack(layer, table) for layer in record["layers"]]
        notes, drift = tuple(record["notes"]), record["drift"] and Drift(**record["drift"])
        scores = {key: record[key] for key in _ACCURACIES}
        scores["samples"] = record["samples"] and SampleFigures(**record["samples"])
        run = NetworkRun(name, self.config, self.backend, layers, notes, drift=drift, **scores)
        return Point(name, self.config, self.setting, run)

    def _unpack(self, layer: Record, table: EnergyTable) -> Run:
        patterns = (np.array([*map(bytearray.fromhex, each)]) for each in layer["patterns"])
        stored: Record = {key: layer[key] for key in _PLAIN + _COUNTS} | {
            key: None if layer[key] is None else tuple(layer[key]) for key in _TUPLES
        }
        return Run(
            output=np.empty(0, self.config.dtype.sum),
            config=self.config,
            backend=self.backend,
            lane_products=np.array(layer["lane_products"]),
            patterns=tuple(patterns),
            energy_table=table,
            **stored,
        )


@dataclass(frozen=True)
class Synthesis:
    config: Config
    liberty: tuple[Path, ...]
    flavour: Flavour
    ram_area: float | None = None

    def __str__(self) -> str:
        return f"the area of {self.config}"

    @property
    def data(self) -> list[Any]:
        return list(self.liberty)

    def perform(self, progress: bool = False) -> Record:
        from .cells import in_cells  # a study of the models alone loads no hardware

        figures = in_cells(
            self.config, self.liberty, self.flavour, opensta=False, ram_area=self.ram_area
        )
        cost = {each.name: figures.get(each.name) for each in fields(Cost)}
        return {"cost": cost, "versions": versions("yosys")}


Task: TypeAlias = Simulation | Synthesis


def _pack(layer: Run) -> Record:
    return {key: getattr(layer, key) for key in _PLAIN + _COUNTS + _TUPLES} | {
        "lane_products": layer.lane_products.tolist(),
        "patterns": [[row.tobytes().hex() for row in each] for each in layer.patterns],
    }
