"""A model with a pruning for each layer: choosing those, measuring them, and writing them out."""

from pathlib import Path
from typing import Any

import numpy as np

from dstc.files.output import StrPath
from dstc.files.prunings import read_pruner, write_prunings
from dstc.frontends.models import load_model
from dstc.frontends.onnx.products import weighted_products
from dstc.frontends.onnx.stored_weights import StoredWeights, stored_weights, write_with_weights
from dstc.running.notes import Notes
from dstc.running.options import PruneOption, SampleRequest
from dstc.running.progress import progress_bar
from dstc_model.config import Config, HardwareOptions, Top
from dstc_model.errors import InputError, Unsuitable
from dstc_model.pruning import kept_weights
from dstc_model.workloads import Array

from .budget import Choice, Measurement, PruningTrials, spend

_FIGURES = "accuracy", "baseline_accuracy", "mean_cycles", "unpruned_cycles"


class ModelPruning:
    """For `writing` the model, a layer whose stored weights cannot be changed stays as it is."""

    def __init__(
        self, path: Path, prune: PruneOption, hardware: HardwareOptions, writing: bool
    ) -> None:
        self._graph, self._hardware, config = load_model(path), hardware, Config.of(**hardware)
        self._pruner = read_pruner(prune, config, compiled=config.top is Top.ACCELERATOR)
        self._layers = {node.name: node for node in weighted_products(self._graph)}
        self._pruner.check_layers(self._layers)
        self._notes = Notes()
        self._figures: dict[str, float | None] = dict.fromkeys(_FIGURES)
        self._stored: dict[str, StoredWeights] = {}
        for name, node in self._layers.items():
            try:
                self._stored[name] = stored_weights(self._graph, node)
            except Unsuitable as obstacle:
                if writing and self._pruner.of(name) is not None:
                    self._notes.add(name, f"not pruned in the file, as {obstacle}")
        self._choice: Choice = {
            name: pruning
            for name in (self._stored if writing else self._layers)
            if (pruning := self._pruner.of(name)) is not None
        }
        if not self._choice:
            cause = next((f" ({note})" for note in self._notes), "")
            raise InputError(f"{path}: has no layer to prune{cause}; check the model and --prune")

    def measure(
        self, given: Any, request: SampleRequest, budget: float | None, progress: bool
    ) -> None:
        """With a `budget`, the prunings so far are each layer's limit, and it chooses new ones."""
        trials = PruningTrials(self._graph, given, request, self._hardware)
        with progress_bar(self._graph.path.name, None, progress, "prunings tried") as bar:

            def counted(choice: Choice) -> Measurement:
                bar.update()
                return trials(choice)

            unpruned, baseline = counted({}), trials.baseline_accuracy
            if budget is None:
                pruned = counted(self._choice)
            elif unpruned.accuracy < (least := round(baseline - budget, 12)):
                raise InputError(
                    f"{self._graph.path}: scores {unpruned.accuracy:.2%} on this design before any "
                    f"pruning, and {baseline:.2%} as given; raise --budget, or use a wider --dtype"
                )
            else:
                self._choice, pruned = spend(counted, unpruned, self._choice, least)
                note = "the choice was fitted to these samples, so score it on others"
                self._notes.add(self._graph.path.name, note)
        figures = pruned.accuracy, baseline, pruned.cycles, unpruned.cycles
        self._figures = dict(zip(_FIGURES, figures, strict=True))

    def write(self, model: StrPath | None, layers: StrPath | None) -> None:
        if model is not None:
            stored = {name: self._stored[name] for name in self._choice}
            weights = {
                each.name: each.masked(self._graph.weights[each.name], self._kept(name))
                for name, each in stored.items()
            }
            write_with_weights(self._graph, weights, model)
        if layers is not None:
            write_prunings(layers, {name: str(each) for name, each in self._choice.items()})

    def to_json(self) -> dict[str, Any]:
        layers = [
            {
                "name": name,
                "pruning": str(self._choice[name]) if name in self._choice else None,
                "sparsity": self._sparsity(name) if name in self._stored else None,
            }
            for name in self._layers
        ]
        notes = list(self._notes)
        return {"name": self._graph.path.stem, "layers": layers, **self._figures, "notes": notes}

    def _kept(self, layer: str) -> Array:
        weights, pruning = self._stored[layer], self._choice.get(layer, 0.0)
        return kept_weights(weights.real, pruning, self._pruner.lanes, weights.groups)

    def _sparsity(self, layer: str) -> float:
        return 1 - float(np.mean(self._kept(layer) & (self._stored[layer].real != 0)))
