"""Pooling as products in which k is a pixel: B picks, and weighs, the pixels of each output."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import TypeVar

import numpy as np

from dstc_model.compiler.buffers import PIXELS, Buffer, Form, OperandBuffer
from dstc_model.compiler.emitter import Emitter
from dstc_model.compiler.layout import OUTSIDE, Pixels
from dstc_model.graph.operations import AveragePool, MaxPool
from dstc_model.graph.rounding.integers import in_parts
from dstc_model.isa.instructions import PoolRows
from dstc_model.workloads import Array, Indices

from .base import Lowering

_Pool = TypeVar("_Pool", MaxPool, AveragePool)


class _PoolLowering(Lowering[_Pool]):
    """A tile is the largest of one or more *rounds*, each a weighted sum of pixels."""

    @abstractmethod
    def rounds(self, taps: Indices, outputs: Pixels) -> tuple[Indices, Array]:
        """The positions that are added up, by round, tap, word and output; and their weights."""

    def reads(self) -> dict[int, Form]:
        return {0: PIXELS}

    def emit(self, emitter: Emitter, buffers: Mapping[int, OperandBuffer], target: Buffer) -> None:
        source, zero, outputs = buffers[0], self.sources[0].zero, target.layout.pixels()
        taps = [each for _, each in source.layout.taps(self.operation.geometry, outputs)]
        rounds, weights = self.rounds(np.array(taps), outputs)
        for word in range(target.layout.words):
            squares = _selections(rounds[:, :, word], weights[word])
            if not (dtype := self.config.dtype).floating:
                squares = ((key, part) for key, w in squares for part in in_parts(w, dtype))
            placed = emitter.constants.weights(squares)
            turns = [list(each) for _, each in groupby(placed, lambda each: each[0][0])] or [[]]
            counts = (rounds[0, :, word] != OUTSIDE).sum(axis=0)
            offsets = (-zero * counts * weights[word]).astype(self.config.dtype.sum)
            for strip, run in enumerate(source.runs(range(target.layout.pitch))):
                start = target.in_use(offsets[None], strip, word)
                for number, turn in enumerate(turns):
                    emitter.add(*[PoolRows(len(start))] * (number > 0))
                    emitter.start_tile(start)
                    for (_, source_word), b in turn:
                        a, pad = source.slab(run, source_word), source.first_pad(run) + source_word
                        emitter.add(b.times(a, pad, target.by_pixel))
                emitter.end_tile(self.operation, target, strip, word)


class AveragePoolLowering(_PoolLowering[AveragePool]):
    def rounds(self, taps: Indices, outputs: Pixels) -> tuple[Indices, Array]:
        return taps[None], self.operation.weights[outputs.y, outputs.x]


class MaxPoolLowering(_PoolLowering[MaxPool]):
    def rounds(self, taps: Indices, outputs: Pixels) -> tuple[Indices, Array]:
        # Padding would count as zero, so a tap that is in it sees another tap's pixel again.
        rounds = np.where(taps == OUTSIDE, taps.max(axis=0), taps)[:, None]
        return rounds, np.ones(outputs.y.shape, self.config.dtype.weight)


def _selections(rounds: Indices, weights: Array) -> Iterator[tuple[tuple[int, int], Array]]:
    """A square for each round, and each word of the source that it reads."""
    tile = len(weights)
    for number, positions in enumerate(rounds):
        tap, output = np.nonzero(positions != OUTSIDE)
        word, step = np.divmod(positions[tap, output], tile)
        words, rank = np.unique(word, return_inverse=True)
        squares = np.zeros((len(words), tile, tile), weights.dtype)
        squares[rank, step, output] = weights[output]
        yield from zip(((number, each) for each in words.tolist()), squares, strict=True)
