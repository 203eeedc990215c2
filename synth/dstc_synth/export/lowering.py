"""From Amaranth's netlist of bits to a circuit of words that bear their names in the source.

This file and `hierarchy` alone reach below Amaranth's public interface.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby, pairwise
from typing import Any, NamedTuple, TypeAlias

from amaranth.hdl import _ir, _nir

from dstc_model.errors import InputError

from .circuit import (
    CONSTANT,
    COPY,
    DRIVEN,
    HIGH,
    INPUT,
    LOW,
    READ,
    REGISTER,
    Bit,
    Bits,
    Circuit,
    Memory,
    ModuleInstance,
    Node,
    Read,
    Write,
    constant,
    sole_run,
    value_of,
)

Nets: TypeAlias = tuple[int, ...]
_CELL_SHIFT = 16
"""A net is its cell's index, followed by this many bits of its place there."""
_ALWAYS = 1


class _Name(NamedTuple):
    text: str
    local: bool
    """It is worth a wire of its own, even where it names only a slice or a concatenation."""
    state: Callable[[int], str] | None
    """Of a state machine: each value's name, a slash and the value."""


class _Assignment(NamedTuple):
    arms: Nets
    """Of the switches around it, from the outside in."""
    value: Bits


def lower(design: Any) -> Circuit:
    """Of a design whose children are all instances and memories."""
    return _Lowering(design).circuit


