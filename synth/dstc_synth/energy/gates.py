"""A mapped netlist run cycle by cycle, with its toggles counted and priced.

A net is one machine word, so 64 workloads run side by side. A compiled simulator would take longer
to build from so many cells than this takes to run. Gates have no delay, and so make no glitches.
"""

from collections import Counter, defaultdict
from functools import cache
from graphlib import TopologicalSorter
from typing import Any

import numpy as np
from scipy import sparse

from dstc_model.jit import inner, jit
from dstc_model.workloads import Array, Indices
from dstc_synth.area.blocks import Ram
from dstc_synth.area.cells import Area
from dstc_synth.area.liberty import read_liberty

from .cells import CellPower

COPIES = 64
MAX_INPUTS = 6


class Gates:
    """Registers and RAMs start at 0. Only the copies in `watched` are counted, and no RAM is."""

    def __init__(self, area: Area) -> None:
        netlist, cells, self._period_ns = area.wiring, area.cells(), area.delay_ns or 0
        self._netlist, self._cells = netlist, [c for c in cells if c.cell in netlist.library.cells]
        files = [CellPower(read_liberty(path)) for path in netlist.library.paths]
        self._power = {cell: power for power in files for cell in power.names}
        self._index: dict[str, int] = defaultdict(lambda: len(self._index))
        self._ports = self._indexed(netlist.inputs | netlist.outputs)
        self._rams = [
            (self._indexed(ram.inputs | ram.outputs), _contents(ram)) for ram in netlist.rams
        ]
        ones = [self._index[each.pins["z"]] for each in cells if each.cell == "_const1_"]
        self._connect()
        self._levels = np.zeros(len(self._index), np.int64)
        self._levels[ones] = -1
        self._levels[self._flip_flops[2]] = self._inverting
        self._toggles = np.zeros((len(self._index), COPIES), np.int32)
        self.watched = np.zeros(COPIES, bool)

    def put(self, port: str, bits: Array) -> None:
        """`bits` has a row for each copy, with a column for each bit of the port."""
        nets, words = self._ports[port], _words(np.broadcast_to(bits, (COPIES, self.width(port))))
        _change(self._levels, self._toggles, nets, words, self._mask)

    def get(self, port: str) -> Any:
        return self._bits(self._ports[port])

    def width(self, port: str) -> int:
        return len(self._ports[port])

    def settle(self) -> None:
        _settle(self._levels, self._toggles, self._logic, self._truth, self._mask)

    def tick(self) -> None:
        """A clock's net is high for a moment, in the copies in which it pulses."""
        levels, (clock, enable, test, gated) = self._levels, self._clock_gates
        levels[self._ports["clk"]] = -1
        levels[gated] = levels[clock] & (levels[enable] | levels[test])
        pulsed, data, held = levels[self._flip_flops]
        clocks = np.concatenate([self._ports["clk"], gated])
        pulses = levels[clocks]
        for words in np.zeros_like(pulses), pulses:
            _change(levels, self._toggles, clocks, words, self._mask)
        new = pulsed & (data ^ self._inverting) | ~pulsed & held
        read = [(pins["read_data"], self._access(pins, words)) for pins, words in self._rams]
        for nets, words in (self._flip_flops[2], new), *read:
            _change(levels, self._toggles, nets, words, self._mask)

    def energy(self) -> dict[str, Array]:
        """For each block, each copy's picojoules so far."""
        power, library = self._power, self._netlist.library
        toggle = cache(lambda cell, pin, load: power[cell].toggle(cell, pin, load))
        loads = defaultdict[str, float](float)
        for _, cell, pins in self._cells:
            for pin in library.cells[cell].inputs:
                loads[pins[pin]] += power[cell].capacitance(cell, pin)
        rows = {block: n for n, block in enumerate(dict.fromkeys(c.block for c in self._cells))}
        prices = [
            (
                toggle(cell, pin, round(loads[net], 4) * (pin in library.cells[cell].outputs)),
                rows[block],
                self._index[net],
            )
            for block, cell, pins in self._cells
            for pin, net in pins.items()
        ]
        pj, blocks, nets = zip(*prices, strict=True)
        by_net: Any = sparse.csr_array(
            (np.array(pj), (blocks, nets)), (len(rows), len(self._levels))
        )
        energy = by_net @ self._toggles
        cycles = self._toggles[self._ports["clk"][0]] / 2
        for (block, cell), count in Counter(each[:2] for each in self._cells).items():
            energy[rows[block]] += count * power[cell].leakage(cell, self._period_ns) * cycles
        return dict(zip(map(str, rows), energy, strict=True))

    def _indexed(self, ports: dict[str, list[int]]) -> dict[str, Indices]:
        return {name: np.array([self._index[str(n)] for n in nets]) for name, nets in ports.items()}

    def _bits(self, nets: Indices) -> Any:
        return self._levels[nets] >> np.arange(COPIES)[:, None] & 1

    def _access(self, pins: dict[str, Indices], contents: Array) -> Indices:
        """One edge of a RAM. Return its output, which stays between reads."""
        given = {pin: self._bits(nets) for pin, nets in pins.items()}
        read, written = (
            (np.arange(COPIES), given[pin] @ (1 << np.arange(len(pins[pin]))))
            for pin in ("read_address", "write_address")
        )
        output = np.where(given["read_enable"], contents[read], given["read_data"])
        enables = given["write_enable"].repeat(contents.shape[2] // len(pins["write_enable"]), 1)
        contents[written] = np.where(enables, given["write_data"], contents[written])
        return _words(output)

    @property
    def _mask(self) -> int:
        return int(_words(self.watched[:, None])[0])

    def _connect(self) -> None:
        power, known = self._power, self._netlist.library.cells
        flip_flop = cache(lambda cell, output: power[cell].flip_flop(cell, output))
        flip_flops, clock_gates, logic, kinds = [], [], {}, dict[str, int]()
        for _, name, pins in self._cells:
            cell, nets = known[name], {pin: self._index[net] for pin, net in pins.items()}
            if cell.flip_flop:
                output = next(pin for pin in cell.outputs if pin in pins)
                clock, data, inverts = flip_flop(name, output)
                flip_flops.append([nets[clock], nets[data], nets[output], -inverts])
            elif cell.clock_gate:
                pin_of = {"test": cell.roles["enable"]} | cell.roles
                clock_gates.append([nets[pin_of[r]] for r in ("clock", "enable", "test", "out")])
            else:
                kind = kinds.setdefault(name, len(kinds))
                logic[nets[cell.outputs[0]]] = [kind, *(nets[pin] for pin in cell.inputs)]
        order = TopologicalSorter({net: gate[1:] for net, gate in logic.items()}).static_order()
        self._logic = np.zeros((len(logic), 3 + MAX_INPUTS), np.int32)
        for row, net in zip(self._logic, filter(logic.__contains__, order), strict=True):
            row[: 2 + len(logic[net])] = net, len(logic[net]) - 1, *logic[net]
        self._truth = np.zeros((len(kinds), 1 << MAX_INPUTS), np.int64)
        for name, kind in kinds.items():
            table = power[name].truth_table(name, known[name].outputs[0], known[name].inputs)
            self._truth[kind, : len(table)] = np.negative(table)
        columns = np.array(flip_flops, np.int64).reshape(-1, 4).T.copy()
        self._flip_flops, self._inverting = columns[:3], columns[3]
        self._clock_gates = np.array(clock_gates, np.int64).reshape(-1, 4).T


def _contents(ram: Ram) -> Array:
    """By copy, word and bit."""
    return np.zeros((COPIES, 1 << ram.parameters["ADDRESS_BITS"], ram.parameters["WIDTH"]), bool)


def _words(bits: Array) -> Indices:
    words: Indices = (bits.astype(np.int64) << np.arange(COPIES)[:, None]).sum(axis=0)
    return words


@jit
def _settle(levels: Indices, toggles: Array, logic: Array, truth: Indices, watched: int) -> None:
    """Each input in turn halves a gate's truth table."""
    rows = np.empty(truth.shape[1], np.int64)
    for gate in logic:
        net, inputs, kind = gate[0], gate[1], gate[2]
        for row in range(1 << inputs):
            rows[row] = truth[kind, row]
        for pin in range(inputs):
            high = levels[gate[3 + pin]]
            for row in range(1 << inputs - 1 - pin):
                rows[row] = rows[2 * row] & ~high | rows[2 * row + 1] & high
        _set(levels, toggles, net, rows[0], watched)


@jit
def _change(levels: Indices, toggles: Array, nets: Indices, words: Indices, watched: int) -> None:
    for n in range(len(nets)):
        _set(levels, toggles, nets[n], words[n], watched)


@inner
def _set(levels: Indices, toggles: Array, net: Any, word: int, watched: int) -> None:
    changed = (levels[net] ^ word) & watched
    if changed:
        for copy in range(COPIES):
            toggles[net, copy] += changed >> copy & 1
    levels[net] = word
