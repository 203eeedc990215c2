"""RTLIL with one module for each distinct component, and the ports that its signature declares.

Amaranth would emit a module for every instance, with ports inferred from the flat netlist and named
like `port$1021$0`. This is the only file that reaches below Amaranth's public interface.
"""

import gc
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from amaranth.back import rtlil  # type: ignore[attr-defined]
from amaranth.hdl import Fragment, Instance, Value
from amaranth.hdl._ir import Design
from amaranth.lib import wiring

_PLACEHOLDER = "unnamed_module"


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
def to_rtlil(component: wiring.Component, name: str) -> str:
    """The top module is `name`; the others are `name`, an underscore, and their class's name."""
    fragment: Any = Fragment.get(component, None)
    ports = {label: (signal, None) for label, signal in _declared_ports(component).items()}
    design = fragment.prepare(ports, hierarchy=(name,))
    names: dict[str, str] = {}  # by the module's text
    variants: Counter[str] = Counter()
    converted: dict[str, tuple[str, set[str]]] = {}  # name and outputs, by the block's `_recipe`

    def instantiate_children(fragment: Any) -> None:
        fragment.subfragments = [
            (instantiate(child) if type(child) is Fragment else child, label, source)
            for child, label, source in fragment.subfragments
        ]

    def convert(fragment: Any, ports: list[Any]) -> str:
        alone = Design(fragment, ports, hierarchy=(_PLACEHOLDER,))
        text: str = rtlil.convert_fragment(alone, emit_src=False)[0]
        # A wire named `x[3]` clashes with bit 3 of `x`, and crashes Yosys's FPGA flows.
        return re.sub(r"(?<=\S)\[(\d+)\]", r".\1", text).replace("attribute \\top 1\n", "")

    def define(fragment: Any, ports: dict[str, Any]) -> tuple[str, set[str]]:
        text = convert(fragment, [(label, signal, None) for label, signal in ports.items()])
        if text not in names:
            kind = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(_origin(fragment)).__name__).lower()
            variants[kind] += 1
            names[text] = f"{name}_{kind}" + (f"_{variants[kind]}" if variants[kind] > 1 else "")
        outputs = re.findall(r"^ *wire .*\boutput \d+ +(?:signed +)?\\(\S+)$", text, re.M)
        return names[text], set(outputs)

    def instantiate(fragment: Any) -> Instance:
        declared = _declared_ports(_origin(fragment))
        others = _other_ports(design, fragment, declared)
        ports = others | declared
        instantiate_children(fragment)
        if (recipe := _recipe(fragment, others)) not in converted:
            converted[recipe] = define(fragment, ports)
        module, outputs = converted[recipe]
        wires = (("o" if label in outputs else "i", label, wire) for label, wire in ports.items())
        return Instance(module, *wires)

    instantiate_children(design.fragment)
    top = convert(design.fragment, design.ports)
    modules = {top: name, **names}
    return "".join(text.replace(_PLACEHOLDER, label) for text, label in modules.items())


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
    return {label: port for label, port in ports.items() if len(port) and hasattr(port, "init")}


def _other_ports(design: Any, fragment: Any, declared: dict[str, Any]) -> dict[str, Any]:
    """Whatever else crosses the boundary, such as clock and reset."""
    known = {id(signal) for signal in declared.values()}
    others: dict[str, Any] = {}
    for signal in design.fragments[fragment].used_signals:
        if design.signal_lca[signal] is not fragment and id(signal) not in known and len(signal):
            label = re.sub(r"\W", "_", signal.name) or "wire"
            while label in declared or label in others:
                label += "_"
            others[label] = signal
    return dict(sorted(others.items()))
