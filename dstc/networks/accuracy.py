"""A network on a data set: every sample by the bit-exact reference, and a few on the back end."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any, Protocol

import numpy as np

from dstc.files.output import StrPath
from dstc.files.samples import writing_rows
from dstc.frontends.models import baselines
from dstc.frontends.onnx.graph import OnnxGraph, Values
from dstc_model.errors import VerificationError
from dstc_model.workloads import Array

from .result import NetworkRun, SampleFigures
from .samples import Samples
from .watch import RangeWatch, Suffered, is_moved


class Evaluator(Protocol):
    """A model on one design, by the reference. Each method gives the outputs of each feed."""

    def evaluate(self, samples: Sequence[Values], watch: RangeWatch) -> list[Values]: ...

    def unrounded(self, samples: Sequence[Values], suffered: Suffered) -> list[Values]: ...


def run_samples(
    model: Evaluator,
    simulate: Callable[[Values], NetworkRun],
    samples: Samples,
    original: OnnxGraph | None,
    simulated: int,
    output: StrPath | None,
    progress: bool,
) -> NetworkRun:
    """The run of the slowest simulated feed, with the figures of all. `output` gets every row."""
    chosen, runs = spread(samples, simulated), list[NetworkRun]()
    answers, original_answers, out_of_range, number = list[Array](), list[Array](), 0, 0
    with nullcontext() if output is None else writing_rows(output, samples.count) as write:
        for feeds in samples.stretches("the reference", progress):
            wanted = [each.outputs for each in baselines(original, feeds)] if original else []
            outputs, harmed = _evaluated(model, samples, feeds, wanted)
            for feed, made, is_harmed in zip(feeds, outputs, harmed, strict=True):
                if number in chosen:
                    runs.append(_checked(simulate(feed), made, number * samples.batch))
                if write:
                    write(samples.rows(made)[: samples.size_of(number)])
                out_of_range += is_harmed * samples.size_of(number)
                number += 1
            if samples.labels is not None:
                answers.append(np.ravel([*map(samples.answers, outputs)]))
                original_answers.append(np.ravel([*map(samples.answers, wanted)]))
    slowest = max(runs, key=lambda run: run.cycles)
    mean, labelled = fmean(run.cycles for run in runs), samples.labels is not None
    count = sum(map(samples.size_of, chosen))
    notes = [f"the cycles are those of a batch of {samples.batch} samples"] * (samples.batch > 1)
    if out_of_range:
        notes.append(
            f"{out_of_range:,} of {samples.count:,} samples leave a type's range so far that an "
            "output moves by over 5%; calibrate on more --samples, or use --dtype bf16"
        )
    return replace(
        slowest,
        notes=(*slowest.notes, *notes),
        samples=SampleFigures(samples.count, out_of_range, count, mean, slowest.cycles),
        accuracy=samples.accuracy(answers) if labelled else None,
        baseline_accuracy=samples.accuracy(original_answers) if labelled and original else None,
    )


def spread(samples: Samples, count: int) -> list[int]:
    """The feeds that hold about `count` samples, evenly spaced, as a data set may be sorted."""
    feeds = min(samples.feeds, -(-count // samples.batch))
    return [n * samples.feeds // feeds for n in range(feeds)]


def unrounded_alone(model: Evaluator, inputs: Values, suffered: Suffered) -> Values:
    return model.unrounded([inputs], suffered)[0]


def _evaluated(
    model: Evaluator, samples: Samples, feeds: list[Values], wanted: list[Values]
) -> tuple[list[Values], list[bool]]:
    """Each feed's outputs, and whether a run of its own would be refused for their range."""
    outputs, harmed = list[Values](), [False] * len(feeds)
    for stack in samples.in_stacks(range(len(feeds))):
        outputs += model.evaluate([feeds[n] for n in stack], watch := RangeWatch())
        doubts = [
            n for n in stack if watch.found and (not wanted or is_moved(outputs[n], wanted[n]))
        ]
        for n in _suspects(model, {n: (feeds[n], outputs[n]) for n in doubts}, watch):
            model.evaluate([feeds[n]], alone := RangeWatch())
            harmed[n] = bool(alone.harm(outputs[n], partial(unrounded_alone, model, feeds[n])))
    return outputs, harmed


def _suspects(
    model: Evaluator, doubts: dict[int, tuple[Values, Values]], watch: RangeWatch
) -> list[int]:
    """The feeds whose outputs might be spoilt by the range errors of their stack."""

    def unrounded(numbers: list[int], suffered: Suffered) -> dict[int, Values]:
        made = model.unrounded([doubts[n][0] for n in numbers], suffered) if numbers else []
        return dict(zip(numbers, made, strict=True))

    free = unrounded(list(doubts), ())
    moved = [n for n in doubts if is_moved(doubts[n][1], free[n])]
    if not all(breach.gradual for _, breach in watch.found):
        return moved
    return [n for n, made in unrounded(moved, watch.found).items() if is_moved(made, free[n])]


def _checked(run: NetworkRun, outputs: Values, sample: int) -> NetworkRun:
    if not all(_same(run.outputs[name], made) for name, made in outputs.items()):
        raise VerificationError(
            f"{run.name}: sample {sample:,} gives other outputs alone on the {run.backend} backend "
            "than among others in the reference; does the model draw random numbers?"
        )
    return run


def _same(one: Any, other: Any) -> bool:
    """Only arrays of numbers are compared."""
    if not (isinstance(one, np.ndarray) and np.can_cast(one.dtype, np.float64)):
        return True
    return np.array_equal(one.astype(np.float64), other.astype(np.float64), equal_nan=True)