class _Lowering:
    """Cells may refer to later ones, so all nodes are made before any gets its operands."""

    def __init__(self, design: Any) -> None:
        netlist = _netlist(design)
        self.circuit, self._cells = Circuit(), netlist.cells
        self._names = _names(design, netlist)
        self._bit: dict[int, Bit] = dict(enumerate(CONSTANT.bits))
        self._aliases: dict[Nets, Node] = {}
        self._memories: dict[int, Memory] = {}
        self._later: list[Callable[[], None]] = []
        self._clocked = {
            cell.data[0] >> _CELL_SHIFT
            for cell in self._cells
            if _kind(cell) == "FlipFlop" and self._own_assignments(cell)
        }
        for index, cell in enumerate(self._cells):
            self._add(index << _CELL_SHIFT, cell)
        self._name_results()
        for connect in self._later:
            connect()
        self.circuit.outputs = {name: self._bits(v) for name, v in netlist.top.ports_o.items()}

    def _add(self, base: int, cell: Any) -> None:
        if getattr(cell, "clk_edge", "pos") != "pos" or getattr(cell, "arst", 0):
            raise _unsupported("a falling edge or an asynchronous reset")
        match _kind(cell):
            case "Top":
                for name, (start, width) in cell.ports_i.items():
                    self.circuit.inputs[name] = node = self._node(INPUT, start, width)
                    node.name = name
            case "Operator":
                self._operator(base, cell)
            case "Part":
                self._part(base, cell)
            case "AssignmentList":
                for start, end in _fields(cell):
                    node = self._node(COPY, base + start, end - start)
                    self._later.append(partial(self._assign, node, base, start, end))
            case "FlipFlop":
                self._register(base, cell)
            case "Instance":
                self._instance(base, cell)
            case "Memory":
                memory = Memory(cell.name, cell.width, cell.depth, cell.init, cell.attributes)
                self.circuit.memories.append(memory)
                self._memories[base >> _CELL_SHIFT] = memory
            case "SyncWritePort":
                self._later.append(partial(self._write_port, cell))
            case "AsyncReadPort" | "SyncReadPort":
                self._read_port(base, cell)
            case "Matches" | "PriorityMatch":
                pass  # read by the assignments under them
            case other:
                raise _unsupported(f"a cell of the kind {other}")

    def _node(self, operator: str, first: int, width: int, *operands: Nets) -> Node:
        """The node that drives `width` nets from `first` on."""
        node, nets = Node(operator, width), range(first, first + width)
        self._bit.update(zip(nets, node.bits, strict=True))
        if operator in (DRIVEN, REGISTER) and (name := self._names.get(tuple(nets))):
            node.name = name.text
        self._later.append(lambda: node.operands.extend(map(self._bits, operands)))
        return node

    def _bits(self, nets: Nets) -> Bits:
        """By way of a named wire, if the source has one for just these nets."""
        bits, core = tuple(map(self._bit.__getitem__, nets)), _unextended(nets)
        name = self._names.get(core)
        if not name or not name.local or bits[: len(core)] == bits[0][0].bits:
            return bits
        if core not in self._aliases:
            self._aliases[core] = Node(COPY, len(core), [bits[: len(core)]], name.text)
        return self._aliases[core].bits + bits[len(core) :]

    def _name_results(self) -> None:
        """Whoever uses a computed bit gets it from the widest named wire that holds it."""
        for nets in sorted(self._names, key=len, reverse=True):
            run = sole_run(bits := tuple(map(self._bit.__getitem__, nets)))
            if run and not run.node.name:
                wire = Node(COPY, len(nets), [bits], self._names[nets].text)
                self._bit.update(zip(nets, wire.bits, strict=True))

    def _operator(self, base: int, cell: Any) -> None:
        operator, operands = cell.operator, cell.inputs
        if operator[1:] in ("//", "%"):
            raise _unsupported("a division")
        if not cell.width:
            return
        if not operands[0]:  # a test of no bits
            self._node(COPY, base, 1, (int(operator in ("r&", "==") or "=" in operator[2:]),))
        elif operator in ("u>>", "s>>") and max(operands[1], default=0) <= _ALWAYS:
            distance = sum(bit << n for n, bit in enumerate(operands[1]))
            fill = (operands[0][-1] if operator == "s>>" else 0,) * cell.width
            self._node(COPY, base, cell.width, (*operands[0][distance:], *fill)[: cell.width])
        elif operator == "<<" and not operands[1]:
            self._node(COPY, base, cell.width, operands[0])
        else:
            self._node(operator, base, cell.width, *operands)

    def _part(self, base: int, cell: Any) -> None:
        """The low bits of a shift."""
        fill = (cell.value[-1] if cell.value_signed else 0,) * (cell.width - len(cell.value))
        shift = Node("s>>" if cell.value_signed else "u>>", len(cell.value) + len(fill))
        self._bit.update(zip(range(base, base + cell.width), shift.bits, strict=False))

        def connect() -> None:
            offset, spare = self._bits(cell.offset) or LOW, (cell.stride - 1).bit_length()
            if cell.stride == 1 << spare:
                distance = LOW * spare + offset
            else:
                width = len(offset) + spare
                factors = offset + LOW * spare, constant(cell.stride, width)
                distance = self.circuit.make("*", width, *factors)
            shift.operands += [self._bits((*cell.value, *fill)), distance]

        self._later.append(connect)

    def _own_assignments(self, register: Any) -> Any:
        source = self._cells[register.data[0] >> _CELL_SHIFT]
        own = _kind(source) == "AssignmentList" and source.src_loc == register.src_loc
        return source if own and len(source.default) == len(register.data) else None

    def _register(self, base: int, cell: Any) -> None:
        """One for each field that is assigned apart, since each may get a clock of its own."""
        whole = self._names.get(tuple(range(base, base + len(cell.data))))
        assignments = self._own_assignments(cell)
        for start, end in _fields(assignments) if assignments else [(0, len(cell.data))]:
            node = self._node(
                REGISTER, base + start, end - start, (cell.clk,), cell.data[start:end]
            )
            node.name = node.name or (f"{whole.text}_{end - 1}_{start}" if whole else "held")
            node.initial = cell.init >> start & (1 << node.width) - 1
            self.circuit.registers.append(node)

    def _instance(self, base: int, cell: Any) -> None:
        outputs = {port: self._node(DRIVEN, base + a, n) for port, (a, n) in cell.ports_o.items()}
        instance = ModuleInstance(cell.type, cell.name, {}, outputs)
        self.circuit.instances.append(instance)
        self._later.append(
            lambda: instance.inputs.update((p, self._bits(v)) for p, v in cell.ports_i.items())
        )

    def _write_port(self, cell: Any) -> None:
        clock, address, start = self._bits((cell.clk,)), self._bits(cell.addr), 0
        for enable, group in groupby(cell.en):
            end = start + len(list(group))
            write = Write(
                clock, self._bits((enable,)), address, start, self._bits(cell.data[start:end])
            )
            self._memories[cell.memory].writes.append(write)
            start = end

    def _read_port(self, base: int, cell: Any) -> None:
        memory = self._memories[cell.memory]
        if _kind(cell) == "AsyncReadPort":
            memory.reads.append(Read(self._node(READ, base, cell.width, cell.addr)))
            return
        if cell.transparent_for:
            raise _unsupported("a transparent read port")
        word, register = Node(READ, cell.width), self._node(REGISTER, base, cell.width, (cell.clk,))
        register.name = f"{memory.name}_data"
        self.circuit.registers.append(register)

        def connect() -> None:
            enable = self._bits((cell.en,))
            word.operands.append(self._bits(cell.addr))
            register.operands.append(self.circuit.choice(enable, word.bits, register.bits))
            memory.reads.append(Read(word, register, enable))

        self._later.append(connect)

    def _assign(self, node: Node, base: int, start: int, end: int) -> None:
        cell = self._cells[base >> _CELL_SHIFT]
        assignments = [
            _Assignment(
                self._arms(each.cond), self._bits(each.value[start - each.start :][: end - start])
            )
            for each in cell.assignments
            if each.start <= start < each.start + len(each.value)
        ]
        choose = self.circuit.choice if base >> _CELL_SHIFT in self._clocked else self.circuit.logic
        node.operands.append(
            self._execute(assignments, self._bits(cell.default[start:end]), choose)
        )

    def _arms(self, condition: int) -> Nets:
        if condition == _ALWAYS:
            return ()
        return (*self._arms(self._cells[condition >> _CELL_SHIFT].en), condition)

    def _execute(
        self, assignments: list[_Assignment], value: Bits, choose: Callable[..., Bits]
    ) -> Bits:
        """What a field that holds `value` holds after these, as a tree of choices."""
        for switch, group in groupby(assignments, lambda a: a.arms and a.arms[0] >> _CELL_SHIFT):
            inside = list(group)
            if not switch:
                value = inside[-1].value
                continue
            tests, before = self._cells[switch].inputs, value
            taken: dict[int, list[_Assignment]] = {}
            for arms, assigned in inside:
                number = arms[0] - (switch << _CELL_SHIFT)
                taken.setdefault(number, []).append(_Assignment(arms[1:], assigned))
            # An arm that assigns nothing matters only where it can shadow a later one.
            numbers = range(max(taken) + 1)
            for number in sorted(taken if self._exclusive(tests[: len(numbers)]) else numbers)[
                ::-1
            ]:
                then = self._execute(taken.get(number, []), before, choose)
                value = choose(self._test(tests[number]), then, value)
        return value

    def _exclusive(self, tests: Nets) -> bool:
        if _ALWAYS in tests:
            return False
        patterns = [each for test in tests for each in self._cells[test >> _CELL_SHIFT].patterns]
        return "-" not in "".join(patterns) and len(set(patterns)) == len(patterns)

    def _test(self, net: int) -> Bits:
        if net == _ALWAYS:
            return HIGH
        cell, matched = self._cells[net >> _CELL_SHIFT], LOW
        for pattern in reversed(cell.patterns):
            digits = [(n, d) for n, d in zip(cell.value, pattern[::-1], strict=True) if d != "-"]
            nets, value = (
                tuple(n for n, _ in digits),
                sum(int(d) << n for n, (_, d) in enumerate(digits)),
            )
            matched = self.circuit.logic(self._equals(nets, value), HIGH, matched)
        return matched

    def _equals(self, nets: Nets, value: int) -> Bits:
        bits = self._bits(nets)
        if (known := value_of(bits)) is not None:
            return HIGH if known == value else LOW
        test, name = self.circuit.equals(bits, value), self._names.get(nets)
        if len(nets) > 1 and name and name.state:
            test[0][0].name = f"{name.text}_is_{name.state(value).partition('/')[0].lower()}"
        return test


