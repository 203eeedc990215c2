"""Placing the filters of a chain from its weights alone, so that the result keeps its bits.

A layer's filters are the next one's k, and only integer sums may take that in any order.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dstc_model.config import Config
from dstc_model.schedule.strips import NOBODY, Strips
from dstc_model.tuning import place_filters
from dstc_model.workloads import Array, Conv, Indices


def placed(convs: Sequence[Conv], config: Config) -> tuple[list[Conv], list[Indices | None]]:
    """The layers that are to run, and the placement that each still needs."""
    layers, placements = list(convs), []
    for number in range(len(layers) - 1):
        conv, reader = layers[number : number + 2]
        floating, ungrouped = config.dtype.floating, conv.groups == 1
        placements.append(_within_strips(conv.w, config) if floating and ungrouped else None)
        free = not floating and ungrouped and reader.groups == 1
        if free and (slots := place_filters(conv.w, config)) is not None:
            layers[number : number + 2] = _renumbered(conv, reader, slots)
    last = layers[-1]
    return layers, [*placements, place_filters(last.w, config) if last.groups == 1 else None]


def _within_strips(w: Array, config: Config) -> Indices | None:
    """Such a placement can be undone as each tile is stored."""
    strips = Strips(len(w), config.tile)
    in_order = strips.fibres(np.arange(strips.count))
    filters = in_order.copy()
    for strip, own in enumerate(in_order):
        if (slots := place_filters(w[own[own != NOBODY]], config)) is not None:
            (slots,) = Strips(config.tile, config.tile, slots).fibres(np.arange(1))
            filters[strip] = np.where(slots == NOBODY, NOBODY, own[slots])
    return None if np.array_equal(filters, in_order) else filters.ravel()


def _renumbered(conv: Conv, reader: Conv, slots: Indices) -> tuple[Conv, Conv]:
    """With the channels between them in this order."""
    bias = None if conv.bias is None else _in_slots(conv.bias, slots, axis=0)
    conv = replace(conv, w=_in_slots(conv.w, slots, axis=0), bias=bias)
    between = np.broadcast_to(reader.x.dtype.type(0), conv.output_shape)
    return conv, replace(reader, x=between, w=_in_slots(reader.w, slots, axis=1))


def _in_slots(values: Array, slots: Indices, axis: int) -> Array:
    """An empty slot gets zeros."""
    taken = values.take(slots, axis)
    taken.swapaxes(0, axis)[slots == NOBODY] = 0
    return taken
