"""Whether a strided convolution gathers its pixels in place, or reads a copy sorted into phases.

Gathering takes several windows for each word. On narrow maps they leave some lanes idle, which for
a layer of many weights costs more than the copy.
"""

from math import prod

import numpy as np

from dstc_model.compiler.layout import Layout
from dstc_model.config import Config
from dstc_model.graph.operations import Pair, Shape, Term

from .windows import windows

DENSITY = 0.5
"""Of activations, which are not known yet."""


def period_to_read(config: Config, term: Term, source: Shape, output: Shape) -> Pair:
    stride, outputs = term.geometry.stride, Layout.of(output, config.tile).pixels()
    if stride == (1, 1) or term.geometry.spacing != (1, 1):
        return 1, 1
    filters, channels, *kernel = term.w.shape
    steps = term.groups * channels * -(-filters // term.groups // config.tile)
    each_turn = DENSITY * np.count_nonzero(term.w) / prod(kernel) / config.rows

    def cycles(layout: Layout) -> float:
        taps = layout.taps(term.geometry, outputs)
        rows = (each.rows for _, seen in taps for word in windows(seen) for each in word)
        return sum(max(steps, -(-each.bit_count() // config.cols) * each_turn) for each in rows)

    phases = Layout.of(source, config.tile, stride)
    copying = phases.rows * phases.words * (config.tile // config.cols + prod(stride))
    in_place = cycles(Layout.of(source, config.tile))
    return stride if cycles(phases) + copying < in_place else (1, 1)
