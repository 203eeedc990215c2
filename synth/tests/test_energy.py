"""The gate-level measure, against a library small enough to work out by hand."""

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from dstc_synth.area.cells import measure
from dstc_synth.area.generic_cells import generic_liberty
from dstc_synth.energy.cells import CellPower
from dstc_synth.energy.gates import COPIES, Gates
from dstc_synth.export.chip import SCRATCHPAD
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.verilog import export

UNITS = 'library (x) { time_unit : "1ps"; leakage_power_unit : "1nW"; nom_voltage : 2;\n'
NAND = f"""{UNITS}capacitive_load_unit (1, ff);
power_lut_template (both) {{
  variable_1 : total_output_net_capacitance; variable_2 : input_transition_time;
  index_1 ("0, 10"); index_2 ("0, 200");
}}
cell ("nand") {{
  cell_leakage_power : 500;
  pin ("A") {{ capacitance : 3; internal_power () {{ rise_power (scalar) {{ values ("4"); }} }} }}
  pin ("Y") {{
    function : "!(A*B)";
    internal_power () {{
      rise_power ("both") {{ values ("10, 30", \\
                                     "50, 70"); }}
      fall_power ("both") {{ values ("2, 2", "2, 2"); }}
    }}
  }}
}} }}"""


def test_a_cells_figures_by_hand():
    power = CellPower(NAND)
    assert power.toggle("nand", "A") == pytest.approx((4 + 3 * 2**2 / 2) / 1000)
    assert power.toggle("nand", "Y", load_pf=0.005) == pytest.approx((40 + 2) / 2 / 1000)
    assert power.leakage("nand", ns=4) == pytest.approx(500e-9 * 4e-9 * 1e12)
    assert power.truth_table("nand", "Y", ["A", "B"]) == [1, 1, 1, 0]


def group(kind, supply, content):
    return f"{kind} () {{ related_pg_pin : {supply}; {content} }}"


def energies(supply, rise, fall):
    tables = (
        f'rise_power (scalar) {{ values ("{rise}"); }} fall_power (scalar) {{ values ("{fall}"); }}'
    )
    return group("internal_power", supply, tables)


@pytest.mark.parametrize(
    ("mean", "nanowatts"), [("", 21), (group("leakage_power", "VDD", "value : 25;"), 26)]
)
def test_a_cell_with_figures_for_each_supply_pin(mean, nanowatts):
    """As in ASAP7, which also leaves out the semicolon after some areas."""
    power = CellPower(f"""{UNITS}capacitive_load_unit (1, ff);
    cell (inv) {{
      area : 0.04
      {group("leakage_power", "VDD", 'when : "A"; value : 10;')}
      {group("leakage_power", "VDD", 'when : "!A"; value : 30;')}
      {group("leakage_power", "VSS", "value : 1;")} {mean}
      pin (Y) {{ {energies("VDD", 8, -2)} {energies("VDD", 12, -2)} {energies("VSS", -1, 7)} }}
    }} }}""")
    assert power.toggle("inv", "Y") == pytest.approx((4 + 3) / 1000)
    assert power.leakage("inv", ns=1000) == pytest.approx(nanowatts / 1000)


class Accumulator(wiring.Component):
    def __init__(self):
        super().__init__({"add": In(1), "i": In(8), "o": Out(8)})

    def elaborate(self, platform):
        m, total = Module(), Signal(8, reset_less=True)
        with m.If(self.add):
            m.d.sync += total.eq(total + self.i)
        m.d.comb += self.o.eq(total)
        return m


@pytest.fixture
def library(tmp_path):
    """Only a flip-flop's clock pin costs anything: 1 pJ an edge."""
    text = generic_liberty().replace("library (generic) {", UNITS.replace("1ps", "1ns"))
    text = text.replace("clock : true;", "clock : true; capacitance : 0.5;")
    (path := tmp_path / "cells.lib").write_text(text.replace("0.002", "1e-9"))
    return path


@pytest.fixture
def library_in_two_files(library):
    """The second has the flip-flop, which inverts as ASAP7's does, and a voltage of its own."""
    logic, clocked = library.read_text().split("cell (dff)")
    library.write_text(logic.replace("nom_voltage : 2", "nom_voltage : 1") + "}")
    header = logic.partition("cell (")[0]
    clocked = clocked.replace('next_state : "D"', 'next_state : "!D"')
    (second := library.with_name("clocked.lib")).write_text(f"{header}cell (dff){clocked}")
    return [library, second]


@pytest.mark.parametrize(
    ("files", "flavour"),
    [
        ("library", Flavour.ASIC),
        ("library", Flavour.GATED),
        ("library_in_two_files", Flavour.GATED),
    ],
)
def test_each_copy_computes_its_own_sums_and_pays_for_its_own_clock(files, flavour, request):
    library = request.getfixturevalue(files)
    gates = Gates(measure(export(Accumulator(), "top", flavour), "top", library))
    random, cycles = np.random.default_rng(0), 20
    adds, terms = (random.integers(end, size=(cycles, COPIES, 1)) for end in (2, 256))
    gates.watched[:-1] = True
    for add, term in zip(adds, terms, strict=True):
        gates.put("add", add)
        gates.put("i", term >> np.arange(8) & 1)
        gates.settle()
        gates.tick()
    gates.settle()
    assert np.array_equal(gates.get("o") @ (1 << np.arange(8)), (adds * terms).sum((0, 2)) % 256)
    pulses = adds.sum(axis=(0, 2)) if flavour is Flavour.GATED else cycles
    expected = gates.watched * pulses * 2 * 8
    assert sum(gates.energy().values()) == pytest.approx(expected, abs=1e-3)


class Recorder(wiring.Component):
    """Writes the bytes of `i` under `strobes`, and gives the word at `source`, inverted."""

    i: In(16)
    strobes: In(2)
    target: In(2)
    source: In(2)
    o: Out(16)

    def elaborate(self, platform):
        m = Module()
        m.submodules.ram = ram = memory.Memory(shape=16, depth=4, init=[], attrs={SCRATCHPAD: 1})
        write, read = ram.write_port(granularity=8), ram.read_port()
        m.d.comb += [write.en.eq(self.strobes), write.addr.eq(self.target), write.data.eq(self.i)]
        m.d.comb += [read.addr.eq(self.source), self.o.eq(~read.data)]
        return m


def test_each_copy_has_a_ram_of_its_own(library):
    gates = Gates(measure(export(Recorder(), "top", Flavour.GATED), "top", library))
    random, words, copies = np.random.default_rng(0), np.zeros((COPIES, 4, 16), int), range(COPIES)
    for _ in range(20):
        given = {
            p: random.integers(2, size=(COPIES, gates.width(p)))
            for p in ("i", "strobes", "target", "source")
        }
        for port, bits in given.items():
            gates.put(port, bits)
        gates.settle()
        gates.tick()
        gates.settle()
        assert np.array_equal(1 - gates.get("o"), words[copies, given["source"] @ (1, 2)])
        target = copies, given["target"] @ (1, 2)
        words[target] = np.where(given["strobes"].repeat(8, 1), given["i"], words[target])
