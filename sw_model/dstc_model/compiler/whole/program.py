"""A network's memory: its inputs, the region that it writes, its weights, and its program."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from dstc_model.config import Config
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import INSTRUCTION_BYTES, LoadC
from dstc_model.isa.memory import padded
from dstc_model.isa.registers import Launch
from dstc_model.network import Network
from dstc_model.workloads import Array

from ..image import Image, check_size
from ..work import Fence
from .convolving import convolve
from .layouts import Buffer, Layout
from .passes import place_buffers, plan_passes
from .pooling import pool
from .tiles import Tiles


class Port(NamedTuple):
    """Where the host finds an input's sums, or an output's."""

    address: int
    layout: Layout


@dataclass(frozen=True, eq=False)
class Program:
    config: Config
    image: bytes
    """The weights and the instructions. They go just after the output region."""
    launch: Launch
    ports: dict[int, Port]
    """By the number of the operation."""

    @property
    def memory_bytes(self) -> int:
        return self.launch.output_end + len(self.image)

    def loaded(self, inputs: dict[int, Array]) -> Memory:
        """Its memory, ready to start."""
        memory = np.zeros(self.memory_bytes, np.uint8)
        memory[self.launch.output_end :] = np.frombuffer(self.image, np.uint8)
        for number, sums in inputs.items():
            address, layout = self.ports[number]
            memory[address:].view(self.config.dtype.sum)[layout.offsets()] = sums
        return memory

    def output(self, memory: Memory, number: int) -> Array:
        address, layout = self.ports[number]
        return memory[address:].view(self.config.dtype.sum)[layout.offsets()]


def compile_network(network: Network, config: Config, tuned: bool = False) -> Program:
    """`tuned` deals each tile's filters evenly over the lanes. No bit of the result changes."""
    plan = plan_passes(network, config)
    start, end = place_buffers(plan)
    check_size(end)
    tiles = Tiles(Image(config, origin=end))
    for number, own in enumerate(plan.passes):
        tiles.image.add(*[Fence()] * (number > 0))
        if own.operation.pooling:
            pool(tiles, own, own.operation.pooling)
        elif own.operation.terms:
            convolve(tiles, own, tuned and config.window is not None)
        else:
            layout = own.target.layout
            for strip, word in product(range(layout.strips), range(layout.words)):
                tiles.image.add(LoadC(own.sources[0].place(strip, word)))
                tiles.end(own, strip, word)
    weights, (code, _) = tiles.image.operands, tiles.image.code(output_start=0)
    check_size(end + len(weights) + len(code))
    launch = Launch(end + len(weights), len(code) // INSTRUCTION_BYTES, start, end)
    buffers: dict[int, Buffer] = plan.inputs | plan.outputs
    ports = {number: Port(each.address, each.layout) for number, each in buffers.items()}
    return Program(config, bytes(weights) + padded(code), launch, ports)
