"""Single layers and chains of them, as small graphs whose inputs the compiler knows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import cast

import numpy as np

from dstc_model.config import Config
from dstc_model.errors import InputError
from dstc_model.graph.operations import (
    Constant,
    Convolution,
    Geometry,
    MatMul,
    Operation,
    Pair,
    Scaling,
    Shape,
    Term,
)
from dstc_model.graph.views import as_map
from dstc_model.schedule.plan import Plan
from dstc_model.schedule.strips import NOBODY
from dstc_model.tuning.filters import place_filters
from dstc_model.workloads import Array, Conv, Gemm, Indices, Matrix, Workload

from .linking import Job, compile_graph

MAX_SHIFT = 31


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


def compile_workload(workload: Workload, plan: Plan) -> Job:
    work, flat = plan.on_hardware(workload)
    if flat.turns is not None:
        raise InputError("the accelerator takes k upwards only; use a schedule that does")
    graph: list[Operation]
    if isinstance(work, Gemm):
        graph = [_constant(each) for each in (work.a, work.b, work.c) if each is not None]
        graph.append(MatMul(shape=as_map(work.output_shape), sources=tuple(range(len(graph)))))
    else:
        graph = [_constant(work.x), _convolution(work, source=0)]
    return Job(compile_graph(graph, plan.config, plan=flat), restored=plan.restored)


def compile_chain(
    x: Array, layers: Sequence[Layer], config: Config, *, tune_weights: bool = False
) -> Job:
    """One program in which each layer reads the slabs that the one before it stored.

    With `tune_weights`, filters are placed so as to even out the lanes' loads. The bits stay.
    """
    _check_chain(x, layers, config)
    layers, channels = _placed(layers, config) if tune_weights else (layers, slice(None))
    graph: list[Operation] = [_constant(x)]
    for number, layer in enumerate(layers, 1):
        conv = layer.on(np.broadcast_to(0, graph[-1].shape))
        shifted = not config.dtype.floating and number < len(layers)
        graph.append(_convolution(conv, number - 1, layer.relu, layer.shift * shifted))
    program = compile_graph(graph, config, tuned=tune_weights and config.dtype.floating)
    return Job(program, restored=lambda output: np.asarray(output)[:, channels])


def _placed(given: Sequence[Layer], config: Config) -> tuple[list[Layer], Indices | slice]:
    """Move filters among strips where no bit changes. Also return where the output's went.

    A layer's filters are the next one's k, whose order matters to floats and to groups.
    """
    layers = list(given)
    for number, layer in enumerate(given):
        readers = given[number + 1 : number + 2]
        pinned = any(config.dtype.floating or each.groups > 1 for each in readers)
        if pinned or layer.groups > 1 or (slots := place_filters(layers[number].w, config)) is None:
            continue
        bias = None if layer.bias is None else _in_slots(layer.bias, slots, axis=0)
        layers[number] = replace(layer, w=_in_slots(layers[number].w, slots, axis=0), bias=bias)
        if not readers:
            return layers, np.argsort(slots)[-len(layer.w) :]
        layers[number + 1] = replace(readers[0], w=_in_slots(readers[0].w, slots, axis=1))
    return layers, slice(None)


def _in_slots(values: Array, slots: Indices, axis: int) -> Array:
    """An empty slot gets zeros."""
    taken = values.take(slots, axis)
    taken.swapaxes(0, axis)[slots == NOBODY] = 0
    return taken


def _constant(values: Matrix) -> Constant:
    return Constant(shape=as_map(values.shape), values=values)


def _convolution(conv: Conv, source: int, relu: bool = False, shift: int = 0) -> Convolution:
    filters = len(conv.w)
    return Convolution(
        shape=cast(Shape, conv.output_shape),
        sources=(source,),
        terms=(Term(conv.w, Geometry.of(conv), conv.groups),),
        bias=conv.bias,
        bounds=(0 if relu else -inf, inf),
        scaling=Scaling(np.ones(filters, int), np.full(filters, shift)) if shift else None,
    )


def _check_chain(x: Array, layers: Sequence[Layer], config: Config) -> None:
    if not layers:
        raise InputError("the chain has no layers; give one or more")
    dtype = config.dtype
    for number, layer in enumerate(layers, 1):
        given = x.dtype, layer.w.dtype, dtype.sum if layer.bias is None else layer.bias.dtype
        if given != (*dtype.sides, dtype.sum):
            raise InputError(
                f"layer {number} does not have the hardware's types; give the input as "
                f"{dtype.operand}, weights as {dtype.weight} and a bias as {dtype.sum}"
            )
        if not 0 <= layer.shift <= MAX_SHIFT:
            raise InputError(f"layer {number} has shift {layer.shift}; give 0 to {MAX_SHIFT}")
