"""The programs that price the accelerator's own logic, and the others on which that is checked."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from benchmarks import LAYERS
from dstc.files.layers import read_layer
from dstc_model.compiler import Job, Layer, compile_chain, compile_workload, folded_mapping
from dstc_model.config import Config
from dstc_model.config.operand_types import FP16
from dstc_model.schedule.plan import Plan
from dstc_model.timing.accelerator import estimate
from dstc_model.workloads import Array, Conv, Gemm, Matrix, Workload, to_dense
from dstc_synth.energy.events import TRAFFIC, accelerator_events, with_shares
from dstc_synth.energy.variety import variety

from .jobs import levels, operands

MOST_CYCLES = 2500
EVENTS = "cycle", "active", "step", "varied_a_value", "varied_b_value", "beat", *TRAFFIC
"""Those that the logic around the core can feel."""


class Program(NamedTuple):
    job: Job
    events: dict[str, int]


def fitted(config: Config) -> list[Program]:
    """Deep and shallow products, convolutions and chains of two, all with zeros at random."""
    random, tile, programs = np.random.default_rng(3), config.tile, []
    for densities in product((0.08, 0.3, 0.9), repeat=2):
        for mnk in (tile, tile, 2048), (2 * tile, 2 * tile, 256), (8 * tile, tile, 8):
            programs.append(_product(config, *operands(random, mnk, densities, relu=True)))
        programs.append(_convolution(config, _conv(random, 64, tile, 3, densities)))
        programs.append(_chain(config, random, densities, kernel=1))
    return programs


def held_out(config: Config) -> dict[str, Program]:
    """A corner of each example layer, and other kinds of work."""
    random, tile, programs = np.random.default_rng(4), config.tile, {}
    for path in LAYERS:
        layer = read_layer(path, FP16)
        if isinstance(layer, Conv):
            corner = replace(layer, x=layer.x[:, :, :8, :8], w=layer.w[:tile], bias=None)
            programs[path.stem] = _convolution(config, corner)
        else:
            a, b = map(to_dense, layer.operands)
            programs[path.stem] = _product(config, a[:tile], b[:, : 2 * tile])

    def made_up(mnk: tuple[int, ...], *densities: float, ones: bool = False) -> Program:
        sides = operands(random, mnk, densities, relu=False)
        return _product(config, *(1.0 * (each != 0) if ones else each for each in sides))

    strided = replace(_conv(random, 64, tile, 5, (0.5, 0.5)), stride=(2, 2))
    return programs | {
        "no zeros, signed": made_up((tile, tile, 512), 1, 1),
        "one row": made_up((1, 8 * tile, 512), 0.5, 0.5),
        "a graph: both of ones": made_up((2 * tile, 2 * tile, 1024), 0.1, 0.1, ones=True),
        "5x5, stride 2": _convolution(config, strided),
        "a chain of 3x3 layers": _chain(config, random, (0.5, 0.2), kernel=3),
    }


def _conv(
    random: Generator, channels: int, filters: int, kernel: int, densities: tuple[float, ...]
) -> Conv:
    x = operands(random, (channels, 1, 64), densities, relu=True)[0]
    w = operands(random, (1, filters, channels * kernel**2), densities, relu=False)[1]
    weights = w.T.reshape(filters, channels, kernel, kernel)
    return Layer(weights, padding=(kernel // 2,) * 4).on(x.reshape(1, channels, 8, 8))


def _typed(config: Config, *sides: Array) -> list[Array]:
    values = (each if config.dtype.floating else levels(each.astype(float), 126) for each in sides)
    kinds = config.dtype.sides
    return [
        (abs(each) if kind.kind == "u" else each).astype(kind)
        for each, kind in zip(values, kinds, strict=True)
    ]


def _product(config: Config, a: Array, b: Array) -> Program:
    a, b = _typed(config, a, b)
    return _cut_short(len(b), lambda k: _compiled(config, Gemm(a[:, :k], b[:k])))


def _convolution(config: Config, conv: Conv) -> Program:
    x, w = _typed(config, conv.x, conv.w)
    return _cut_short(
        x.shape[1], lambda c: _compiled(config, replace(conv, x=x[:, :c], w=w[:, :c]))
    )


def _chain(config: Config, random: Generator, densities: tuple[float, ...], kernel: int) -> Program:
    """The first layer's output is stored encoded."""
    conv = _conv(random, 32, 32, kernel, densities)
    x, w = _typed(config, conv.x, conv.w)

    def of_width(c: int) -> Program:
        layer = Layer(w[:c, :c], padding=conv.padding, relu=True, shift=7)
        return _program(compile_chain(x[:, :c], [layer, layer], config), (x, w))

    return _cut_short(32, of_width)


def _compiled(config: Config, workload: Workload) -> Program:
    plan = Plan(workload, config, folded_mapping(workload, config))
    return _program(compile_workload(workload, plan), workload.operands)


def _program(job: Job, sides: tuple[Matrix, Matrix]) -> Program:
    config = job.config
    counts = accelerator_events(config, estimate(config, job.image.copy(), job.launch).counters)
    return Program(job, with_shares(config, counts, variety(sides, config.dtype)))


def _cut_short(depth: int, program: Callable[[int], Program]) -> Program:
    """With as much of its depth as takes at most MOST_CYCLES."""
    while (cut := program(depth)).events["cycle"] > MOST_CYCLES and depth > 1:
        depth = max(depth * 3 // 4, 1)
    return cut
