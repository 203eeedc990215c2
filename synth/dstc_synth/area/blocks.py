"""From Verilog to blocks: each module's flip-flops, its children, and the logic between them."""

import json
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from dstc_model.errors import ToolError
from dstc_synth.export.macros import clock_gate_name, ram_name
from dstc_synth.tools.programs import run_cached

from .liberty import DONT_USE, Cell, Library
from .word_lines import MUX, Gate, with_word_lines

# Yosys's gates as BLIF: the input pins, and the rows on which the output is 1.
_COVERS = {
    "$_BUF_": ("A", "1 1"),
    "$_NOT_": ("A", "0 1"),
    "$_AND_": ("AB", "11 1"),
    "$_OR_": ("AB", "1- 1\n-1 1"),
    "$_XOR_": ("AB", "10 1\n01 1"),
    "$_XNOR_": ("AB", "11 1\n00 1"),
    "$_MUX_": ("ABS", MUX),
}
_GATE_PINS = {"clock": "clk", "enable": "enable", "test": "test_enable", "out": "gated_clk"}
"""The port of the exported clock gate for each role that Liberty gives a pin."""


class Ram(NamedTuple):
    parameters: dict[str, int]
    inputs: dict[str, list[int]]
    outputs: dict[str, list[int]]


@dataclass
class Block:
    """One module, without what is inside its children. Nets 0 and 1 are those constants."""

    name: str
    ports: dict[str, list[int]]
    input_ports: list[str]
    children: list[tuple[str, dict[str, list[int]]]] = field(default_factory=list)
    clocked: list[tuple[Cell, dict[str, int]]] = field(default_factory=list)
    """Flip-flops, latches and clock gates, with the net on each pin."""
    rams: list[Ram] = field(default_factory=list)
    logic: str = ""
    """BLIF, whose ports `i0...` and `o0...` are the two lists of nets below."""
    decoded_logic: str = ""
    """The same with word lines in the place of multiplexer trees, if it has any."""
    logic_inputs: list[int] = field(default_factory=list)
    logic_outputs: list[int] = field(default_factory=list)
    nets: int = 2

    @property
    def scratchpad_bits(self) -> int:
        return sum(ram.parameters["WIDTH"] * ram.parameters["DEPTH"] for ram in self.rams)


def synthesise(verilog: str, top: str, library: Library) -> dict[str, Block]:
    """Each distinct module of a design that was exported for a chip, by name."""
    arguments = ["-q", "-p", _script(top)]
    folder = run_cached("blocks", "yosys", arguments, {"design.v": verilog, **library.files})
    modules = json.loads((folder / "design.json").read_text())["modules"]
    own = {name: each for name, each in modules.items() if "blackbox" not in each["attributes"]}
    return {name: _block(name, own, top, library) for name in own}


def _script(top: str) -> str:
    commands = [
        "read_verilog design.v",
        f"blackbox {ram_name(top)} {clock_gate_name(top)}",
        f"synth -top {top} -hieropt -nofsm -noshare -run :fine",
        "opt -fast -full",
        "memory_map",
        "opt -full",
        "techmap -map +/techmap.v -map +/choices/sklansky.v",
        "opt -fast",
        "dffunmap",  # so that enables and resets are logic, which is timed
        "dfflibmap -liberty cells.lib" + "".join(f" -dont_use {pattern}" for pattern in DONT_USE),
        "opt_clean -purge",
        "setattr -unset src",
        "rename -hide w:*",
        "write_json design.json",
    ]
    return "; ".join(commands)


def _block(name: str, modules: dict[str, Any], top: str, library: Library) -> Block:
    ports = modules[name]["ports"]
    block = Block(
        name,
        ports={port: _nets(facts["bits"]) for port, facts in ports.items()},
        input_ports=[port for port, facts in ports.items() if facts["direction"] == "input"],
    )
    outside = [net for nets in block.ports.values() for net in nets]
    wires = (net for wire in modules[name]["netnames"].values() for net in _nets(wire["bits"]))
    fresh, gates = count(max(wires, default=1) + 2), []
    for cell in modules[name]["cells"].values():
        kind = cell["type"]
        pins = {pin: _nets(bits) for pin, bits in cell["connections"].items()}
        if kind in _COVERS:
            inputs, cover = _COVERS[kind]
            gates.append(Gate([pins[pin][0] for pin in inputs], pins["Y"][0], cover))
            continue
        if kind in modules:
            block.children.append((kind, pins))
        elif kind in library.cells:
            block.clocked.append((library.cells[kind], {p: n[0] for p, n in pins.items() if n}))
        elif kind == clock_gate_name(top):
            gate = library.clock_gate()
            if "test" not in gate.roles:
                either = Gate(
                    pins["enable"] + pins["test_enable"], next(fresh), _COVERS["$_OR_"][1]
                )
                gates.append(either)
                pins["enable"] = [either.output]
            block.clocked.append((gate, {p: pins[_GATE_PINS[r]][0] for r, p in gate.roles.items()}))
        elif kind == ram_name(top):
            parameters = {key: int(digits, 2) for key, digits in cell["parameters"].items()}
            inputs_of_ram = {pin: nets for pin, nets in pins.items() if pin != "read_data"}
            block.rams.append(Ram(parameters, inputs_of_ram, {"read_data": pins["read_data"]}))
        elif kind != "$scopeinfo":
            raise ToolError(f"Yosys left a {kind} cell in {name}, which has no area")
        outside += [net for nets in pins.values() for net in nets]
    _cut_logic(block, gates, outside)
    block.nets = max([1, *outside, *block.logic_inputs]) + 1
    return block


def _cut_logic(block: Block, gates: list[Gate], outside: list[int]) -> None:
    driven = {output for _, output, _ in gates}
    read = {net for inputs, _, _ in gates for net in inputs}
    block.logic_inputs = sorted(read - driven - {0, 1})
    block.logic_outputs = sorted(driven.intersection(outside))
    if block.logic_outputs:
        block.logic = _blif(block, gates)
        if decoded := with_word_lines(gates, block.logic_outputs):
            block.decoded_logic = _blif(block, decoded)


def _blif(block: Block, gates: list[Gate]) -> str:
    inputs = {net: f"i{index}" for index, net in enumerate(block.logic_inputs)}
    outputs = {net: f"o{index}" for index, net in enumerate(block.logic_outputs)}
    names = inputs | outputs
    lines = [".model logic", f".inputs {' '.join(inputs.values())}"]
    lines += [f".outputs {' '.join(outputs.values())}", ".names n0", ".names n1\n1"]
    for nets, output, cover in gates:
        lines += [".names " + " ".join(names.get(n) or f"n{n}" for n in (*nets, output)), cover]
    return "\n".join([*lines, ".end\n"])


def _nets(bits: list[int | str]) -> list[int]:
    return [bit if isinstance(bit, int) else int(bit == "1") for bit in bits]
