"""A program's memory: its inputs, the region that it writes, its constants and its code."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain
from typing import cast

import numpy as np

from dstc_model.config import Config
from dstc_model.graph.operations import Graph, Input, outputs_of
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import (
    INSTRUCTION_BYTES,
    VERSIONS,
    Target,
    decode,
    encode,
    version_of,
)
from dstc_model.isa.memory import padded
from dstc_model.isa.registers import Launch
from dstc_model.schedule.plan import Plan
from dstc_model.workloads import Array, Matrix, check_memory

from .allocation import allocate
from .buffers import PlainBuffer, Port, SumTiles
from .emitter import Emitter
from .lowering.base import Settings
from .passes import place_buffers, plan_passes


@dataclass(frozen=True, eq=False)
class Program:
    """The keys of its dictionaries are the places of operations in the graph."""

    config: Config
    image: bytes
    """The constants and the code. They go just after the output region."""
    launch: Launch
    inputs: Mapping[int, PlainBuffer | SumTiles]
    outputs: Mapping[int, Port]
    starts: dict[int, int]
    """Each operation's first instruction, in ascending order. An input has none."""

    @property
    def memory_bytes(self) -> int:
        return self.launch.output_end + len(self.image)

    @property
    def marks(self) -> list[int]:
        """The instructions at which one operation gives way to the next."""
        return [*self.starts.values()][1:]

    @property
    def code(self) -> bytes:
        first = self.launch.program - self.launch.output_end
        return self.image[first : first + self.launch.length * INSTRUCTION_BYTES]

    @property
    def version(self) -> int:
        """The oldest instruction set that runs it."""
        return cast(Target, decode(self.code[:INSTRUCTION_BYTES])).version


@dataclass(frozen=True, eq=False)
class Job:
    """A program with its inputs, ready to start."""

    program: Program
    inputs: Mapping[int, Array] = field(default_factory=dict)
    """The sums of each `Input`."""
    restored: Callable[[Matrix], Matrix] = lambda output: output
    """Undoes a fold."""

    @property
    def config(self) -> Config:
        return self.program.config

    @property
    def launch(self) -> Launch:
        return self.program.launch

    @cached_property
    def image(self) -> Memory:
        """All of its memory. Run it on a copy."""
        memory = np.zeros(self.program.memory_bytes, np.uint8)
        memory[self.launch.output_end :] = np.frombuffer(self.program.image, np.uint8)
        for number, sums in self.inputs.items():
            self.program.inputs[number].write(memory, sums)
        memory.flags.writeable = False
        return memory

    def output(self, memory: Memory) -> Matrix:
        """Its only output, from the memory after the job."""
        (region,) = self.program.outputs.values()
        return self.restored(region.read(memory))


def compile_graph(
    graph: Graph, config: Config, *, tuned: bool = False, plan: Plan | None = None
) -> Program:
    """The graph is in the hardware's numbers. `tuned` and `plan` are as in `Settings`."""
    passes = plan_passes(graph, Settings(config, tuned, plan))
    inputs = {
        each.number: cast(PlainBuffer, each.target)
        for each in passes
        if isinstance(each.lowering.operation, Input)
    }
    start = 0
    for port in inputs.values():
        port.address, start = start, start + port.size
    end = place_buffers(passes, start)
    check_memory(end)

    emitter, first_work = Emitter(config, origin=end), dict[int, int]()
    for each in passes:
        first = len(emitter.work)
        each.lowering.emit(emitter, each.sources, each.target)
        if len(emitter.work) > first:
            first_work.setdefault(each.number, first)

    by_work = list(allocate(config, emitter.work))
    needed = chain([Target.of(config, VERSIONS[0])], *by_work)
    code = encode(Target.of(config, max(map(version_of, needed))))
    code += b"".join(map(encode, chain.from_iterable(by_work)))
    positions = [0, *list(accumulate(map(len, by_work), initial=1))[1:]]
    constants = bytes(emitter.constants.image)
    check_memory(end + len(constants) + len(code))
    targets = {each.number: each.target for each in passes}
    return Program(
        config,
        image=constants + padded(code),
        launch=Launch(end + len(constants), len(code) // INSTRUCTION_BYTES, start, end),
        inputs=inputs,
        outputs={number: cast(Port, targets[number]) for number in outputs_of(graph)},
        starts={number: positions[work] for number, work in first_work.items()},
    )
