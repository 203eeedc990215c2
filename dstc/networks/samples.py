"""A data set as a model's inputs. A *feed* is the inputs of one run, with one batch of samples."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from dstc.files.inputs import is_path
from dstc.files.reading import naming
from dstc.files.samples import SampleArray, read_class_labels
from dstc.frontends.onnx.graph import OnnxGraph, Values
from dstc.frontends.onnx.inputs import bind
from dstc.running.progress import progress_bar
from dstc_model.errors import InputError
from dstc_model.workloads import Array, dimensions

STACK_VALUES, MAX_STACK = 1 << 16, 64
"""The reference takes feeds in stacks, each of at most so many input values and feeds."""
STACKS_AT_ONCE = 16
"""So many are read together, and share one start of the model's own interpreter."""
NO_ANSWER = -1


class Samples:
    """`given` has an array or a path for each input. Feeds get the shapes of `like`, if any."""

    def __init__(
        self, graph: OnnxGraph, given: Any, labels: Any = None, like: Values | None = None
    ) -> None:
        self._graph, self._arrays = graph, _by_input(graph, given)
        names = ", ".join(each.name for each in self._arrays.values())
        self.count, *others = {len(each) for each in self._arrays.values()}
        if others:
            raise InputError(f"{names}: differ in their first axis; give each as many samples")
        self._shapes, batches = {}, set()
        for name, array in self._arrays.items():
            self._shapes[name], batch = _feed_shape(graph, name, array, like and like[name].shape)
            batches.add(batch)
        self.batch, *others = batches
        if others:
            raise InputError(f"{graph.path}: its inputs have batches of several sizes; use --input")
        self.feeds = -(-self.count // self.batch)
        self._stack = min(MAX_STACK, -(-STACK_VALUES // sum(map(prod, self._shapes.values()))))
        self._names, self._labels_name = names, labels if is_path(labels) else "labels"
        self.labels = None if labels is None else read_class_labels(labels, self.count)

    def feed(self, number: int) -> Values:
        return self._read(number, number + 1)[0]

    def size_of(self, feed: int) -> int:
        """Its samples, without the copies that fill up the last batch."""
        return min(self.batch, self.count - feed * self.batch)

    def stretches(self, title: str, progress: bool) -> Iterator[list[Values]]:
        """All feeds, as many at a time as are read together."""
        step = self._stack * STACKS_AT_ONCE
        with progress_bar(title, self.count, progress, "samples") as bar:
            for start in range(0, self.feeds, step):
                yield self._read(start, min(start + step, self.feeds))
                bar.update(min(step * self.batch, self.count - start * self.batch))

    def stacks(self, title: str, progress: bool) -> Iterator[Sequence[Values]]:
        for feeds in self.stretches(title, progress):
            yield from self.in_stacks(feeds)

    def in_stacks(self, feeds: Sequence[Any]) -> list[Sequence[Any]]:
        return [feeds[start : start + self._stack] for start in range(0, len(feeds), self._stack)]

    def rows(self, outputs: Values) -> Array:
        """A feed's first output, with a row for each sample."""
        first = outputs[name := self._graph.outputs[0]]
        if isinstance(first, np.ndarray) and np.can_cast(first.dtype, np.float64):
            if first.shape[:1] == (self.batch,):
                return first
            if self.batch == 1:
                return first[None]
        raise InputError(
            f"{self._graph.path}: its first output, {name!r}, has no row of numbers for each "
            "sample; leave out --labels and -o"
        )

    def answers(self, outputs: Values) -> Array:
        """For each sample of a feed, its top class. An output of one whole number is the class."""
        assert self.labels is not None
        rows = self.rows(outputs)
        scores, classes = rows.reshape(self.batch, -1), rows[0].size
        if classes == 1 and rows.dtype.kind in "biu":
            return scores[:, 0].astype(int)
        if classes < 2 or classes not in rows.shape[1:]:
            raise InputError(
                f"{self._graph.path}: its first output is {dimensions(rows.shape)}, and no row of "
                "scores for each sample; leave out --labels"
            )
        if self._last_class >= classes:
            raise InputError(
                f"{self._labels_name}: holds class {self._last_class:,}, and the model scores "
                f"{classes:,} classes; number them from 0"
            )
        return np.where((scores != scores).any(axis=1), NO_ANSWER, scores.argmax(axis=1))

    def accuracy(self, answers: Sequence[Array]) -> float:
        """From the answers of every feed."""
        return np.count_nonzero(np.concatenate(answers)[: self.count] == self.labels) / self.count

    @cached_property
    def _last_class(self) -> int:
        return 0 if self.labels is None else int(self.labels.max())

    def _read(self, start: int, stop: int) -> list[Values]:
        feeds, places = {}, np.arange((stop - start) * self.batch)
        for name, array in self._arrays.items():
            rows = array.rows(start * self.batch, stop * self.batch).take(places, 0, mode="clip")
            feeds[name] = rows.reshape(-1, *self._shapes[name])
        with naming(self._names):
            return [
                bind(self._graph, {name: x[n, ...] for name, x in feeds.items()})
                for n in range(stop - start)
            ]


def _by_input(graph: OnnxGraph, given: Any) -> dict[str, SampleArray]:
    if not isinstance(given, Mapping):
        listed = isinstance(given, list | tuple) and all(
            is_path(each) or hasattr(each, "shape") for each in given
        )
        files = given if listed else [given]
        given = (
            dict(zip(graph.inputs, files, strict=True)) if len(files) == len(graph.inputs) else {}
        )
    if not given or given.keys() != graph.inputs.keys():
        raise InputError(
            f"{graph.path}: has the input(s) {', '.join(graph.inputs) or 'none'}; "
            "give all the samples of each in one array, with --samples FILE or --samples NAME=FILE"
        )
    return {name: SampleArray(given[name], "samples") for name in graph.inputs}


def _feed_shape(
    graph: OnnxGraph, name: str, array: SampleArray, like: Any
) -> tuple[tuple[int, ...], int]:
    """An input's shape in a feed, and the feed's samples. A sample may have the batch's axis."""
    declared, sample = graph.inputs[name].tensor_type, array.shape[1:]
    sides = like or [side.dim_value for side in declared.shape.dim]
    if not (like or declared.HasField("shape")):
        return (1, *sample), 1
    batch = max([1, *sides[:1]])
    for shape, samples in ((batch, *sample), batch), (sample, 1):
        if len(shape) == len(sides) and all(map(_fits, sides, shape)):
            return shape, samples
    wanted = "x".join(["N", *(str(side) if side > 0 else "?" for side in sides[1:])])
    raise InputError(
        f"{array.name}: is {dimensions(array.shape)}, which input {name!r} does not take; "
        f"give N samples as {wanted}"
    )


def _fits(side: int, size: int) -> bool:
    return side <= 0 or side == size
