"""From Verilog to blocks: each module's flip-flops, its children, and the logic between them."""

import json
from dataclasses import dataclass, field
from typing import Any

from dstc_model.errors import ToolError
from dstc_synth.tools.programs import run_cached

from .liberty import DONT_USE, Cell, Library
from .word_lines import MUX, Gate, with_word_lines

SCRATCHPAD = "dstc_scratchpad"
"""The attribute of a memory that a chip would build as SRAM."""
MIN_GATED = 4
"""The fewest flip-flops that are given a clock gate."""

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


@dataclass
class Block:
    """One module, without what is inside its children. Nets 0 and 1 are those constants."""

    name: str
    ports: dict[str, list[int]]
    input_ports: list[str]
    children: list[tuple[str, dict[str, list[int]]]] = field(default_factory=list)
    clocked: list[tuple[Cell, dict[str, int]]] = field(default_factory=list)
    """Flip-flops and clock gates, with the net on each pin."""
    scratchpad_bits: int = 0
    scratchpad_inputs: list[int] = field(default_factory=list)
    logic: str = ""
    """BLIF, whose ports `i0...` and `o0...` are the two lists of nets below."""
    decoded_logic: str = ""
    """The same with word lines in the place of multiplexer trees, if it has any."""
    logic_inputs: list[int] = field(default_factory=list)
    logic_outputs: list[int] = field(default_factory=list)
    nets: int = 2


def synthesise(verilog: str, top: str, library: Library, clock_gating: bool) -> dict[str, Block]:
    """Each distinct module of a design, by name."""
    library.check(clock_gating)
    arguments = ["-q", "-p", _script(top, clock_gating)]
    folder = run_cached("blocks", "yosys", arguments, {"design.v": verilog, **library.files})
    modules = json.loads((folder / "design.json").read_text())["modules"]
    return {name: _block(name, modules, library) for name in modules}


def _script(top: str, clock_gating: bool) -> str:
    cells = "-liberty cells.lib" + "".join(f" -dont_use {pattern}" for pattern in DONT_USE)
    gating = [
        # A reset must open the gate too.
        "dfflegalize -cell $_DFF_P_ x -cell $_DFFE_PP_ x -cell $_SDFFCE_PP?P_ x",
        "dffunmap -srst-only",
        "opt_merge",
        f"clockgate {cells} -min_net_size {MIN_GATED}",
    ]
    commands = [
        "read_verilog design.v",
        "proc",
        "setattr -unset init",  # a chip's flip-flops have no initial value
        f"synth -top {top} -hieropt -nofsm -noshare -run :fine",
        "opt -fast -full",
        f"memory_map t:$mem_v2 a:{SCRATCHPAD} %d",
        "setattr -unset init",
        "opt -full",
        "techmap -map +/techmap.v -map +/choices/sklansky.v",
        "opt -fast",
        *(gating if clock_gating else []),
        "dffunmap",  # so that enables and resets are logic, which is timed
        f"dfflibmap {cells}",
        "opt_clean -purge",
        "setattr -unset src",
        "rename -hide w:*",
        "write_json design.json",
    ]
    return "; ".join(commands)


def _block(name: str, modules: dict[str, Any], library: Library) -> Block:
    ports = modules[name]["ports"]
    block = Block(
        name,
        ports={port: _nets(facts["bits"]) for port, facts in ports.items()},
        input_ports=[port for port, facts in ports.items() if facts["direction"] == "input"],
    )
    outside = [net for nets in block.ports.values() for net in nets]
    gates = []
    for cell in modules[name]["cells"].values():
        kind = cell["type"]
        pins = {pin: _nets(bits) for pin, bits in cell["connections"].items()}
        if kind in _COVERS:
            inputs, cover = _COVERS[kind]
            gates.append(Gate([pins[pin][0] for pin in inputs], pins["Y"][0], cover))
            continue
        outside += [net for nets in pins.values() for net in nets]
        if kind in modules:
            block.children.append((kind, pins))
        elif kind in library.cells:
            block.clocked.append((library.cells[kind], {p: n[0] for p, n in pins.items() if n}))
        elif kind == "$mem_v2":
            size, width = (int(cell["parameters"][key], 2) for key in ("SIZE", "WIDTH"))
            block.scratchpad_bits += size * width
            block.scratchpad_inputs += [n for p in pins if p != "RD_DATA" for n in pins[p]]
        elif kind not in ("$scopeinfo", "$check", "$print"):
            raise ToolError(f"Yosys left a {kind} cell in {name}, which has no area")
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
