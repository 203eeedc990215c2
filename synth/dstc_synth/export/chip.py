"""What a circuit needs on a chip: no initial values, RAM macros, clock gates and latches."""

from collections import defaultdict
from functools import cache

from .circuit import (
    CHOICE,
    COPY,
    DRIVEN,
    GATE,
    HIGH,
    INPUT,
    LOW,
    REGISTER,
    Bits,
    Circuit,
    Memory,
    ModuleInstance,
    Node,
    sole_run,
)
from .macros import RAM_PARAMETERS, TEST_ENABLE

SCRATCHPAD = "dstc_scratchpad"
"""The attribute of a memory that a chip would build as SRAM."""
MIN_GATED = 4
"""The fewest flip-flops that are given a clock gate."""
MIN_LATCHED = 8
"""The fewest words of a memory whose latches save more than their write register costs."""


def for_a_chip(circuit: Circuit, ram: str) -> None:
    """Each scratchpad becomes an instance of the module `ram`."""
    for register in circuit.registers:
        register.initial = None
    for memory in list(circuit.memories):
        memory.initial, scratchpad, memory.attributes = None, SCRATCHPAD in memory.attributes, {}
        if scratchpad:
            circuit.memories.remove(memory)
            circuit.instances.append(_macro(circuit, memory, ram))


def _macro(circuit: Circuit, memory: Memory, ram: str) -> ModuleInstance:
    ((word, data, read_enable),), (first, *_) = memory.reads, memory.writes
    assert data, "a scratchpad's read port is registered"
    assert all((w.address, len(w.data)) == (first.address, len(first.data)) for w in memory.writes)
    circuit.registers.remove(data)
    data.operator, data.operands = DRIVEN, []
    inputs = {
        "clk": first.clock,
        "write_enable": sum((write.enable for write in memory.writes), ()),
        "write_address": first.address or LOW,
        "write_data": sum((write.data for write in memory.writes), ()),
        "read_enable": read_enable,
        "read_address": word.operands[0] or LOW,
    }
    sizes = memory.width, memory.depth, len(inputs["read_address"]), len(memory.writes)
    parameters = dict(zip(RAM_PARAMETERS, sizes, strict=True))
    return ModuleInstance(ram, memory.name, inputs, {"read_data": data}, parameters)


def gate_clocks(circuit: Circuit, gated_modules: set[str], latches: bool) -> None:
    """Registers that load under one condition share a clock gate, and lose their multiplexers.

    The circuit gets a test enable if it has a gate, or an instance of one of `gated_modules`.
    """
    while circuit.memories:
        memory = circuit.memories.pop(0)
        suits = memory.depth >= MIN_LATCHED and len(memory.writes) == 1
        _read_from(
            circuit, memory, (_latches if latches and suits else _registers)(circuit, memory)
        )
    needed = circuit.needed_widths()
    groups: dict[tuple[Bits, Bits], dict[Node, Bits]] = defaultdict(dict)
    for register in filter(needed.__contains__, circuit.registers):
        enable, value = _loading(circuit, register)
        if value and enable != HIGH:
            groups[register.operands[0], enable][register] = value
    gated = {key: each for key, each in groups.items() if sum(r.width for r in each) >= MIN_GATED}
    for (clock, enable), values in gated.items():
        gate = Node(GATE, 1, [clock, enable], f"{next(iter(values)).name}_clk")
        for register, value in values.items():
            register.operands = [gate.bits, value]

    children = [each for each in circuit.instances if each.module in gated_modules]
    if children or any(node.operator == GATE for node in circuit.needed_widths()):
        circuit.inputs[TEST_ENABLE] = test = Node(INPUT, 1, name=TEST_ENABLE)
        for child in children:
            child.inputs[TEST_ENABLE] = test.bits


def _loading(circuit: Circuit, register: Node) -> tuple[Bits, Bits]:
    """When the register takes a new value, and that value. It is empty if there never is one."""

    @cache
    def split(bits: Bits) -> tuple[Bits, Bits]:
        if bits == register.bits:
            return LOW, ()
        run = sole_run(bits)
        if not run or run.node.operator not in (COPY, CHOICE):
            return HIGH, bits
        values = run.node.operands[run.node.operator == CHOICE :]
        enables, loads = zip(*(split(v[run.start :][: run.width]) for v in values), strict=True)
        if set(enables) == {HIGH}:
            return HIGH, bits
        if run.node.operator == COPY:
            return enables[0], loads[0]
        condition = run.node.operands[0]
        value = circuit.choice(condition, *loads) if all(loads) else loads[0] or loads[1]
        return circuit.logic(condition, *enables), value

    return split(register.operands[1])


def _registers(circuit: Circuit, memory: Memory) -> list[Node]:
    """A register for each word, since a clock can only be gated for a register."""
    words = [Node(REGISTER, memory.width, name=f"{memory.name}_{n}") for n in range(memory.depth)]
    circuit.registers += words
    for number, word in enumerate(words):
        value = word.bits
        for _, enable, address, start, data in memory.writes:
            chosen = circuit.both(enable, circuit.equals(address, number))
            value = circuit.choice(chosen, value[:start] + data + value[start + len(data) :], value)
        word.operands = [memory.writes[0].clock, value]
    return words


def _latches(circuit: Circuit, memory: Memory) -> list[Node]:
    """One register takes the data of every write, and the word's latch then opens for half a cycle.

    So a word changes just after the clock's rising edge, as a register would.
    """
    ((clock, enable, address, _, data),) = memory.writes
    written = Node(REGISTER, memory.width, name=f"{memory.name}_written")
    written.operands = [clock, circuit.choice(enable, data, written.bits)]
    words = []
    for number in range(memory.depth):
        name, chosen = f"{memory.name}_{number}", circuit.equals(address, number)
        gate = Node(GATE, 1, [clock, circuit.both(enable, chosen)], f"{name}_clk")
        words.append(Node(REGISTER, memory.width, [gate.bits, written.bits], name, latch=True))
    circuit.registers += written, *words
    return words


def _read_from(circuit: Circuit, memory: Memory, words: list[Node]) -> None:
    for read, _, _ in memory.reads:
        level = [word.bits for word in words]
        for bit in read.operands[0]:
            pairs = (level[n : n + 2] for n in range(0, len(level), 2))
            level = [circuit.choice((bit,), pair[-1], pair[0]) for pair in pairs]
        read.operator, read.operands = COPY, level
