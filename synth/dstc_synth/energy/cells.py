"""What a Liberty file says of each cell's logic and energy."""

import ast
import operator
import re
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from dstc_model.errors import InputError

SLEW_NS = 0.1
"""Every transition is taken to last this long."""
_STATEMENT = re.compile(r'(\w+)\s*(?::\s*"?([^";]*)|\(((?:"[^"]*"|[^")])*)\)\s*(\{?))|\}')
_PREFIXES = {"": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9, "p": 1e-12, "f": 1e-15}
_OPERATORS = {ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor}


@dataclass
class _LibertyGroup:
    kind: str
    name: str
    facts: dict[str, str] = field(default_factory=dict)
    groups: list["_LibertyGroup"] = field(default_factory=list)

    def every(self, kind: str) -> list["_LibertyGroup"]:
        return [each for each in self.groups if each.kind == kind]


class CellPower:
    """Energies are in pJ, and each is the mean of a rise and a fall."""

    def __init__(self, liberty: str) -> None:
        self._library = library = _parse(liberty)
        self._cells = {cell.name: cell for cell in library.every("cell")}
        self._pins = {(c.name, p.name): p for c in self._cells.values() for p in c.every("pin")}
        self._templates = {each.name: each.facts for each in library.every("power_lut_template")}
        self._pf, self._ns = (
            self._unit("capacitive_load_unit") * 1e12,
            self._unit("time_unit") * 1e9,
        )
        self._volts = float(self._fact("nom_voltage"))

    def capacitance(self, cell: str, pin: str) -> float:
        """In pF."""
        return float(self._pins[cell, pin].facts.get("capacitance", 0)) * self._pf

    def toggle(self, cell: str, pin: str, load_pf: float = 0) -> float:
        """Inside the cell, and on an input also in charging the pin. Arcs count alike."""
        tables = [
            self._look_up(table, load_pf)
            for arc in self._pins[cell, pin].every("internal_power")
            for table in arc.groups
        ]
        inside = fmean(tables) * self._pf if tables else 0
        return inside + self.capacitance(cell, pin) * self._volts**2 / 2

    def leakage(self, cell: str, ns: float) -> float:
        power = float(self._cells[cell].facts.get("cell_leakage_power", 0))
        return power * self._unit("leakage_power_unit") * ns * 1e3

    def truth_table(self, cell: str, output: str, inputs: list[str]) -> list[int]:
        """Row n is the output when input i is bit i of n."""
        text = self._pins[cell, output].facts["function"].translate(str.maketrans("!*+", "~&|"))
        rows = np.arange(1 << len(inputs))
        levels = {pin: rows >> n & 1 for n, pin in enumerate(inputs)}

        def value(node: ast.expr) -> Any:
            match node:
                case ast.Name(id=pin):
                    return levels[pin]
                case ast.UnaryOp(op=ast.Invert()):
                    return 1 - value(node.operand)
                case ast.BinOp():
                    return _OPERATORS[type(node.op)](value(node.left), value(node.right))
            raise SyntaxError

        try:
            return list(value(ast.parse(text.strip(), mode="eval").body))
        except (SyntaxError, KeyError):
            raise InputError(
                f"{cell}'s function {text!r} is not of !, &, | and ^; mend it"
            ) from None

    def flip_flop(self, cell: str) -> tuple[str, str]:
        """Its clock's pin and its data's."""
        facts = self._cells[cell].every("ff")[0].facts
        return facts["clocked_on"], facts["next_state"]

    def _look_up(self, table: _LibertyGroup, load_pf: float) -> float:
        facts = self._templates.get(table.name, {}) | table.facts
        axes = [n for n in "12" if f"index_{n}" in facts]
        values = _numbers(facts["values"]).reshape(
            [len(_numbers(facts[f"index_{n}"])) for n in axes]
        )
        for n in axes:
            at = (
                load_pf / self._pf
                if "capacitance" in facts[f"variable_{n}"]
                else SLEW_NS / self._ns
            )
            index = _numbers(facts[f"index_{n}"])
            values = np.apply_along_axis(_interpolated, 0, values, at, index)
        return float(values)

    def _unit(self, name: str) -> float:
        number, prefix = re.findall(r"([\d.]+)\W*([munpf]?)[a-z]", self._fact(name).lower())[0]
        return float(number) * _PREFIXES[prefix]

    def _fact(self, name: str) -> str:
        if name not in self._library.facts:
            raise InputError(f"the library has no {name}; give one with figures of power")
        return self._library.facts[name]


def _interpolated(values: Any, at: float, index: Any) -> Any:
    return np.interp(at, index, values)


def _numbers(text: str) -> Any:
    return np.array(re.findall(r"[-+.\deE]+", text), float)


def _parse(text: str) -> _LibertyGroup:
    """Of a library that `load_library` has checked."""
    path = [_LibertyGroup("", "")]
    for match in _STATEMENT.finditer(text):
        name, value, arguments, opens = match.groups()
        if not name:
            path.pop()
        elif opens:
            path[-1].groups.append(group := _LibertyGroup(name, arguments.strip('" ')))
            path.append(group)
        else:
            path[-1].facts[name] = (value or arguments or "").strip()
    return path[0].groups[0]
