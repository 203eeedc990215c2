"""Convolutions as SPCONVs, one for each tile, kernel tap and run of channels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding.pieces import MatrixOperand
from dstc_model.errors import InputError
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import block_steps, dense_size
from dstc_model.schedule.plan import Arrangement, Plan
from dstc_model.schedule.strips import NOBODY, Strips
from dstc_model.workloads import Array, Conv, Matrix

from .grid import Pair, PixelGrid, Tap
from .image import Image, Job
from .placing import placed
from .work import Fence, Product, Slab, slab_steps

MAX_SHIFT = 31

FeatureMap: TypeAlias = dict[range, dict[tuple[Pair, int], Slab]]
"""For each run of channels, the non-empty slab of each phase and word of positions."""


@dataclass(frozen=True, eq=False)
class Layer:
    """A `Conv` without its input, and what happens to its output.

    Every layer but a chain's last is rounded to the operand type, an integer after a right `shift`.
    """

    w: Array
    bias: Array | None = None
    stride: Pair = (1, 1)
    padding: tuple[int, int, int, int] = (0, 0, 0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1
    relu: bool = False
    shift: int = 0

    def on(self, x: Array) -> Conv:
        return Conv(x, self.w, self.bias, self.stride, self.padding, self.dilation, self.groups)


class _Tile(NamedTuple):
    """One whose products have been issued, and which awaits its STORE."""

    word: int
    filters: Array
    """The filter in each slot, or NOBODY."""


def compile_conv(conv: Conv, plan: Plan) -> Job:
    if plan.mapping.rows is not None:
        raise InputError(
            "the accelerator cannot reorder a convolution's pixels; use a schedule that keeps them"
        )
    layer = Layer(conv.w, conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups)
    return _compile([layer], [conv], [plan])


def compile_chain(
    x: Array, layers: Sequence[Layer], config: Config, *, tune_weights: bool = False
) -> Job:
    """One program in which each layer reads the slabs that the one before it stored.

    With `tune_weights`, filters are placed so as to even out the lanes' loads. The bits stay.
    """
    _check_chain(x, layers, config)
    convs = _convolutions(x, layers)
    convs, placements = placed(convs, config) if tune_weights else (convs, [None] * len(convs))
    convs = [_folded_in_place(conv, config) for conv in convs]
    # A stored slab has a piece for each row of the tile, so the rows must be the filters.
    plans = [
        Plan(conv, config, Arrangement(swap=True, columns=columns))
        for conv, columns in zip(convs, placements, strict=True)
    ]
    return _compile(layers, convs, plans)


def _check_chain(x: Array, layers: Sequence[Layer], config: Config) -> None:
    if not layers:
        raise InputError("the chain has no layers; give one or more")
    for number, layer in enumerate(layers, 1):
        given = (
            x.dtype,
            layer.w.dtype,
            config.dtype.sum if layer.bias is None else layer.bias.dtype,
        )
        if given != (*config.dtype.sides, config.dtype.sum):
            raise InputError(
                f"layer {number} does not have the hardware's types; give the input as "
                f"{config.dtype.operand}, weights as {config.dtype.weight} and a bias as "
                f"{config.dtype.sum}"
            )
        if not 0 <= layer.shift <= MAX_SHIFT:
            raise InputError(f"layer {number} has shift {layer.shift}; give 0 to {MAX_SHIFT}")


def _convolutions(x: Array, layers: Sequence[Layer]) -> list[Conv]:
    convs = []
    for layer in layers:
        convs.append(layer.on(x))
        x = np.broadcast_to(x.dtype.type(0), convs[-1].output_shape)  # only its shape is known
    return convs


def _folded_in_place(conv: Conv, config: Config) -> Conv:
    """No host stands between a chain's layers, so a fold may neither move channels nor add any."""
    if not conv.groups == len(conv.w) == conv.x.shape[1]:
        return conv
    parts = max(each for each in range(1, config.tile + 1) if conv.groups % each == 0)
    folded, _ = Plan(conv, config, Arrangement(fold="groups", parts=parts)).on_hardware(conv)
    return cast(Conv, folded)


