"""What a compiled folder holds."""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from dstc.frontends.onnx.graph import Graph
from dstc.networks.result import HostNode
from dstc_model.compiler.whole import Program
from dstc_model.config import Config
from dstc_model.config.operand_types import DType
from dstc_model.network import Network
from dstc_model.workloads import Array

from .drafts import Coding, decoded

FARTHEST = 1 << 30
"""An integer input saturates here, far beyond its bounds."""


class Tensor(NamedTuple):
    """A value that the host gives or takes. A sum stands for `scale * (sum - zero)`."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    coding: Coding | None
    operation: int
    scale: float
    zero: int

    @property
    def size(self) -> int:
        return prod(self.shape)

    @np.errstate(all="ignore")
    def to_sums(self, values: Array, dtype: DType) -> Array:
        sums = decoded(values, self.coding) / np.float32(self.scale)
        if dtype.floating:
            return sums
        whole = np.rint(np.clip(np.nan_to_num(sums), -FARTHEST, FARTHEST))
        return np.asarray(whole.astype(dtype.sum) + self.zero)

    @np.errstate(all="ignore")
    def from_sums(self, sums: Array) -> Array:
        real = (sums.reshape(self.shape) - self.zero).astype(np.float32) * np.float32(self.scale)
        if self.coding:
            real = np.rint(real / np.float32(self.coding.scale)) + self.coding.zero
        return np.asarray(real, self.dtype)


class Part(NamedTuple):
    """What runs on the accelerator with no host between."""

    network: Network
    program: Program
    inputs: list[Tensor]
    outputs: list[Tensor]

    def summary(self) -> dict[str, Any]:
        launch = self.program.launch
        return {
            "inputs": [{"name": each.name, "shape": each.shape} for each in self.inputs],
            "outputs": [{"name": each.name, "shape": each.shape} for each in self.outputs],
            "operations": len(self.network),
            "instructions": launch.length,
            "memory": {
                "inputs": launch.output_start,
                "activations": launch.output_end - launch.output_start,
                "weights": launch.program - launch.output_end,
                "program": self.program.memory_bytes - launch.program,
            },
        }


@dataclass(frozen=True, eq=False)
class CompiledModel:
    name: str
    config: Config
    parts: list[Part]
    host: Graph
    """The model's inputs and outputs, and the nodes that the accelerator does not take."""
    stages: list[int]
    """For each of those nodes, how many parts run before it."""
    host_nodes: list[HostNode]
    notes: tuple[str, ...]

    @property
    def memory_bytes(self) -> int:
        return sum(part.program.memory_bytes for part in self.parts)

    @property
    def image(self) -> bytes:
        return b"".join(part.program.image for part in self.parts)
