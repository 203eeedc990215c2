"""The area flows, on a tiny library in which every gate takes 0.1 ns whatever its load."""

import gzip
import json
import re

import pytest
from amaranth import Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

import dstc
from dstc.studies import cells
from dstc_hw.core.merger import Bank
from dstc_synth import tools
from dstc_synth.area.cells import measure
from dstc_synth.export.chip import SCRATCHPAD
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.verilog import export
from dstc_synth.tools.programs import find_program

SMALL = ("--engine", "dense", "--array", "2x2", "--dtype", "int8")
ROUTED = "--target", "ecp5", "--place-and-route"


def arc(pin, delay, kind="combinational"):
    sense = "timing_sense : non_unate;\n"
    row = f'"{delay}, {delay + 0.0005}, {delay + 0.001}"'  # ABC needs some slope against the load
    tables = ("cell_rise", "cell_fall", "rise_transition", "fall_transition")
    values = "".join(f"{table} (t) {{ values ({row}, {row}); }}\n" for table in tables)
    return f'timing () {{ related_pin : "{pin}"; timing_type : {kind};\n{sense}{values}}}\n'


def gate(name, area, function):
    pins = [pin for pin in "AB" if pin in function]
    inputs = "".join(f"pin ({pin}) {{ direction : input; capacitance : 0.002; }}\n" for pin in pins)
    arcs = "".join(arc(pin, 0.1) for pin in pins)
    output = f'pin (Y) {{ direction : output; function : "{function}";\n{arcs}}}\n'
    return f"cell ({name}) {{ area : {area};\n{inputs}{output}}}\n"


FLIP_FLOP = f"""cell (dff) {{ area : 20;
ff (IQ, IQN) {{ clocked_on : "CK"; next_state : "D"; }}
pin (CK) {{ direction : input; clock : true; }}
pin (D) {{ direction : input;
timing () {{ related_pin : "CK"; timing_type : setup_rising;
rise_constraint (scalar) {{ values ("0.05"); }}
fall_constraint (scalar) {{ values ("0.05"); }} }} }}
pin (Q) {{ direction : output; function : "IQ"; {arc("CK", 0.3, "rising_edge")} }} }}
"""
NAND = gate("nand2", 4, "!(A&B)")
TINY = f"""library (tiny) {{
delay_model : table_lookup;
time_unit : "1ns";
capacitive_load_unit (1, pf);
lu_table_template (t) {{
variable_1 : input_net_transition; variable_2 : total_output_net_capacitance;
index_1 ("0.001, 1"); index_2 ("0.001, 0.5, 1"); }}
/* cell (ghost) {{ area : 1; }} */
{gate("inv", 3, "!A")}{gate("buffer", 5, "A")}{NAND}{gate("nor2", 6, "!(A|B)")}{FLIP_FLOP}}}
"""


def measure_component(component, liberty=None, clock_gating=False, opensta=False):
    verilog = export(component, "top", Flavour.GATED if clock_gating else Flavour.ASIC)
    return measure(verilog, "top", liberty, opensta)


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "tiny.lib").write_text(TINY)
    return tmp_path / "tiny.lib"


class Nand(wiring.Component):
    a: In(1)
    b: In(1)
    y: Out(1)

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.y.eq(~(self.a & self.b))
        return m


class Chains(wiring.Component):
    """One register, then `width` chains of `depth` gates, each a module, then registers."""

    def __init__(self, width, depth):
        self.width, self.depth = width, depth
        super().__init__({"a": In(1), "b": In(width * depth), "y": Out(width)})

    def elaborate(self, platform):
        m = Module()
        first, last = Signal(reset_less=True), Signal(self.width, reset_less=True)
        m.d.sync += first.eq(self.a)
        m.d.comb += self.y.eq(last)
        for chain in range(self.width):
            wire = first
            for index in range(chain * self.depth, (chain + 1) * self.depth):
                m.submodules[f"nand{index}"] = nand = Nand()
                m.d.comb += [nand.a.eq(wire), nand.b.eq(self.b[index])]
                wire = nand.y
            m.d.sync += last[chain].eq(wire)
        return m


class Ram(wiring.Component):
    address: In(4)
    write: In(1)
    new: In(8)
    old: Out(8)

    def __init__(self, attrs):
        self.attrs = attrs
        super().__init__()

    def elaborate(self, platform):
        m = Module()
        m.submodules.ram = ram = memory.Memory(shape=8, depth=16, init=[], attrs=self.attrs)
        read, write = ram.read_port(), ram.write_port()
        m.d.comb += [read.addr.eq(self.address), write.addr.eq(self.address)]
        m.d.comb += [write.en.eq(self.write), write.data.eq(self.new), self.old.eq(read.data)]
        return m


