"""What a Liberty file says of each cell's logic and energy."""

import ast
import operator
import re
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from dstc_model.errors import InputError

SLEW_NS = 0.1
"""Every transition is taken to last this long."""
# A value without quotes ends with its line, since ASAP7 leaves some semicolons out.
_STATEMENT = re.compile(
    r'(\w+)\s*(?::[\s\\]*("[^"]*"|[^";}\n]*)|\(((?:"[^"]*"|[^")])*)\)\s*(\{?))|\}'
)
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

    def by_supply(self, kind: str) -> list[list["_LibertyGroup"]]:
        """For each supply pin, its groups. A cell's energy is the sum over those pins."""
        supplies = defaultdict(list)
        for each in self.every(kind):
            supplies[each.facts.get("related_pg_pin")].append(each)
        return list(supplies.values())


class CellPower:
    """Of one file, with its own units and voltage. Energies are in pJ, and each is the mean of a
    rise and a fall.
    """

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

    @property
    def names(self) -> list[str]:
        return list(self._cells)

    def capacitance(self, cell: str, pin: str) -> float:
        """In pF."""
        return float(self._pins[cell, pin].facts.get("capacitance", 0)) * self._pf

    def toggle(self, cell: str, pin: str, load_pf: float = 0) -> float:
        """Inside the cell, and on an input also in charging the pin. Arcs count alike."""
        supplies = (
            [self._look_up(table, load_pf) for arc in arcs for table in arc.groups]
            for arcs in self._pins[cell, pin].by_supply("internal_power")
        )
        inside = sum(fmean(tables) for tables in supplies if tables) * self._pf
        return inside + self.capacitance(cell, pin) * self._volts**2 / 2

    def leakage(self, cell: str, ns: float) -> float:
        own = self._cells[cell]
        if "cell_leakage_power" in own.facts:
            power = float(own.facts["cell_leakage_power"])
        elif supplies := own.by_supply("leakage_power"):
            power = sum(map(_mean_leakage, supplies))
        else:
            power = float(self._library.facts.get("default_cell_leakage_power", 0))
        return power * self._unit("leakage_power_unit") * ns * 1e3

    def truth_table(self, cell: str, output: str, inputs: list[str]) -> list[int]:
        """Row n is the output when input i is bit i of n."""
        rows = np.arange(1 << len(inputs))
        levels = {pin: rows >> n & 1 for n, pin in enumerate(inputs)}
        return list(_evaluated(cell, self._pins[cell, output].facts["function"], levels))

    def flip_flop(self, cell: str, output: str) -> tuple[str, str, bool]:
        """Its clock's pin, its data's, and whether `output` is the inverse of that data."""
        storage = self._cells[cell].every("ff")[0]
        clock, following = storage.facts["clocked_on"], storage.facts["next_state"]
        data = following.strip("!() ")
        if not {(cell, clock), (cell, data)} <= self._pins.keys():
            raise InputError(f"{cell} is no plain D flip-flop; mark it dont_use")
        state, inverse = re.findall(r"\w+", storage.name)
        held = _evaluated(cell, following, {data: 0})
        shown = self._pins[cell, output].facts["function"]
        return clock, data, bool(_evaluated(cell, shown, {state: held, inverse: 1 - held}))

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


def _mean_leakage(states: list[_LibertyGroup]) -> float:
    """A group without a `when` has it already."""
    overall = [each for each in states if "when" not in each.facts]
    return fmean(float(each.facts["value"]) for each in overall or states)


def _evaluated(cell: str, function: str, levels: dict[str, Any]) -> Any:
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
        text = function.translate(str.maketrans("!*+", "~&|"))
        return value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, KeyError):
        raise InputError(
            f"{cell}'s function {function!r} is not of !, &, | and ^; mend it"
        ) from None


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
            path[-1].facts[name] = value.strip('" ') if value else (arguments or "").strip()
    return path[0].groups[0]
