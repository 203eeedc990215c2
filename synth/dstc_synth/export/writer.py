"""A circuit as a Verilog-2005 module: each wire stands just before its first use."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from .circuit import (
    CHOICE,
    DRIVEN,
    GATE,
    INPUT,
    LOW,
    REGISTER,
    Bits,
    Circuit,
    Memory,
    ModuleInstance,
    Node,
    value_of,
)
from .expressions import Expressions, Text, literal
from .macros import TEST_ENABLE
from .names import NameTable

LINE_LENGTH = 100
LEAST_CASES = 4
"""The fewest comparisons of one value that are written as a `case`."""


class _Passage(NamedTuple):
    lines: list[str]
    wires: list[Node]
    """Those that it reads."""


def write_module(circuit: Circuit, name: str, ports: Sequence[str], gate: str) -> str:
    """`ports` gives their order, and `gate` names the module of the clock gate."""
    return _Writer(circuit, gate).module(name, ports)


class _Writer:
    def __init__(self, circuit: Circuit, gate: str) -> None:
        self._circuit, self._gate = circuit, gate
        self._scope = NameTable([*circuit.inputs, *circuit.outputs])
        self._names = {node: port for port, node in circuit.inputs.items()}
        self._ports = {}
        """The output ports that are a node's own name."""
        for port, bits in circuit.outputs.items():
            if (node := bits[0][0]).name == port and node.bits == bits:
                self._names[node] = self._ports[node] = port
        parts: list[ModuleInstance | Memory] = [*circuit.instances, *circuit.memories]
        self._labels = {id(part): self._scope.claim(part.name) for part in parts}
        memories = {r.word: self._labels[id(m)] for m in circuit.memories for r in m.reads}
        self._text = Expressions(circuit, memories, self._wire, self._spill)
        self._registers = [node for node in circuit.registers if node in self._text.widths]
        self._driven = [node for each in circuit.instances for node in each.outputs.values()]
        for node in (*self._registers, *self._driven):
            self._name(node)
        self._passage, self._owner = _Passage([], []), ""
        self._body: list[str] = []
        self._written: set[Node] = set()
        self._early: dict[Node, None] = {}
        """Wires that are read before they are written, since they feed their own other bits."""

    def module(self, name: str, ports: Sequence[str]) -> str:
        circuit = self._circuit
        for register in self._registers:
            self._write(self._names[register], partial(self._always, register))
        for memory in circuit.memories:
            self._write(memory.name, partial(self._writes, memory))
        for instance in circuit.instances:
            self._write(instance.name, partial(self._instance, instance))
        for port, bits in circuit.outputs.items():
            self._write(port, partial(self._output, port, bits))
        declarations = [
            *(self._declare("reg", n) + ";" for n in self._registers if n not in self._ports),
            *(line for memory in circuit.memories for line in self._array(memory)),
            *(
                self._declare("wire", n) + ";"
                for n in (*self._driven, *self._early)
                if n not in self._ports
            ),
        ]
        header = ",\n".join(f"  {self._port(port)}" for port in ports)
        lines = [f"  {line}".rstrip() for line in (*declarations, "", *self._body)]
        body = "\n".join(lines).replace("\n\n\n", "\n\n").strip("\n")
        return f"module {name}(\n{header}\n);\n{body}\nendmodule\n"

    def _port(self, port: str) -> str:
        if port in self._circuit.inputs:
            return self._declare("input wire", self._circuit.inputs[port])
        bits = self._circuit.outputs[port]
        if (node := bits[0][0]).operator == REGISTER and self._ports.get(node) == port:
            return self._declare("output reg", node)
        return f"output wire {_range(len(bits))}{port}"

    def _declare(self, kind: str, node: Node) -> str:
        width = self._text.widths.get(node, node.width)
        initial = "" if node.initial is None else f" = {literal(node.initial, width)}"
        return f"{kind} {_range(width)}{self._names[node]}{initial}"

    def _name(self, node: Node) -> str:
        if node not in self._names:
            self._names[node] = self._scope.claim(node.name or f"{self._owner}_t")
        return self._names[node]

    def _wire(self, node: Node) -> str:
        if node.operator not in (INPUT, DRIVEN, REGISTER):
            self._passage.wires.append(node)
        return self._name(node)

    def _spill(self, width: int, text: Text) -> str:
        name = self._scope.claim(f"{self._owner}_t")
        self._passage.lines.extend(_statement(f"wire {_range(width)}{name} = {text.code};"))
        return name

    def _compose(self, owner: str, lines: Callable[[], list[str]]) -> _Passage:
        """Wires that have no name in the source are called after `owner`."""
        self._passage, self._owner = _Passage([], []), owner
        self._passage.lines.extend(lines())
        return self._passage

    def _write(self, owner: str, lines: Callable[[], list[str]]) -> None:
        """Add a passage to the body, after the wires that it needs."""
        passage = self._compose(owner, lines)
        stack: list[tuple[Node | None, str, _Passage, Iterator[Node]]]
        stack = [(None, owner, passage, iter(passage.wires))]
        while stack:
            node, owner, passage, wires = stack[-1]
            if (wire := next(wires, None)) is None:
                stack.pop()
                self._body += self._finish(node, passage.lines)
            elif wire not in self._written:
                self._written.add(wire)
                owner = wire.name or owner
                passage = self._compose(owner, partial(self._definition, wire))
                stack.append((wire, owner, passage, iter(passage.wires)))
            elif any(wire is open_wire for open_wire, *_ in stack):
                self._early[wire] = None

    def _definition(self, wire: Node) -> list[str]:
        """The last line is the wire's value, or its gate."""
        if wire.operator != GATE:
            return [self._text.of_node(wire).code]
        clock, enable = (self._text.of_bits(each).flat for each in wire.operands)
        name = self._names[wire]
        pins = (
            f".clk({clock}), .enable({enable}), .{TEST_ENABLE}({TEST_ENABLE}), .gated_clk({name})"
        )
        return [f"{self._gate} {self._scope.claim(f'{name}_gate')}\n({pins});"]

    def _finish(self, wire: Node | None, lines: list[str]) -> list[str]:
        if wire is None:
            return lines
        *spilled, value = lines
        declared = wire in self._early or wire in self._ports
        if wire.operator == GATE:
            return [*spilled, *[f"wire {self._names[wire]};"][declared:], *_statement(value)]
        target = f"assign {self._names[wire]}" if declared else self._declare("wire", wire)
        return [*spilled, *_statement(f"{target} = {value};")]

    def _output(self, port: str, bits: Bits) -> list[str]:
        value = self._text.of_bits(bits).code
        return [] if value == port else _statement(f"assign {port} = {value};")

    def _instance(self, instance: ModuleInstance) -> list[str]:
        pins = {port: self._text.of_bits(bits).flat for port, bits in instance.inputs.items()}
        pins |= {port: self._names[node] for port, node in instance.outputs.items()}
        lines = [line for p, v in pins.items() for line in _statement(f".{p}({v}),", 1)]
        settings = ", ".join(f".{key}({value})" for key, value in instance.parameters.items())
        head = f"{instance.module} {settings and f'#({settings}) '}{self._labels[id(instance)]} ("
        return [head, *lines[:-1], *(line.removesuffix(",") for line in lines[-1:]), ");", ""]

    def _array(self, memory: Memory) -> Iterator[str]:
        name, last = self._labels[id(memory)], memory.depth - 1
        for key, value in memory.attributes.items():
            yield f'(* {key} = "{value}" *)' if isinstance(value, str) else f"(* {key} = {value} *)"
        yield f"reg {_range(memory.width)}{name} [0:{last}];"
        if memory.initial is not None:
            n, zero = self._scope.claim(f"{name}_n"), literal(0, memory.width)
            yield from (f"integer {n};", "initial begin")
            yield f"  for ({n} = 0; {n} <= {last}; {n} = {n} + 1) {name}[{n}] = {zero};"
            words = enumerate(memory.initial)
            yield from (
                f"  {name}[{a}] = {literal(word, memory.width)};" for a, word in words if word
            )
            yield "end"

    def _writes(self, memory: Memory) -> list[str]:
        clocks: dict[str, list[str]] = {}
        for clock, enable, address, start, data in memory.writes:
            edge, condition, index, value = (
                self._text.of_bits(each).flat for each in (clock, enable, address or LOW, data)
            )
            part = "" if len(data) == memory.width else f"[{start + len(data) - 1}:{start}]"
            target = f"{self._labels[id(memory)]}[{index}]{part}"
            clocks.setdefault(edge, []).extend(
                _statement(f"if ({condition})\n{target} <= {value};", 1)
            )
        return [
            line
            for edge, lines in clocks.items()
            for line in (f"always @(posedge {edge}) begin", *lines, "end", "")
        ]

    def _always(self, register: Node) -> list[str]:
        clock, following = register.operands
        if register.latch:
            # With `@*`, Verilator would open the latch before other registers have sampled it.
            gate, value = (self._text.of_bits(each).flat for each in (clock, following))
            update = f"if ({gate})\n{self._names[register]} <= {value};"
            return [*_statement(f"always @({gate} or {value})\n{update}"), ""]
        head = f"always @(posedge {self._text.of_bits(clock).flat})"
        return [*_clause(head, self._update(register, following) or self._keep(register), 0), ""]

    def _update(self, register: Node, value: Bits) -> list[str]:
        """Choices become `if` and `case`, and keeping the old value becomes no statement at all."""
        arms: list[tuple[Bits, Bits]] = []
        while (choice := self._text.inlined(value)) and choice.operator == CHOICE:
            condition, then, value = choice.operands_for(len(value))
            arms.append((condition, then))
        if not arms:
            assignment = f"{self._names[register]} <= {self._text.of_bits(value).code};"
            return [] if value == register.bits else [assignment]
        if subject := self._subject(arms):
            return self._case(register, subject, arms, value)
        lines: list[str] = []
        for condition, then in arms:
            head = f"{'else ' * bool(lines)}if ({self._text.of_bits(condition).flat})"
            lines += _clause(head, self._update(register, then) or self._keep(register), 0)
        last = self._update(register, value)
        return lines + _clause("else", last, 0) if last else lines

    def _keep(self, register: Node) -> list[str]:
        return [f"{self._names[register]} <= {self._names[register]};"]

    def _subject(self, arms: list[tuple[Bits, Bits]]) -> Bits | None:
        """The named value that all of many arms compare with different constants."""
        tests = [condition[0][0] for condition, _ in arms]
        if len(arms) < LEAST_CASES or len(set(tests)) < len(tests):
            return None
        if any(not self._text.inlined(test.bits) or test.operator != "==" for test in tests):
            return None
        subjects = {test.operands[0] for test in tests}
        constants = {value_of(test.operands[1]) for test in tests} - {None}
        return tests[0].operands[0] if len(subjects) == 1 and len(constants) == len(arms) else None

    def _case(
        self, register: Node, subject: Bits, arms: list[tuple[Bits, Bits]], default: Bits
    ) -> list[str]:
        labels = [self._text.of_bits(condition[0][0].operands[1]).code for condition, _ in arms]
        items = zip((*labels, "default"), (*(then for _, then in arms), default), strict=True)
        lines = [f"case ({self._text.of_bits(subject).flat})"]
        for label, value in items:
            lines += _clause(f"{label}:", self._update(register, value) or self._keep(register), 1)
        return [*lines, "endcase"]


def _range(width: int) -> str:
    return f"[{width - 1}:0] " if width > 1 else ""


def _clause(head: str, body: list[str], depth: int) -> list[str]:
    """A lone assignment follows on the same line; anything more stands between begin and end."""
    if len(body) == 1 and not body[0].startswith("if "):
        return _statement(f"{head} {body[0]}", depth)
    inner = ["  " * (depth + 1) + line for line in body]
    return [*_statement(f"{head} begin", depth), *inner, "  " * depth + "end"]


def _statement(code: str, depth: int = 0) -> list[str]:
    """On one line if it fits, or else broken at its newlines, and at spaces where it still must."""
    indent, room = "  " * depth, LINE_LENGTH - 2
    if len(indent + code) <= room:
        return [indent + code.replace("\n", " ")]
    more = indent + "    "
    return [
        line
        for number, part in enumerate(code.split("\n"))
        for line in textwrap.wrap(
            part,
            room,
            initial_indent=more if number else indent,
            subsequent_indent=more,
            break_long_words=False,
            break_on_hyphens=False,
        )
    ]