def test_a_path_through_many_blocks_counts_in_full(tiny):
    result = measure_component(Chains(2, 7), tiny, opensta=True)
    assert (result.blocks["nand"].instances, result.blocks["top"].flip_flops) == (14, 3)
    assert result.area == 14 * 4 + 3 * 20
    assert result.delay_ns == pytest.approx(0.7, abs=0.001)
    assert result.blocks["top"].delay_ns == pytest.approx(0.7, abs=0.001)
    # OpenSTA is optional; it adds the flip-flop's delay and set-up time.
    assert result.opensta_ns == (pytest.approx(1.05, abs=0.001) if find_program("sta") else None)


def test_fanout_between_blocks_costs_area_and_time(tiny):
    result = measure_component(Chains(64, 1), tiny)
    assert result.blocks["buffers"].instances == 4
    assert result.area == 64 * 4 + 65 * 20 + 4 * 5
    assert result.delay_ns == pytest.approx(0.2, abs=0.001)


def test_without_a_library_a_nand_is_one_gate_and_has_no_delay():
    result = measure_component(Nand())
    assert (result.area / result.nand2_area, result.delay_ns) == (1, None)


def test_clock_gates_replace_a_banks_enable_multiplexers():
    plain, gated = (measure_component(Bank(16), clock_gating=on) for on in (False, True))
    assert plain.blocks["top"].flip_flops == gated.blocks["top"].flip_flops >= 16 * 32
    assert plain.area - gated.area > 16 * 32 * 1.5


def test_a_scratchpad_is_listed_in_bits():
    plain, marked = (measure_component(Ram(a)).blocks["top"] for a in ({}, {SCRATCHPAD: 1}))
    assert (plain.scratchpad_bits, plain.flip_flops) == (0, 128 + 8)
    assert (marked.scratchpad_bits, marked.flip_flops) == (128, 0)


def test_a_larger_scratchpad_has_a_larger_area():
    design = {
        "top": "accelerator",
        "dtype": "int8",
        "array": "2x2",
        "tile": 4,
        "window": 2,
        "bus": 32,
    }
    study = dstc.sweep("4x4x4", scratchpad=[2, 4], backend="model", jobs=1, **design)
    small, large = (each.cost for each in study.designs)
    assert small.gate_equivalents < small.total_gate_equivalents < large.total_gate_equivalents
    assert [each.on_front for each in study.designs] == [True, False]
    assert any("0.87 of a flip-flop" in note for note in study.notes)
    area = dstc.area(scratchpad=2, **design)
    ram = area["total_gate_equivalents"] - area["gate_equivalents"]
    assert ram == pytest.approx(0.87 * 6 * area["scratchpad_bits"], abs=1)


@pytest.mark.parametrize(("ram_area", "each"), [(None, 0.87 * 20), (2.5, 2.5), (0, 0)])
def test_ram_is_counted_at_the_given_size_or_by_the_flip_flop(
    cli, tiny, monkeypatch, ram_area, each
):
    """A RAM of 128 bits stands in for the design."""

    def ram_alone(config, flavour):
        return export(Ram({SCRATCHPAD: 1}), "dstc_core", flavour)

    monkeypatch.setattr(cells, "top_verilog", ram_alone)
    flags = "--liberty", tiny, *(() if ram_area is None else ("--ram-area", ram_area))
    area = json.loads(cli("area", *flags, "--json").out)
    assert area["ram_um2"] == pytest.approx(128 * each, abs=0.05)
    assert area["total_um2"] == pytest.approx(area["area_um2"] + 128 * each, abs=0.05)
    assert area["total_gate_equivalents"] == round(area["total_um2"] / 4)
    assert "bit of RAM is counted as" in cli("area", *flags).out
    study = dstc.compare("8x8x8", engine="dense", backend="model", liberty=tiny, ram_area=ram_area)
    assert study.designs[0].cost.total_um2 == area["total_um2"]