def _netlist(design: Any) -> Any:
    """With one operator for all that are alike, and no gate that a constant decides.

    Amaranth's own `build_netlist` also seeks loops, which doubles the time. The tests do that.
    """
    netlist: Any = _nir.Netlist()
    _ir._emit_netlist(netlist, design)  # type: ignore[attr-defined]
    links = netlist.connections

    def source(net: int) -> int:
        while net in links:
            net = links[net]
        return net

    netlist.resolve_net, netlist.resolve_value = source, lambda nets: tuple(map(source, nets))
    firsts: dict[tuple[Any, ...], int] = {}
    for index, cell in enumerate(netlist.cells):
        if _kind(cell) != "Operator":
            continue
        base, key = index << _CELL_SHIFT, (cell.operator, *map(netlist.resolve_value, cell.inputs))
        match key:
            case "~", (0 | 1 as bit,):
                links[base] = 1 - bit
            case ("b" | "r|" | "r&" | "r^", (net,)) | ("&", (1,), (net,)) | ("&", (net,), (1,)):
                links[base] = net
            case ("|", (0,), (net,)) | ("|", (net,), (0,)):
                links[base] = net
            case _ if (first := firsts.setdefault(key, base)) != base:
                links.update((base + n, first + n) for n in range(cell.width))
        if links.get(base) == base:
            raise _unsupported("a loop of logic")
    netlist.resolve_all_nets()
    return netlist


