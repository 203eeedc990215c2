"""A circuit's values as Verilog expressions.

Every operand is written at the width of its result, so Verilog's widening rules never apply.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from .circuit import (
    CHOICE,
    CONSTANT,
    COPY,
    DRIVEN,
    GATE,
    INPUT,
    LOW,
    READ,
    REGISTER,
    BitRun,
    Bits,
    Circuit,
    Node,
    runs,
)

LONGEST_OPERAND = 72
"""In characters. A longer one gets a wire of its own."""
_REDUCTIONS = {"b": "|", "r|": "|", "r&": "&", "r^": "^"}
_CHAINS = "&", "|", "^", "+"


class Text(NamedTuple):
    """A newline in the code marks the best place to break a long line."""

    code: str
    operator: str = ""
    """The outermost, if the code needs parentheses to be an operand."""

    @property
    def operand(self) -> str:
        return f"({self.flat})" if self.operator else self.flat

    @property
    def flat(self) -> str:
        return self.code.replace("\n", " ")


def literal(value: int, width: int) -> str:
    return (
        f"1'b{value}"
        if width == 1
        else f"{width}'" + ("d{}" if value < 100 else "h{:x}").format(value)
    )


class Expressions:
    """A node with no name that is used once, and whole, is written where it is used.

    Any other is a wire, whose name `wire` gives. `spill` makes one for a long expression.
    """

    def __init__(
        self,
        circuit: Circuit,
        memories: dict[Node, str],
        wire: Callable[[Node], str],
        spill: Callable[[int, Text], str],
    ) -> None:
        self.widths = circuit.needed_widths()
        self._memories, self._wire, self._spill = memories, wire, spill
        operands = [bits for node, n in self.widths.items() for bits in node.operands_for(n)]
        self._uses: Counter[Node] = Counter()
        for bits in (*circuit.roots(), *operands):
            for run in runs(bits):
                self._uses[run.node] += 1 if run.width == self.widths[run.node] else 2

    def inlined(self, bits: Bits) -> Node | None:
        """The node, past any copies, that is written in the place of these bits, if one is."""
        node = bits[0][0]
        if bits != node.bits[: self.widths[node]] or not self._inlines(node):
            return None
        if node.operator == COPY:
            return self.inlined(node.operands[0][: len(bits)]) or node
        return node

    def _inlines(self, node: Node) -> bool:
        if node.name or node.operator in (INPUT, DRIVEN, REGISTER, GATE, CONSTANT.operator):
            return False
        return self._uses[node] == 1 or (node.width == 1 and self._is_plain_inverse(node))

    def _is_plain_inverse(self, node: Node) -> bool:
        return node.operator == "~" and bool(node.operands[0][0][0].name)

    def of_bits(self, bits: Bits) -> Text:
        if node := self.inlined(bits):
            return self.of_node(node)
        parts = [self._of_run(run) for run in runs(bits)]
        if len(parts) == 1:
            return parts[0]
        return Text("{" + ", ".join(part.flat for part in reversed(parts)) + "}")

    def _of_run(self, run: BitRun) -> Text:
        node, start, width, times = run
        if node is CONSTANT:
            return Text(literal(start, width))
        if self._inlines(node) and width == self.widths[node]:
            text = self._short(self.of_node(node), width)
        elif width == self.widths[node]:
            text = Text(self._wire(node))
        else:
            span = f"{start + width - 1}:{start}" if width > 1 else start
            text = Text(f"{self._wire(node)}[{span}]")
        return text if times == 1 else Text(f"{{{times}{{{text.flat}}}}}")

    def _short(self, text: Text, width: int) -> Text:
        return Text(self._spill(width, text)) if len(text.code) > LONGEST_OPERAND else text

    def _operand(self, bits: Bits) -> str:
        return self._short(self.of_bits(bits), len(bits)).operand

    def of_node(self, node: Node) -> Text:
        operator, operands = node.operator, node.operands_for(self.widths[node])
        if operator == COPY:
            return self.of_bits(operands[0])
        if operator == READ:
            return Text(f"{self._memories[node]}[{self.of_bits(operands[0] or LOW).flat}]")
        if operator == CHOICE:
            return self._choice(*operands)
        if len(operands) == 1:
            symbol, operand = _REDUCTIONS.get(operator, operator), self._operand(operands[0])
            operand = f"({operand})" if operand[0] == "~" else operand
            return Text(symbol + operand, "" if symbol == "~" else "unary")
        return self._binary(operator, *operands)

    def _choice(self, condition: Bits, then: Bits, otherwise: Bits) -> Text:
        head, tail = f"{self._operand(condition)} ? {self._operand(then)}", self.of_bits(otherwise)
        return Text(f"{head}\n: {tail.code if tail.operator == CHOICE else tail.operand}", CHOICE)

    def _binary(self, operator: str, left: Bits, right: Bits) -> Text:
        if operator == "s>>":
            return Text(f"$unsigned({self._signed(left)} >>> {self._operand(right)})")
        if operator[0] == "s":
            return Text(f"{self._signed(left)} {operator[1:]} {self._signed(right)}", operator)
        if operator == "*" and (_sign_extended(left) or _sign_extended(right)):
            # The bits are the same, but only so does synthesis make a narrow multiplier.
            return Text(f"$unsigned({self._signed(left)} * {self._signed(right)})")
        symbol, first = operator.removeprefix("u"), self.of_bits(left)
        if first.operator == symbol and symbol in _CHAINS:
            return Text(f"{first.code}\n{symbol} {self._operand(right)}", symbol)
        return Text(
            f"{self._short(first, len(left)).operand}\n{symbol} {self._operand(right)}", symbol
        )

    def _signed(self, bits: Bits) -> str:
        return f"$signed({self._short(self.of_bits(bits), len(bits)).flat})"


def _sign_extended(bits: Bits) -> bool:
    return len(bits) > 1 and bits[-1] == bits[-2] and bits[-1] != LOW[0]