def test_command_adds_up_its_blocks_from_a_compressed_library(cli, tmp_path):
    path = tmp_path / "my cells; 1.LIB.GZ"
    path.write_bytes(gzip.compress(("\ufeff" + TINY.replace("\n", "\r\n")).encode()))
    result = json.loads(cli("area", *SMALL, "--liberty", path, "--json").out)
    blocks = result["blocks"].values()
    assert result["blocks"]["multiplier"]["instances"] == 4
    assert result["area_um2"] == sum(block["area_um2"] for block in blocks)
    assert result["gate_equivalents"] == round(result["area_um2"] / 4)
    assert (result["ram_um2"], result["total_um2"]) == (0, result["area_um2"])
    assert result["delay_ns"] >= max(block["delay_ns"] or 0 for block in blocks) > 0


def test_command_prints_gate_equivalents_without_a_library(cli):
    outcome = cli("area", *SMALL)
    assert outcome.status == 0
    assert "gate equivalents" in outcome.out
    assert "um2" not in outcome.out


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cells.lib", "", "no `library` group"),
        ("cells.lib", TINY[: len(TINY) // 2], "cut short"),
        ("cells.lib", TINY.replace(NAND, ""), "NAND"),
        ("cells.lib", TINY.replace(FLIP_FLOP, ""), "flip-flop"),
        ("cells.lib", TINY.replace("area : 4", "area : big"), "no number"),
        ("cells.lib", TINY.replace("(inv)", '("a;b")'), "not plain"),
        ("cells.lib.gz", TINY, "Not a gzipped file"),
        ("cells.lib", None, "No such file"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_library_is_refused(cli, tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_text(content)
    assert cli("area", "--liberty", tmp_path / name).refused(name, cause)


def test_options_that_clash_are_refused(cli, tiny):
    assert cli("area", "--target", "ecp5", "--clock-gating").refused("clock gating")
    assert cli("area", "--target", "xilinx", "--liberty", tiny).refused("no cell library")
    assert cli("area", "--target", "xilinx", "--place-and-route").refused("ecp5")
    assert cli("area", "--target", "ecp5", "--netlist", tiny.parent).refused("standard cells")
    assert cli("area", "--target", "ecp5", "--ram-area", 1).refused("leave --ram-area out")
    assert cli("area", "--target", "ecp5", "--time-limit", 1).refused("only placing")
    assert cli("area", *ROUTED, "--time-limit", "nan").refused("--time-limit is nan")
    for command in ["area"], ["compare", "8x8x8"], ["sweep", "8x8x8"]:
        assert cli(*command, "--ram-area", 1).refused("add --liberty")
        assert cli(*command, "--ram-area", -1, "--liberty", tiny).refused("--ram-area is -1")
    assert cli("area", "--netlist", tiny / "gates").refused(tiny, "is a file")
    mine = tiny.rename(tiny.with_name("cells.lib"))
    assert cli("area", "--liberty", mine, "--netlist", mine.parent).refused("would replace")
    tiny.write_text(TINY)
    assert cli("area", "--liberty", tiny, "--clock-gating").refused("no integrated clock gate")


class Tied(wiring.Component):
    """Two instances of one gate, with a constant on only one, so that it stays in the netlist."""

    a: In(2)
    y: Out(1)

    def elaborate(self, platform):
        m = Module()
        m.submodules.first = first = Nand()
        m.submodules.second = second = Nand()
        last = Signal(reset_less=True)
        m.d.comb += [first.a.eq(self.a[0]), first.b.eq(1), self.y.eq(last)]
        m.d.comb += [second.a.eq(first.y), second.b.eq(self.a[1])]
        m.d.sync += last.eq(second.y)
        return m


def test_a_constant_between_blocks_is_timed(tiny):
    assert measure_component(Tied(), tiny).blocks["top"].delay_ns == pytest.approx(0.2, abs=0.001)


def clock_gate(name, area, kind="latch_posedge", extra=""):
    roles = {"CK": "clock", "E": "enable"} | ({"T": "test"} if "control" in kind else {})
    inputs = "".join(
        f"pin ({pin}) {{ direction : input; clock_gate_{role}_pin : true; }}\n"
        for pin, role in roles.items()
    )
    output = "pin (G) { direction : output; clock_gate_out_pin : true; }"
    head = f"area : {area}; clock_gating_integrated_cell : {kind}; {extra}"
    return f"cell ({name}) {{ {head}\n{inputs}{output} }}\n"


def with_cells(*cells):
    return TINY.replace(FLIP_FLOP, FLIP_FLOP + "".join(cells))


@pytest.mark.parametrize(
    ("gates", "chosen"),
    [
        ([clock_gate("bare", 9, extra="dont_use : true;")], "bare"),
        ([clock_gate("bare", 9), clock_gate("scan", 11, "latch_posedge_precontrol")], "scan"),
    ],
    ids=["dont_use", "test pin"],
)
def test_each_word_of_a_bank_gets_the_librarys_clock_gate(tiny, gates, chosen):
    tiny.write_text(with_cells(*gates))
    netlist = measure_component(Bank(4), tiny, clock_gating=True).netlist()["top_netlist.v"]
    assert netlist.count(f"  {chosen} ") == 4
    assert "(test_enable)" in netlist


LATCH = f"""cell (latch) {{ area : 15;
latch (IQ, IQN) {{ enable : "G"; data_in : "D"; }}
pin (G) {{ direction : input; clock : true; }}
pin (D) {{ direction : input; }}
pin (Q) {{ direction : output; function : "IQ"; {arc("D", 0.3)} }} }}
"""


def test_latches_replace_a_banks_flip_flops_and_paths_run_on_through_them(cli, tiny):
    tiny.write_text(with_cells(clock_gate("gate", 9)))
    assert cli("area", "--liberty", tiny, "--latches").refused("no latch")
    tiny.write_text(with_cells(clock_gate("gate", 9), LATCH))
    gated, latched = (
        measure(export(Ram({}), "top", flavour), "top", tiny)
        for flavour in (Flavour.GATED, Flavour.LATCHED)
    )
    assert (latched.blocks["top"].latches, latched.blocks["top"].flip_flops) == (128, 8 + 8)
    assert latched.area < gated.area - 300
    assert latched.delay_ns > gated.delay_ns
    assert latched.netlist()["top_netlist.v"].count("  latch ") == 128


def test_a_gate_for_falling_edges_is_not_taken(cli, tiny):
    tiny.write_text(with_cells(clock_gate("falling", 9, "latch_negedge")))
    assert cli("area", "--liberty", tiny, "--clock-gating").refused("for rising edges")


def test_yosys_alone_finds_the_area_of_a_saved_netlist_which_passes_the_bench(tiny, tmp_path):
    design = {"engine": "dense", "array": "2x2", "dtype": "int8"}
    result = dstc.area(tiny, netlist=(folder := tmp_path / "gates"), **design)
    log = tools.run("yosys", ["area.ys"], folder)
    assert float(re.search(r"Chip area for .*: (\S+)", log)[1]) == result["area_um2"]

    dstc.verilog(folder, asic=True, **design)
    tools.run("yosys", ["-p", "read_liberty cells.lib; write_verilog cells.v"], folder)
    sources = ["cells.v", "dstc_core_netlist.v", "dstc_core_tb.v"]
    tools.run("iverilog", ["-g2012", "-o", "tb", *sources], folder)
    assert "PASS" in tools.run("vvp", ["tb"], folder)


def test_a_saved_netlist_keeps_its_rams(tiny):
    netlist = measure_component(Ram({SCRATCHPAD: 1}), tiny, opensta=True).netlist()["top_netlist.v"]
    assert re.search(r"top_ram #.*\.DEPTH\(16\).*\.read_data\({old\[7\], old\[6\]", netlist)


def test_a_library_may_come_in_parts(cli, tiny, tmp_path):
    """The second part has a template of the same name, in which loads are far greater."""
    head = TINY[: TINY.index("/*")].replace('"0.001, 0.5, 1"', '"10, 20, 30"')
    first, second = tmp_path / "first.lib", tmp_path / "second.lib"
    first.write_text(TINY.replace(NAND, ""))
    second.write_text(f"{head}{NAND}}}")
    whole, parts = (measure_component(Chains(2, 7), each) for each in (tiny, [first, second]))
    assert parts.area == whole.area
    assert whole.delay_ns - 0.01 < parts.delay_ns < whole.delay_ns - 0.002

    assert cli("area", "--liberty", tiny, "--liberty", second).refused(second, "nand2", "earlier")
    second.write_text(second.read_text().replace('"1ns"', '"1ps"'))
    assert cli("area", "--liberty", first, "--liberty", second).refused(second, "units")


def test_a_wire_load_model_lengthens_the_paths(tiny):
    assert measure_component(Chains(2, 7), tiny).wire_load_ns is None
    model = "capacitance : 0.5; resistance : 0; slope : 1; fanout_length (1, 1);"
    wires = f'wire_load (long) {{ {model} }} default_wire_load : "long";\n'
    tiny.write_text(TINY.replace("lu_table_template", wires + "lu_table_template"))
    result = measure_component(Chains(2, 7), tiny)
    assert result.wire_load_ns > result.delay_ns + 0.002