def _kind(cell: Any) -> str:
    return type(cell).__name__


def _fields(assignments: Any) -> list[tuple[int, int]]:
    """The widest ranges of bits that are always assigned as a whole."""
    width = len(assignments.default)
    ends = {end for a in assignments.assignments for end in (a.start, a.start + len(a.value))}
    return list(pairwise(sorted({0, width} | {end for end in ends if end < width})))


def _unextended(nets: Nets) -> Nets:
    end = len(nets)
    while end and nets[end - 1] == 0:
        end -= 1
    return tuple(nets)[:end]


def _names(design: Any, netlist: Any) -> dict[Nets, _Name]:
    """The best name for each value that a signal, or a field of one, holds."""
    names: dict[Nets, _Name] = {}
    for signal, label, local in _labels(design, netlist):
        for path, field in netlist.signal_fields[signal].items():
            nets = _unextended(field.value)
            if nets not in names and max(nets, default=0) > _ALWAYS:
                text = "_".join(map(str, (label, *path)))
                names[nets] = _Name(
                    text, local, signal.decoder if label.endswith("_state") else None
                )
    return names


def _labels(design: Any, netlist: Any) -> Iterator[tuple[Any, str, bool]]:
    """Every signal, the most telling first, with its name and whether that is `local`."""
    own = [(signal, label, label in netlist.top.ports_i) for label, signal, _ in design.ports]
    children = [
        (signal, f"{design.fragments[child].name[-1]}_{label}", direction == "o")
        for child, _, _ in design.fragment.subfragments
        for label, (signal, direction) in getattr(child, "ports", {}).items()
    ]
    ports = {id(signal) for signal, _, _ in (*own, *children)}
    yield from (port for port in own if port[2])
    for signal in sorted(netlist.signal_fields, key=lambda signal: signal.duid):
        if id(signal) not in ports and signal.name and not signal.name.startswith("$"):
            yield signal, signal.name, True
    yield from (port for port in own if not port[2])
    yield from sorted(children, key=lambda port: not port[2])


def _unsupported(what: str) -> InputError:
    return InputError(f"the design has {what}, which cannot be exported; build it another way")
