"""What a front end gives: a graph for each part of a model, and the nodes left to the host."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.graph.operations import Graph, Input
from dstc_model.graph.views import Coding
from dstc_model.workloads import Array

FARTHEST = 1 << 30
"""An integer input saturates here, far beyond its bounds."""


@dataclass(frozen=True)
class HostNode:
    """A node that the host computed. It adds nothing to the cycles."""

    name: str
    operator: str
    reason: str | None
    """Why a node that multiplies matrices was not on the core; None for any other node."""
    macs: int | None = 0
    """Its multiply-adds, zeros included; None if they could not be counted."""


class Tensor(NamedTuple):
    """A tensor of the model that the host gives to an operation, or takes from one."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    coding: Coding | None
    operation: int
    axes: tuple[int, ...] = (0, 1, 2, 3)
    """The operation's axes in the order in which the tensor has them. NHWC is (0, 2, 3, 1)."""

    @property
    def size(self) -> int:
        return prod(self.shape)


class ModelPart(NamedTuple):
    """What runs on the accelerator with no host between."""

    graph: Graph
    inputs: list[Tensor]
    outputs: list[Tensor]

    @np.errstate(all="ignore")
    def scaled_inputs(self, values: Mapping[str, Array]) -> dict[int, Array]:
        """From the model's tensors by name, each `Input` in units of its scale, not rounded.

        A tensor may be a stack of samples, whose images then follow each other.
        """
        inputs = {}
        for name, _, _, coding, number, axes in self.inputs:
            operation, real = self.graph[number], values[name].astype(np.float32)
            if coding:
                real = (real - coding.zero) * np.float32(coding.scale)
            real = real.reshape(-1, *np.take(operation.shape, axes))
            real = real.transpose(0, *1 + np.argsort(axes)).reshape(-1, *operation.shape[1:])
            if isinstance(operation, Input) and operation.line is not None:
                gain, offset = operation.line.astype(np.float32)[:, :, None, None]
                real = real * gain + offset
            inputs[number] = real / np.float32(operation.scale)
        return inputs

    def input_sums(self, values: Mapping[str, Array], dtype: DType) -> dict[int, Array]:
        """From the model's tensors by name, the sums of each `Input`."""
        inputs = self.scaled_inputs(values)
        for number, scaled in () if dtype.floating else inputs.items():
            whole = np.rint(np.clip(np.nan_to_num(scaled), -FARTHEST, FARTHEST))
            inputs[number] = whole.astype(dtype.sum) + self.graph[number].zero
        return inputs

    @np.errstate(all="ignore")
    def output_values(self, sums: Mapping[int, Array]) -> dict[str, Array]:
        """From the sums of each output, the model's tensors by name."""
        values = {}
        for name, shape, dtype, coding, number, axes in self.outputs:
            operation = self.graph[number]
            real = (sums[number] - operation.zero).astype(np.float32) * np.float32(operation.scale)
            if coding:
                real = np.rint(real / np.float32(coding.scale)) + coding.zero
            values[name] = np.asarray(real.transpose(axes).reshape(shape), dtype)
        return values
