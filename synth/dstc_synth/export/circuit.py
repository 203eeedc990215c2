"""One module as a graph of words, on its way from Amaranth to Verilog."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

Bit: TypeAlias = tuple["Node", int]
Bits: TypeAlias = tuple[Bit, ...]
"""From the lowest bit up."""

INPUT, DRIVEN, REGISTER, READ, GATE = "input", "driven", "register", "read", "gate"
COPY, CHOICE = "=", "m"
WORDWISE = COPY, "~", "&", "|", "^", "+", "-", "*"
"""No bit of the result depends on a higher bit of an operand."""


@dataclass(eq=False)
class Node:
    """A word, made by one of Amaranth's netlist operators or by one of these.

    | operator | operands |
    |---|---|
    | INPUT, or DRIVEN by an instance | none |
    | REGISTER | the clock and the next value |
    | READ of a memory | the address |
    | GATE of a clock | the clock and the enable |
    | COPY | the value |
    | CHOICE | the condition, the value if it holds, and the value otherwise |
    """

    operator: str
    width: int
    operands: list[Bits] = field(default_factory=list, repr=False)
    name: str = ""
    initial: int | None = None
    latch: bool = False
    """This register follows its next value for as long as its clock is high."""

    def __post_init__(self) -> None:
        self.bits: Bits = tuple((self, index) for index in range(self.width))

    def operands_for(self, width: int) -> list[Bits]:
        """As much of each operand as the lowest `width` bits depend on."""
        if self.operator in WORDWISE:
            return [operand[:width] for operand in self.operands]
        if self.operator == CHOICE:
            return [self.operands[0], *(value[:width] for value in self.operands[1:])]
        if self.operator == "<<":
            return [self.operands[0][:width], self.operands[1]]
        return self.operands

    @property
    def narrows(self) -> bool:
        """Whether it can be written without its highest bits. A name keeps them all."""
        return not self.name and self.operator in (*WORDWISE, CHOICE, "<<")


CONSTANT = Node("constant", 2)
LOW, HIGH = CONSTANT.bits[:1], CONSTANT.bits[1:]


def constant(value: int, width: int) -> Bits:
    return tuple(CONSTANT.bits[value >> index & 1] for index in range(width))


def value_of(bits: Bits) -> int | None:
    if any(node is not CONSTANT for node, _ in bits):
        return None
    return sum(value << index for index, (_, value) in enumerate(bits))


class BitRun(NamedTuple):
    """Neighbouring bits of a node, or one bit `times` over. Of CONSTANT, `start` is the value."""

    node: Node
    start: int
    width: int
    times: int = 1


def runs(bits: Bits) -> Iterator[BitRun]:
    for node, group in groupby(bits, key=lambda bit: bit[0]):
        places = [place for _, place in group]
        if node is CONSTANT:
            yield BitRun(node, sum(value << n for n, value in enumerate(places)), len(places))
            continue
        first = 0
        while first < len(places):
            start, end = places[first], first + 1
            step = 0 if places[end : end + 1] == [start] else 1
            while end < len(places) and places[end] == start + step * (end - first):
                end += 1
            yield BitRun(node, start, end - first) if step else BitRun(node, start, 1, end - first)
            first = end


def sole_run(bits: Bits) -> BitRun | None:
    """The run, if these bits are one plain slice of one node."""
    node, start = bits[0]
    plain = node is not CONSTANT and bits == node.bits[start : start + len(bits)]
    return BitRun(node, start, len(bits)) if plain else None


class Write(NamedTuple):
    """Into the bits of a word from `start` up."""

    clock: Bits
    enable: Bits
    address: Bits
    start: int
    data: Bits


class Read(NamedTuple):
    word: Node
    register: Node | None = None
    """Takes the word when `enable` is high."""
    enable: Bits = HIGH


@dataclass
class Memory:
    name: str
    width: int
    depth: int
    initial: tuple[int, ...] | None
    attributes: dict[str, Any]
    writes: list[Write] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)


@dataclass
class ModuleInstance:
    module: str
    name: str
    inputs: dict[str, Bits]
    outputs: dict[str, Node]
    parameters: dict[str, int] = field(default_factory=dict)


@dataclass
class Circuit:
    inputs: dict[str, Node] = field(default_factory=dict)
    outputs: dict[str, Bits] = field(default_factory=dict)
    registers: list[Node] = field(default_factory=list)
    memories: list[Memory] = field(default_factory=list)
    instances: list[ModuleInstance] = field(default_factory=list)
    _made: dict[tuple[str, tuple[Bits, ...]], Node] = field(default_factory=dict)

    def make(self, operator: str, width: int, *operands: Bits) -> Bits:
        """The same operator on the same operands gives the same node."""
        if (operator, operands) not in self._made:
            self._made[operator, operands] = Node(operator, width, list(operands))
        return self._made[operator, operands].bits

    def equals(self, bits: Bits, value: int) -> Bits:
        if len(bits) > 1:
            return self.make("==", 1, bits, constant(value, len(bits)))
        return HIGH if not bits else bits if value else self.make("~", 1, bits)

    def both(self, first: Bits, second: Bits) -> Bits:
        return self.logic(first, second, LOW)

    def logic(self, condition: Bits, then: Bits, otherwise: Bits) -> Bits:
        """`choice`, but as gates where one side is a constant bit."""
        if then == otherwise or value_of(condition) is not None:
            return self.choice(condition, then, otherwise)
        if (then, otherwise) == (HIGH, LOW):
            return condition
        if (then, otherwise) == (LOW, HIGH):
            return self.equals(condition, 0)
        if otherwise == LOW:
            return self.make("&", 1, condition, then)
        if then == HIGH:
            return self.make("|", 1, condition, otherwise)
        if then == LOW or otherwise == HIGH:
            return self.logic(self.equals(condition, 0), otherwise, then)
        return self.choice(condition, then, otherwise)

    def choice(self, condition: Bits, then: Bits, otherwise: Bits) -> Bits:
        if condition == HIGH or then == otherwise:
            return then
        if condition == LOW:
            return otherwise
        inner = then[0][0]
        if inner.operator == CHOICE and inner.bits == then and inner.operands[2:] == [otherwise]:
            condition, then = self.both(condition, inner.operands[0]), inner.operands[1]
        return self.make(CHOICE, len(then), condition, then, otherwise)

    def roots(self) -> Iterator[Bits]:
        """Whatever leaves the graph."""
        yield from self.outputs.values()
        for instance in self.instances:
            yield from instance.inputs.values()
        for memory in self.memories:
            for write in memory.writes:
                yield from (write.clock, write.enable, write.address, write.data)

    def needed_widths(self) -> dict[Node, int]:
        """The nodes that a root depends on, and how many of each one's bits must be computed."""
        widths: dict[Node, int] = {CONSTANT: CONSTANT.width}
        todo = list(self.roots())
        while todo:
            for node, start, width, _ in runs(todo.pop()):
                needed = start + width if node.narrows else node.width
                if needed > widths.get(node, 0):
                    widths[node] = needed
                    todo += node.operands_for(needed)
        return widths
