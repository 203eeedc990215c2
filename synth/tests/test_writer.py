"""The Verilog writer against Amaranth's own simulator, on random circuits."""

import ast
import operator
import os
import re
from random import Random

import pytest
from amaranth import Array, Cat, ClockDomain, Const, Module, Mux, Shape, Signal
from amaranth.back import rtlil
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from dstc_hw.top import build_top
from dstc_model.config import Config
from dstc_model.errors import InputError
from dstc_synth import tools
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.verilog import export
from dstc_synth.tools.cache import source_files

FULL = bool(os.environ.get("DSTC_FULL"))
BINARY = [
    getattr(operator, name)
    for name in ("add", "sub", "mul", "and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge")
]
NAMES = "final", "x", "x", "a[1]", "2nd", "clk", "o", "größe"
CYCLES, WORDS = 60, 4


class RandomCircuit(wiring.Component):
    """Every kind of value and statement, at odd widths, signed and not, with awkward names."""

    def __init__(self, seed):
        self.random = Random(seed)
        super().__init__({"i": In(24), "o": Out(300)})

    def elaborate(self, platform):
        m, pick = Module(), self.random
        self.pool = [self.i[n : n + pick.randint(1, 8)] for n in range(0, 24, 3)]
        registers = [self.signal() for _ in range(8)]
        self.pool += registers
        m.submodules.ram = ram = memory.Memory(shape=8, depth=WORDS, init=[])
        write, read = ram.write_port(granularity=4), ram.read_port(domain="comb")
        filled = Signal(range(WORDS + 1))
        m.d.comb += [write.data.eq(self.i), write.addr.eq(filled), write.en.eq(-1)]
        with m.If(filled == WORDS):  # a chip's memory is unknown until then
            m.d.comb += [write.addr.eq(self.value(1)), write.en.eq(self.value(1))]
        with m.Else():
            m.d.sync += filled.eq(filled + 1)
        m.d.comb += read.addr.eq(self.value(1))
        wires = [Mux(filled == WORDS, read.data, 0)]
        for _ in range(12):
            self.pool.append(wires[-1])
            wires.append(self.signal())
            self.statements(m, "comb", wires[-1:], 2)
        for _ in range(6):
            self.statements(m, "sync", registers, 3)
        m.d.comb += self.o.eq(Cat(*registers, *wires))
        return m

    def signal(self):
        pick = self.random
        shape = Shape(pick.randint(1, 12), pick.random() < 0.3)
        return Signal(shape, name=pick.choice(NAMES), init=pick.randrange(1 << shape.width - 1))

    def value(self, depth):
        pick = self.random
        if not depth:
            return Const(pick.randint(-3, 9)) if pick.random() < 0.15 else pick.choice(self.pool)
        a, b, c = (self.value(pick.randrange(depth)) for _ in range(3))
        small = b.as_unsigned()[:3]
        whole = a if isinstance(a, Signal) else a[:]  # the simulator loses other values' signs
        return pick.choice(
            [
                *[lambda: pick.choice(BINARY)(a, b)] * 6,
                lambda: pick.choice([~a, -a, a.any(), a.all(), a.xor(), a.as_signed(), abs(a)]),
                lambda: pick.choice([a << small, a >> small, a << 2, a >> 2, a.replicate(3)]),
                lambda: pick.choice([whole.bit_select(small, 3), whole.word_select(small, 3)]),
                lambda: pick.choice([Cat(a, b), a[pick.randrange(len(a)) :], a[:0].all()]),
                lambda: pick.choice([Mux(a, b, c), Array([a, c])[small[0]], a.matches(0)]),
            ]
        )()

    def statements(self, m, domain, targets, depth):
        pick = self.random
        kind = pick.choice(["assign", "if", "if", "switch"]) if depth else "assign"
        if kind == "assign":
            whole = pick.choice(targets)
            parts = whole[pick.randrange(len(whole)) :], whole.bit_select(self.i[:2], 2)
            kept = Mux(self.value(0), self.value(1), whole) if domain == "sync" else self.value(1)
            m.d[domain] += pick.choice([whole, whole, *parts]).eq(
                pick.choice([self.value(3), kept])
            )
            return

        def fill(*arms):
            for arm in arms[: pick.randint(1, len(arms))]:
                with arm():
                    for _ in range(pick.choice([0, 1, 1, 2])):
                        self.statements(m, domain, targets, depth - 1)

        if kind == "if":
            fill(
                lambda: m.If(self.value(1).as_unsigned()),
                lambda: m.Elif(self.value(1).as_unsigned()),
                m.Else,
            )
        else:
            patterns = pick.choice([[0, 1, 2, 5, 6], ["1-0", 4, "--1"]])
            with m.Switch(self.i[pick.randrange(20) :][:3]):
                fill(*(lambda each=each: m.Case(each) for each in patterns), m.Default)


