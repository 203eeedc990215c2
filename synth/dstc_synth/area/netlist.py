"""The whole design as one netlist: every instance of every block, wired together and buffered."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .blocks import Block, Ram
from .liberty import Cell, Library
from .mapping import MAX_FANOUT, MappedLogic

BUFFER_FANOUT = 2 * MAX_FANOUT

Pin = tuple[list[int], int]
"""A place in a list of nets, so that a buffer can be put in front of it."""


class Placed(NamedTuple):
    """One cell or constant, with the net on each pin. A buffer between blocks has no block."""

    block: str | None
    cell: str
    pins: dict[str, str]


@dataclass
class BlockInstance:
    block: Block
    inputs: list[int]
    outputs: list[int]
    """The design's nets at the edge of the block's logic."""
    clocked: list[tuple[Cell, dict[str, list[int]]]]


class Netlist:
    """The wiring between the blocks' logic, which fits whichever mapping each block is given."""

    def __init__(
        self, blocks: dict[str, Block], top: str, library: Library, mappings: dict[str, MappedLogic]
    ) -> None:
        self.top, self.library = top, library
        placed, nets = _flatten(blocks, top)
        self.instances = [
            BlockInstance(
                block,
                inputs=[nets[base + net] for net in block.logic_inputs],
                outputs=[nets[base + net] for net in block.logic_outputs],
                clocked=[
                    (cell, {pin: [nets[base + net]] for pin, net in pins.items()})
                    for cell, pins in block.clocked
                ],
            )
            for block, base in placed
        ]
        self.constants = nets[0], nets[1]

        def placed_at(base: int, pins: dict[str, list[int]]) -> dict[str, list[int]]:
            return {name: [nets[base + net] for net in port] for name, port in pins.items()}

        self.outputs = placed_at(2, blocks[top].ports)
        self.inputs = {name: self.outputs.pop(name) for name in blocks[top].input_ports}
        self.clock = self.inputs["clk"][0] if "clk" in self.inputs else None
        self.rams = [
            Ram(ram.parameters, placed_at(base, ram.inputs), placed_at(base, ram.outputs))
            for block, base in placed
            for ram in block.rams
        ]
        sinks_outside = [self.outputs, *(ram.inputs for ram in self.rams)]
        exits = [net for pins in sinks_outside for port in pins.values() for net in port]
        self.buffers: list[list[int]] = []
        """The input and the output of each."""
        self._unused_net = len(nets)
        self._add_buffers(mappings)

        self._latches = [
            (pins[cell.latch_input][0], next(pins[pin][0] for pin in cell.outputs if pin in pins))
            for instance in self.instances
            for cell, pins in instance.clocked
            if cell.latch
        ]
        driven = {*self.constants, *(output for _, output in (*self.buffers, *self._latches))}
        driven.update(net for instance in self.instances for net in instance.outputs)
        read = {source for source, _ in (*self.buffers, *self._latches)}
        read.update(net for instance in self.instances for net in instance.inputs)
        self.starts = sorted(read - driven)
        """The nets that come into `gates` from a flip-flop, a port or a scratchpad."""
        self.ends: dict[str | None, set[int]] = defaultdict(set, {None: driven & set(exits)})
        """The nets from `gates` to each block's flip-flops and clock gates, or to anything else."""
        for instance in self.instances:
            for cell, pins in instance.clocked:
                self.ends[instance.block.name] |= driven & {
                    pins[pin][0] for pin in pins if pin in cell.inputs
                }

    def _add_buffers(self, mappings: dict[str, MappedLogic]) -> None:
        """Put a tree on each net that feeds too many pins, as ABC does inside a block."""
        pins = {name: Counter(re.findall(r"i\[(\d+)", m.gates)) for name, m in mappings.items()}
        loads: dict[int, list[tuple[int, Pin]]] = defaultdict(list)
        ideal = {self.clock, *self.constants}
        for instance in self.instances:
            for index, net in enumerate(instance.inputs):
                loads[net].append((pins[instance.block.name][str(index)], (instance.inputs, index)))
            for cell, nets in instance.clocked:
                for pin, net_of_pin in nets.items():
                    if pin in cell.inputs:
                        loads[net_of_pin[0]].append((1, (net_of_pin, 0)))
                    elif cell.clock_gate:
                        ideal.add(net_of_pin[0])
        for net, sinks in loads.items():
            while net not in ideal and len(sinks) > 1 and sum(n for n, _ in sinks) > MAX_FANOUT:
                sinks = [(1, self._buffer(net, group)) for group in _groups(sinks)]

    def _buffer(self, net: int, pins: list[Pin]) -> Pin:
        self._unused_net += 1
        for nets, index in pins:
            nets[index] = self._unused_net
        self.buffers.append([net, self._unused_net])
        return self.buffers[-1], 0

    def gates(self, mappings: dict[str, MappedLogic]) -> str:
        """All that a path can cross, as BLIF. Nets between blocks are named by their number."""
        return "\n".join(text for _, text in self._gates_by_block(mappings, timed=True))

    def cells(self, mappings: dict[str, MappedLogic], timed: bool = False) -> Iterator[Placed]:
        """If they are to be `timed`, gates stand in for the latches."""
        for block, text in self._gates_by_block(mappings, timed):
            for _, name, *pins in map(str.split, text.splitlines()):
                yield Placed(block, name, dict(pin.split("=") for pin in pins))
        for instance in self.instances:
            for cell, nets in instance.clocked:
                if not (timed and cell.latch):
                    pins_of_cell = {pin: str(net[0]) for pin, net in nets.items()}
                    yield Placed(instance.block.name, cell.name, pins_of_cell)

    def _open_latches(self) -> Iterator[str]:
        """A path runs on through a latch that has just opened, so gates of its delay replace it."""
        chain = self.library.buffer, self.library.buffer, self.library.inverter
        for source, sink in self._latches:
            nets = str(source), f"l{sink}_1", f"l{sink}_2", str(sink)
            yield from map(_gate_line, chain, nets, nets[1:])

    def _gates_by_block(
        self, mappings: dict[str, MappedLogic], timed: bool
    ) -> Iterator[tuple[str | None, str]]:
        lines = [f".gate _const{value}_ z={net}" for value, net in enumerate(self.constants)]
        lines += [_gate_line(self.library.buffer, *nets) for nets in self.buffers]
        lines += self._open_latches() if timed else ()
        yield None, "\n".join(lines)
        for index, one in enumerate(self.instances):
            name = one.block.name
            yield name, mappings[name].gates.format(i=one.inputs, o=one.outputs, at=f"b{index}_")


