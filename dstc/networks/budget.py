"""Choosing each layer's sparsity, so that a budget of accuracy buys the most cycles."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import inf
from statistics import fmean
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from dstc.frontends.models import baselines
from dstc.frontends.onnx.graph import OnnxGraph
from dstc.running.notes import Notes
from dstc.running.options import RunOptions, SampleRequest
from dstc_model.config import HardwareOptions
from dstc_model.pruning import Balanced, Pruning, Structured
from dstc_model.workloads import Array

from .accuracy import spread
from .models import prepare_for_samples, samples_for
from .watch import RangeWatch

SPARSITIES = 0.25, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95
"""The steps by which a layer's rises."""
Choice: TypeAlias = Mapping[str, Pruning]


class Measurement(NamedTuple):
    cycles: float
    accuracy: float
    changed: int
    """How many answers are not the original model's. That is a steadier guide than the accuracy."""


class PruningTrials:
    """Calling it measures a choice as `dstc run --backend model` would."""

    def __init__(
        self, graph: OnnxGraph, given: Any, request: SampleRequest, hardware: HardwareOptions
    ) -> None:
        self._arguments, self._hardware = (graph, given, request), hardware
        self._simulated, samples = request.simulate, samples_for(graph, given, request, Notes())[1]
        answers = [
            samples.answers(each.outputs)
            for feeds in samples.stretches("", progress=False)
            for each in baselines(graph, feeds)
        ]
        self._original: Array = np.concatenate(answers)
        self.baseline_accuracy = samples.accuracy(answers)

    def __call__(self, choice: Choice) -> Measurement:
        prune = {name: str(pruning) for name, pruning in choice.items()}
        options = cast(RunOptions, {**self._hardware, "backend": "model", "prune": prune})
        model, samples = prepare_for_samples(*self._arguments, options)
        answers = [
            samples.answers(outputs)
            for stack in samples.stacks("", progress=False)
            for outputs in model.evaluate(stack, RangeWatch())
        ]
        runs = (model.simulate(samples.feed(n)) for n in spread(samples, self._simulated))
        changed = int(np.count_nonzero(np.concatenate(answers) != self._original))
        return Measurement(fmean(run.cycles for run in runs), samples.accuracy(answers), changed)


def spend(
    measure: Callable[[Choice], Measurement],
    unpruned: Measurement,
    limits: Choice,
    least_accuracy: float,
) -> tuple[Choice, Measurement]:
    """Raise one layer's sparsity at a time: that which saves the most cycles for a changed answer.

    A step's merit mostly falls as other layers are pruned, so only the best one is measured anew.
    A layer is finished at its limit, or at its first step that the accuracy does not allow.
    """
    steps = {name: _steps_to(limit) for name, limit in limits.items()}
    merits, fresh = dict.fromkeys(steps, inf), dict[str, Measurement]()
    choice, current = dict[str, Pruning](), unpruned
    while layers := [name for name in steps if steps[name]]:
        if (name := max(layers, key=merits.__getitem__)) in fresh:
            choice[name], current, fresh = steps[name].pop(0), fresh[name], {}
            continue
        trial = measure(choice | {name: steps[name][0]})
        if trial.accuracy < least_accuracy:
            steps[name] = []
        elif trial.cycles >= current.cycles:  # a longer step may yet pay
            del steps[name][0]
        else:
            harm = max(trial.changed - current.changed, 1)
            merits[name], fresh[name] = (current.cycles - trial.cycles) / harm, trial
    return {name: choice[name] for name in limits if name in choice}, current


def _steps_to(limit: Pruning) -> list[Pruning]:
    if isinstance(limit, Structured):
        return [limit]
    if isinstance(limit, Balanced):
        return [*(replace(limit, sparsity=s) for s in SPARSITIES if s < limit.sparsity), limit]
    return [*(each for each in SPARSITIES if each < limit), limit]
