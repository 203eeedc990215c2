"""How large each channel of a graph in real numbers gets, and how large it must get to matter."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from dstc_model.graph.operations import Activation, Convolution, Graph, Operation, Term, outputs_of
from dstc_model.workloads import Array

DRAWS = 16
TAIL = 4
"""How much larger than the largest of so few draws a whole map's values are taken to get."""


class Range(NamedTuple):
    """For each channel, its least and greatest finite value before any activation, or else 0."""

    low: Array
    high: Array
    finite: bool = True
    """Whether all values were."""

    @classmethod
    def of(cls, operation: Operation, sums: Array) -> Self:
        values = np.clip(sums, *operation.bounds)
        finite = np.isfinite(values)
        low, high = (f(values, (0, 2, 3), where=finite, initial=0) for f in (np.min, np.max))
        return cls(low.astype(np.float64), high.astype(np.float64), bool(finite.all()))

    def joined(self, other: Self) -> Self:
        """Over the samples of both."""
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return self._replace(low=low, high=high, finite=self.finite and other.finite)

    @property
    def peak(self) -> Array:
        return np.asarray(np.maximum(-self.low, self.high))


class Magnitudes(NamedTuple):
    """Of each channel of an operation. A size is infinite if nothing reads the channel."""

    peak: Array
    """Of its results."""
    size: Array
    """The peak, or if that is more, the least result that is some reader's largest product."""
    sums_size: Array
    """Its largest product, its bias or its size. An error far below this does no harm."""
    telling: Array
    """The least result that, by the largest weights on its way, could be as large as an output.

    It is far below the peak where a clip, a ReLU or a stride hides the large values.
    """


def estimated(graph: Graph) -> list[Range]:
    """From a few random pixels, which pass through the weights as if all were independent."""
    random, ranges = np.random.default_rng(0), []
    results: list[Array] = []
    for operation in graph:
        shape, sources = (operation.shape[1], DRAWS), [results[s] for s in operation.sources]
        if isinstance(operation, Convolution):
            sums = np.zeros(shape) + bias_of(operation)[:, None]
            for term, x in zip(operation.terms, sources, strict=True):
                w = term.w.reshape(term.groups, len(term.w) // term.groups, -1)
                taps = x[_channels(term)][
                    :, random.integers(DRAWS, size=(term.w[0, 0].size, DRAWS))
                ]
                sums[term.filters] += (w @ taps.reshape(term.groups, -1, DRAWS)).reshape(-1, DRAWS)
        elif sources:
            sums = sources[0]
        elif operation.step:
            sums = random.uniform(*operation.bounds, shape)
        else:
            sums = random.normal(size=shape)
        ranges.append(Range.of(operation, TAIL * sums[None, :, :, None])._replace(finite=True))
        results.append(activated(operation.activation, np.clip(sums, *operation.bounds)))
    return ranges


def magnitudes(graph: Graph, ranges: Sequence[Range]) -> list[Magnitudes]:
    """A channel that is quiet on the samples gets its size from the channels beside it."""
    peaks = [
        finite_magnitudes(activated(operation.activation, np.linspace(low, high))).max(axis=0)
        for operation, (low, high, _) in zip(graph, ranges, strict=True)
    ]
    outputs, found = outputs_of(graph), []
    floors = [np.full(len(each), 0 if n in outputs else np.inf) for n, each in enumerate(peaks)]
    telling = [np.full(len(each), np.inf) for each in peaks]
    for number in outputs:
        telling[number][:] = peaks[number].max() or np.inf
    for number, operation in reversed(list(enumerate(graph))):
        size = np.maximum(peaks[number], floors[number])
        sums_size = ranges[number].peak if operation.activation else size
        if isinstance(operation, Convolution):
            sums_size = np.maximum(sums_size, finite_magnitudes(bias_of(operation)))
            terms = [*zip(operation.terms, operation.sources, strict=True)]
            for term, source in terms:
                largest = (tap_peaks(term) * by_filter(term, peaks[source])).max(axis=1)
                sums_size[term.filters] = np.maximum(sums_size[term.filters], largest)
            for term, source in terms:
                _lower(floors[source], term, sums_size)
                _lower(telling[source], term, telling[number])
        else:
            for source in operation.sources:
                floors[source] = np.minimum(floors[source], sums_size)
                telling[source] = np.minimum(telling[source], telling[number])
        found.append(Magnitudes(peaks[number], size, sums_size, telling[number]))
    return found[::-1]


def _lower(least: Array, term: Term, sizes: Array) -> None:
    """For each channel that the term reads, to what gives some filter a product of its size."""
    w, own = tap_peaks(term), least[_channels(term)]
    needed = np.where(w > 0, sizes[term.filters, None] / w, np.inf)
    np.minimum(own, needed.reshape(term.groups, -1, w.shape[1]).min(axis=1).ravel(), out=own)


def activated(activation: Activation | None, values: Array) -> Array:
    if activation is None:
        return values
    return np.asarray(np.clip(activation.function(values), *activation.bounds))


def bias_of(operation: Convolution) -> Array:
    return np.zeros(operation.shape[1]) if operation.bias is None else operation.bias


def finite_magnitudes(values: Array) -> Array:
    return np.where(np.isfinite(values), np.abs(values), 0)


def tap_peaks(term: Term) -> Array:
    """For each filter and each channel that it reads, the largest weight."""
    return np.asarray(finite_magnitudes(term.w).max(axis=(2, 3)))


def by_filter(term: Term, numbers: Array) -> Array:
    """From a number for each channel of the source, a row for each filter of those it reads."""
    groups = numbers[_channels(term)].reshape(term.groups, -1)
    return np.repeat(groups, len(term.w) // term.groups, axis=0)


def _channels(term: Term) -> slice:
    return slice(term.first_channel, term.first_channel + term.groups * term.w.shape[1])