def _compile(layers: Sequence[Layer], convs: Sequence[Conv], plans: Sequence[Plan]) -> Job:
    config, image = plans[0].config, Image(plans[0].config)
    grid = PixelGrid.of(convs, config.tile)
    # From the output backwards: the taps of each phase that something later reads.
    taps: list[dict[Pair, list[Tap]]] = []
    phases = [(0, 0)]
    for number, conv in reversed(list(enumerate(convs))):
        taps.insert(0, {phase: list(grid.taps(conv, number, phase)) for phase in phases})
        phases = sorted({tap.phase for each in taps[0].values() for tap in each})

    x = _input(image, grid, convs[0], phases)
    stored: list[tuple[int, _Tile]] = []
    for number, (layer, conv, plan) in enumerate(zip(layers, convs, plans, strict=True)):
        issue, y = _LayerIssuer(image, conv, plan, x), FeatureMap()
        for phase, own_taps in taps[number].items():
            for tile in issue.tiles(own_taps, grid.outputs(conv, number, phase)):
                if conv is convs[-1]:
                    stored.append((image.store(relu=layer.relu), tile))
                    continue
                if plan.mapping.columns is None:
                    place = image.store(relu=layer.relu, encode=True, shift=layer.shift)
                else:
                    sources = np.lexsort((tile.filters, tile.filters == NOBODY))
                    place = image.store_moved(sources, relu=layer.relu)
                channels = range(tile.filters[tile.filters != NOBODY].min(), tile.filters.max() + 1)
                size = dense_size(config, len(channels))
                slab = Slab(place, (1 << size.rows) - 1, size, stored=True)
                y.setdefault(channels, {})[phase, tile.word] = slab
        if conv is not convs[-1]:
            image.add(Fence())
        x = y

    def unpack(region: Memory) -> Matrix:
        side, shape = config.tile, convs[-1].output_shape
        plane = np.zeros((-(-grid.positions // side), side, shape[1]), np.uint32)
        for place, (word, filters) in stored:
            sums = region[place:].view(np.uint32)[: side * side].reshape(side, side)
            by_pixel, used = sums.T if plans[-1].mapping.swap else sums, filters != NOBODY
            plane[word][:, filters[used]] = by_pixel[:, used]
        return grid.gather(plane.reshape(-1, shape[1]).view(config.dtype.sum), shape)

    return image.link(unpack)


def _input(image: Image, grid: PixelGrid, conv: Conv, phases: list[Pair]) -> FeatureMap:
    config, per_group = image.config, conv.w.shape[1]
    depth, words = slab_steps(config, Pad.A0), Strips(grid.positions, config.tile)
    x: FeatureMap = defaultdict(dict)
    for phase in phases:
        plane = grid.lay_out(conv.x, phase)
        for first in range(0, conv.x.shape[1], per_group):
            channels = range(first, first + per_group)
            group = MatrixOperand(plane[:, first : channels.stop], words, config.dtype)
            for word, slabs in enumerate(image.slabs(group, depth)):
                for number, slab in slabs.items():
                    x[channels[number * depth :][:depth]][phase, word] = slab
    return x


class _Weights(NamedTuple):
    """One group's filters, laid out along k to match the runs in which its channels come."""

    runs: list[range]
    places: dict[tuple[int, range], Pair]
    """For each tap and run, the number of its slab and of its first block there."""
    slabs: list[dict[int, Slab]]


class _LayerIssuer:
    def __init__(self, image: Image, conv: Conv, plan: Plan, x: FeatureMap) -> None:
        self._image, self._conv, self._plan, self._x = image, conv, plan, x
        runs: list[list[range]] = [[] for _ in range(conv.groups)]
        for run in sorted(x, key=min):
            for group in range(run[0] // conv.w.shape[1], run[-1] // conv.w.shape[1] + 1):
                runs[group].append(run)
        self._weights = [self._place_weights(group, own) for group, own in enumerate(runs)]

    def tiles(self, taps: list[Tap], outputs: list[int]) -> Iterator[_Tile]:
        """Issue the work of one phase of the output, pausing at the end of each tile."""
        plan, bias = self._plan, self._conv.bias
        words, strips = np.meshgrid(np.flatnonzero(outputs), np.arange(plan.columns.count))
        order = plan.tile_order(words.ravel(), strips.ravel())
        fibres = plan.columns.fibres(np.arange(plan.columns.count))
        for group in plan.group_order():
            weights = self._weights[group]
            filters = np.where(fibres == NOBODY, NOBODY, fibres + group * plan.mnk[1])
            for word, strip in zip(words.flat[order].tolist(), strips.flat[order], strict=True):
                if bias is not None:
                    row = np.where(
                        filters[strip] == NOBODY, 0, bias.view(np.uint32)[filters[strip]]
                    )
                    c = np.tile(row, (len(row), 1))
                    self._image.load_c(c.T if plan.mapping.swap else c)
                for tap in taps:
                    self._image.add(*self._products(weights, tap, word, strip))
                yield _Tile(word, filters[strip])

    def _products(self, weights: _Weights, tap: Tap, word: int, strip: int) -> Iterator[Product]:
        """The window starts in one word of the input and ends in the next. Even words go to A0."""
        tile = self._plan.config.tile
        first, shift = divmod(word * tile + tap.offset, tile)
        from_first = (1 << tile - shift) - 1
        for run in weights.runs:
            number, skip = weights.places[tap.number, run]
            if not (b := weights.slabs[strip].get(number)):
                continue
            a: list[Slab | None] = [None, None]
            mask = 0
            for source, rows in (first, from_first), (first + 1, ~from_first):
                slab = self._x[run].get((tap.phase, source))
                if slab and tap.masks[word] & rows and slab.blocks & b.blocks >> skip:
                    a[source % 2], mask = slab, mask | tap.masks[word] & rows
            if mask:
                window = first % 2 * tile + shift, mask
                yield Product((a[0], a[1], b), skip, self._plan.mapping.swap, window)

    def _place_weights(self, group: int, runs: list[range]) -> _Weights:
        """Each run starts on a block, and lies within one slab. The gaps are zeros."""
        config, filters, per_group = self._plan.config, self._plan.mnk[1], self._conv.w.shape[1]
        depth, block = slab_steps(config, Pad.B), block_steps(config)
        w = self._conv.w[group * filters :][:filters].reshape(filters, per_group, -1)
        starts, end = {}, 0
        for tap in range(w.shape[2]):
            for run in runs:
                next_block, next_slab = end + -end % block, end + -end % depth
                start = next_block if next_block + len(run) <= next_slab else next_slab
                starts[tap, run], end = start, start + len(run)
        by_k = np.zeros((filters, max(end, 1)), w.dtype)  # a group of zeros has no run
        for (tap, run), start in starts.items():
            channels = np.array(run) - group * per_group
            own = np.flatnonzero((channels >= 0) & (channels < per_group))
            by_k[:, start + own] = w[:, channels[own], tap]
        slabs = self._image.slabs(MatrixOperand(by_k, self._plan.columns, config.dtype), depth)
        places = {key: (start // depth, start % depth // block) for key, start in starts.items()}
        return _Weights(runs, places, slabs)
