"""Verilog with one module for each distinct component, and the ports that its signature declares.

Amaranth would emit a module for every instance, with ports inferred from the flat netlist and named
like `port$1021$0`.
"""

import gc
import inspect
import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any

from amaranth.hdl import Fragment, Instance, Value
from amaranth.hdl._ir import Design
from amaranth.lib import wiring

from .chip import for_a_chip, gate_clocks
from .flavour import Flavour
from .lowering import lower
from .macros import TEST_ENABLE, clock_gate_name, macros, ram_name
from .names import NameTable, identifier
from .writer import LINE_LENGTH, write_module

_PLACEHOLDER = "unnamed_module"
_FIRST_PORTS = "clk", "rst", TEST_ENABLE


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """Amaranth makes so many lasting objects that Python would spend half its time on them."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@_rare_garbage_collection()
def to_modules(component: wiring.Component, top: str, flavour: Flavour) -> list[str]:
    """The text of each, the top module first. The others' names begin with its name."""
    fragment: Any = Fragment.get(component, None)
    ports = {label: (signal, None) for label, signal in _declared_ports(component).items()}
    return _Hierarchy(fragment.prepare(ports, hierarchy=(top,)), top, flavour).modules()


class _Hierarchy:
    def __init__(self, design: Any, top: str, flavour: Flavour) -> None:
        self._design, self._top, self._flavour = design, top, flavour
        self._names: dict[tuple[str, str], str] = {}  # by the block's title and text
        self._converted: dict[str, tuple[str, set[str]]] = {}  # name and outputs, by `_recipe`
        self._gated: set[str] = set()

    def modules(self) -> list[str]:
        self._instantiate_children(self._design.fragment)
        text, _ = self._convert(self._design.fragment, self._design.ports)
        named = {("", text): self._top, **dict(reversed(self._names.items()))}
        modules = [text.replace(_PLACEHOLDER, name, 1) for (_, text), name in named.items()]
        return modules + macros(self._top, "".join(modules))

    def _instantiate_children(self, fragment: Any) -> None:
        fragment.subfragments = [
            (self._instantiate(child, label) if type(child) is Fragment else child, label, source)
            for child, label, source in fragment.subfragments
        ]

    def _instantiate(self, fragment: Any, label: str | None) -> Instance:
        declared = _declared_ports(_origin(fragment))
        others = _other_ports(self._design, fragment, declared)
        ports = others | declared
        self._instantiate_children(fragment)
        if (recipe := _recipe(fragment, others)) not in self._converted:
            self._converted[recipe] = self._define(fragment, ports, label)
        module, outputs = self._converted[recipe]
        wires = (("o" if port in outputs else "i", port, wire) for port, wire in ports.items())
        return Instance(module, *wires)

    def _define(
        self, fragment: Any, ports: dict[str, Any], label: str | None
    ) -> tuple[str, set[str]]:
        text, outputs = self._convert(fragment, [(*port, None) for port in ports.items()])
        title = _title(_origin(fragment))
        if (key := (title, _description(_origin(fragment)) + text)) not in self._names:
            name, taken = f"{self._top}_{title}", set(self._names.values())
            taken |= {ram_name(self._top), clock_gate_name(self._top)}
            if name in taken:  # it differs in something that has no short name
                name += f"{'_' if '__' in title else '__'}{identifier(label or 'other')}"
            self._names[key] = name + (f"_{len(taken)}" if name in taken else "")
            if f"input wire {TEST_ENABLE}" in text:
                self._gated.add(self._names[key])
        return self._names[key], outputs

    def _convert(self, fragment: Any, ports: list[Any]) -> tuple[str, set[str]]:
        """A module's text and its outputs."""
        circuit = lower(Design(fragment, ports, hierarchy=(_PLACEHOLDER,)))
        if self._flavour is not Flavour.PLAIN:
            for_a_chip(circuit, ram_name(self._top))
        if self._flavour.gated:
            gate_clocks(circuit, self._gated, latches=self._flavour is Flavour.LATCHED)
        first = [port for port in _FIRST_PORTS if port in circuit.inputs]
        order = [*first, *(label for label, _, _ in ports if label not in first)]
        text = write_module(circuit, _PLACEHOLDER, order, clock_gate_name(self._top))
        return text, set(circuit.outputs)


def _title(origin: Any) -> str:
    """Its class, then two underscores and the plain arguments that it has kept, if any."""
    kind = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(origin).__name__)
    words = []
    for argument in inspect.signature(type(origin).__init__).parameters:
        match vars(origin).get(f"_{argument}", vars(origin).get(argument)):
            case bool(on):
                words += [argument] * on
            case Enum(name=word) | str(word):
                words.append(word)
            case int(number):
                words.append(f"{argument}{number}")
    return "__".join(identifier(each).lower() for each in (kind, "_".join(words)) if each)


def _description(origin: Any) -> str:
    """A comment with the class's own documentation, and where to find the class."""
    kind = type(origin)
    own = not kind.__module__.startswith("amaranth.") and inspect.cleandoc(kind.__doc__ or "")
    text = f"{kind.__module__}.{kind.__name__}" + (f": {own}" if own else "")
    lines = textwrap.wrap(" ".join(text.split()), LINE_LENGTH - 3)
    return "".join(f"// {line}\n" for line in lines).encode("ascii", "replace").decode()


def _recipe(fragment: Any, other_ports: dict[str, Any]) -> str:
    """What a block is made from. Converting is slow, and so is done once for all 64 lanes."""
    origin = _origin(fragment)
    attributes = {key: each for key, each in vars(origin).items() if "MustUse" not in key}
    children = [getattr(child, "type", None) for child, _, _ in fragment.subfragments]
    wires = [*map(id, other_ports.values())]
    return repr((id(type(origin)), attributes, wires, children, fragment.statements))


def _origin(fragment: Any) -> Any:
    """The object that a fragment was elaborated from, seen through any control inserters."""
    components = (each for each in fragment.origins if isinstance(each, wiring.Component))
    return next(components, fragment.origins[0])


def _declared_ports(origin: Any) -> dict[str, Any]:
    members = origin.signature.flatten(origin) if isinstance(origin, wiring.Component) else ()
    ports = {"_".join(map(str, path)): Value.cast(port) for path, _, port in members}
    wires = {label: port for label, port in ports.items() if len(port) and hasattr(port, "init")}
    return dict(zip(map(NameTable().claim, wires), wires.values(), strict=True))


def _other_ports(design: Any, fragment: Any, declared: dict[str, Any]) -> dict[str, Any]:
    """Whatever else crosses the boundary, such as clock and reset."""
    known = {id(signal) for signal in declared.values()}
    others, scope = {}, NameTable(declared)
    for signal in design.fragments[fragment].used_signals:
        if design.signal_lca[signal] is not fragment and id(signal) not in known and len(signal):
            others[scope.claim(signal.name)] = signal
    return dict(sorted(others.items()))