def by_amaranth(seed, inputs):
    simulator, outputs = Simulator(circuit := RandomCircuit(seed)), []

    async def bench(context):
        for each in inputs:
            context.set(circuit.i, each)
            outputs.append(context.get(circuit.o))
            await context.tick()

    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return outputs


def by_icarus(verilog, inputs, folder):
    scan = ", .test_enable(1'b0)" * ("test_enable" in verilog)
    steps = "".join(f'i = {each}; #1 $display("%h", o); clk = 1; #1 clk = 0;\n' for each in inputs)
    bench = f"""module bench; reg clk, rst; reg [23:0] i; wire [299:0] o;
        top dut(.clk(clk), .rst(rst), .i(i), .o(o){scan});
        initial begin #1 {{clk, rst}} = 1; #1 clk = 1; #1 {{clk, rst}} = 0;\n{steps}end endmodule"""
    (folder / "top.v").write_text(verilog)
    (folder / "bench.v").write_text(bench)
    tools.run("iverilog", ["-g2005", "-o", "tb", "top.v", "bench.v"], folder)
    return [int(line, 16) for line in tools.run("vvp", ["tb"], folder).split()]


@pytest.mark.parametrize("seed", range(100 if FULL else 6))
def test_random_circuits_do_what_amaranth_simulates(seed, tmp_path):
    inputs = Random(seed).choices(range(1 << 24), k=CYCLES)
    expected = by_amaranth(seed, inputs)
    assert len(set(expected)) > 2
    for flavour in Flavour.PLAIN, Flavour.GATED:
        assert by_icarus(export(RandomCircuit(seed), "top", flavour), inputs, tmp_path) == expected


class Counter(wiring.Component):
    """Counts up to its limit."""

    def __init__(self, limit):
        self._limit = limit
        layout = data.StructLayout({"go": 1, "step": 3})
        super().__init__({"command": In(layout), "total": Out(8)})

    def elaborate(self, platform):
        m = Module()
        count = Signal(8)
        full = Signal()
        m.d.comb += [full.eq(count >= self._limit), self.total.eq(count)]
        with m.If(self.command.go & ~full):
            m.d.sync += count.eq(count + self.command.step)
        return m


class Wrapper(wiring.Component):
    def __init__(self, build):
        self.build = build
        super().__init__({"i": In(4), "o": Out(8)})

    def elaborate(self, platform):
        self.build(m := Module(), self.i, self.o)
        return m


def test_a_block_reads_like_its_source():
    def build(m, i, o):
        m.submodules.counter = counter = Counter(200)
        m.d.comb += [counter.command.eq(i), o.eq(counter.total)]

    text = export(Wrapper(build), "top", Flavour.ASIC)
    assert re.search(r"Counter: Counts up to its limit.\nmodule top_counter__limit200\(", text)
    assert "wire full = count >= 8'hc8;" in text
    assert "else if (command_go & ~full) count <= count + {5'd0, command_step};" in text


def test_what_cannot_be_written_is_refused():
    def falling(m, i, o):
        m.domains.sync = ClockDomain(clk_edge="neg")
        m.d.sync += o.eq(i)

    def dividing(m, i, o):
        m.d.comb += o.eq(i // 3)

    for build, cause in (falling, "a falling edge"), (dividing, "a division"):
        with pytest.raises(InputError, match=cause):
            export(Wrapper(build), "top")


def test_amaranth_can_name_every_signal_of_the_hardware():
    """It finds no name for `a` in `a, b = Signal(), Signal()`, and the Verilog would have none."""
    nameless = []
    for path in source_files("dstc_hw"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        assignments = (node for node in nodes if isinstance(node, ast.Assign | ast.AnnAssign))
        assigned = {node.value for node in assignments}
        nameless += [
            f"{path.name}:{call.lineno}"
            for call in nodes
            if isinstance(call, ast.Call) and ast.unparse(call.func) in ("Signal", "Signal.like")
            if call not in assigned and "name" not in (each.arg for each in call.keywords)
        ]
    assert not nameless


@pytest.mark.parametrize("top", ["core", "accelerator"][: 1 + FULL])
def test_no_bit_is_in_a_loop(top):
    """Which the waiver of UNOPTFLAT promises, and Amaranth's own back end checks."""
    design = build_top(Config.of(top=top, array="2x2", tile=4, window=2, dtype="int8"))
    assert rtlil.convert(design)