def _gate_line(cell: Cell, source: int | str, sink: int | str) -> str:
    return f".gate {cell.name} {cell.inputs[0]}={source} {cell.outputs[0]}={sink}"


def _flatten(blocks: dict[str, Block], top: str) -> tuple[list[tuple[Block, int]], list[int]]:
    """Each instance with its first local net, and the design's net for every local one.

    Local nets 0 and 1 are the constants, and the top's own start at 2.
    """
    placed: list[tuple[Block, int]] = []
    joined: list[tuple[int, int]] = []
    count = 2

    def place(block: Block) -> int:
        nonlocal count
        base, count = count, count + block.nets
        placed.append((block, base))
        joined.extend([(0, base), (1, base + 1)])
        for name, connections in block.children:
            child = place(blocks[name])
            for port, nets in connections.items():
                pairs = zip(nets, blocks[name].ports[port], strict=False)
                joined.extend((base + outer, child + inner) for outer, inner in pairs)
        return base

    place(blocks[top])
    graph = coo_array(([True] * len(joined), tuple(zip(*joined, strict=True))), (count, count))
    return placed, connected_components(graph, directed=False)[1].tolist()


def _groups(sinks: list[tuple[int, Pin]]) -> Iterator[list[Pin]]:
    """Runs of sinks that one buffer can drive."""
    group: list[Pin] = []
    load = 0
    for pins, sink in sinks:
        if group and load + pins > BUFFER_FANOUT:
            yield group
            group, load = [], 0
        group.append(sink)
        load += pins
    yield group
