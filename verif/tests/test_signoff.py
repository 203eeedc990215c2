"""A small share of each part of the sign-off, and that each can fail."""

import ast
import re
from itertools import islice
from pathlib import Path

import pytest

from dstc_hw.accelerator.bus.registers import Registers
from dstc_hw.top import FlatPorts
from dstc_model.config.engines import DENSE, ENGINES
from dstc_model.config.operand_types import DTYPES, INT8
from dstc_model.encoding.worklist import WorkList
from dstc_model.errors import ToolError, VerificationError
from dstc_synth.export.verilog import LINT_WAIVERS, export, module_name, top_verilog
from dstc_synth.tools import cache
from dstc_verif.accelerator.compiled import CompiledAccelerator
from dstc_verif.benches import cover
from dstc_verif.benches.suite import MODULE_BENCH, run_top
from dstc_verif.signoff import ACCELERATOR, coverage, generator, killers, mutants, netlist, soak
from dstc_verif.signoff import __main__ as runner
from dstc_verif.signoff.faults import TOP, FaultInjector
from dstc_verif.signoff.mutant_programs import KNOWN_CYCLES, check_timing
from dstc_verif.signoff.mutants import Fate
from dstc_verif.sim.designs import small

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "evidence" / "signoff.md").read_text()
TINY = small(DENSE, INT8)


def column(header, index):
    table = PAGE[PAGE.index(f"| {header} |") :].split("\n\n")[0].splitlines()[2:]
    return [re.findall(r"`(\w+)`", row.split("|")[index + 1]) for row in table]


def test_the_plan_names_real_tests_and_every_cover_point():
    files = [*ROOT.glob("*/tests/test_*.py"), *ROOT.glob("verif/dstc_verif/**/*.py")]
    real = {
        node.name
        for file in files
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        and (node.name.startswith("test_") or "@cocotb.test" in ast.unparse(node))
    }
    assert all(tests and real.issuperset(tests) for tests in column("what must hold", 1))
    points = [point for row in column("what must hold", 2) for point in row]
    assert sorted(points) == sorted(cover.POINTS)


def test_the_page_gives_every_lint_waiver():
    assert column("lint waiver", 0) == [[rule] for rule in LINT_WAIVERS]
    assert all(reason in PAGE for reason in LINT_WAIVERS.values())


def test_coverage_is_measured_and_a_missed_point_fails():
    measured = coverage.measure(TINY, jobs=4)
    assert 0.9 < sum(measured.toggles) / len(measured.toggles) < 1
    assert coverage.row(TINY, measured)["cover points"] == f"all {len(cover.CORE_POINTS)}"
    del measured.points["d_held"]
    with pytest.raises(VerificationError, match="never reached d_held"):
        coverage.row(TINY, measured)


def test_the_arithmetic_bench_reaches_all_its_points():
    reached = {point for dtype in DTYPES for point in coverage.arithmetic_points(dtype)}
    assert reached == set(cover.ARITHMETIC_POINTS)


@pytest.mark.parametrize("config", KNOWN_CYCLES, ids=str)
def test_the_accelerator_takes_its_known_cycles(config):
    with CompiledAccelerator(config) as design:
        check_timing(design)


def test_mutants_die_and_no_dead_one_is_proved_harmless(tmp_path, monkeypatch):
    target = next(each for each in mutants.TARGETS if each.config.dtype is INT8)
    monkeypatch.setattr(mutants, "BITS_PER_MUTANT", 100)
    fates = mutants.judge(target, seed=1)
    killed = [fault for fault in fates if fates[fault] is Fate.KILLED]
    assert not any("observed" in fault.block for fault in fates), "the bench's own logic"
    assert len(killed) >= 4 and Fate.ALIVE not in fates.values()
    design = FaultInjector(export(FlatPorts(target.design(target.config)), TOP), tmp_path)
    assert not any(design.harmless_in_block(f) or design.harmless_in_context(f) for f in killed)


@pytest.mark.parametrize("stuck", ["| {}", "& !{}"], ids=["it answers X", "it hangs"])
def test_a_mutant_that_stops_an_axi_agent_dies_and_a_failing_sound_design_raises(stuck):
    config = small(top="accelerator", dtype=INT8, scratchpad=8)
    verilog = export(Registers(config), TOP)

    def killed(when):
        with_port = verilog.replace(f"module {TOP}(", f"module {TOP}(input wire mutant,")
        arvalid = f"axi_arvalid {stuck.format(when)}"
        faulty = with_port.replace("waiting = axi_arvalid", f"waiting = ({arvalid})")
        bench = MODULE_BENCH, "registers_take"
        return killers._cocotb(*bench, config, faulty, [1], 1, TOP, "icarus")

    assert killed("mutant") == [1]
    with pytest.raises(VerificationError, match="mutant=0"):
        killed("(!mutant)")


def test_the_prover_tells_harmless_faults_from_the_rest(tmp_path):
    """`one` and `other` are never set together, so their AND may be stuck at 0."""
    verilog = f"""module {TOP}(input clk, input x, y, output z);
        reg one = 0, other = 0;
        always @(posedge clk) begin one <= x & y; other <= x & ~y; end
        assign z = one & other | x;
    endmodule"""
    design = FaultInjector(verilog, tmp_path)
    on_the_or = [f for f in design.faults(TOP, 100, seed=1) if "-cell $or" in f.command]
    verdicts = {re.search(r"-mode (\w+).*-port (\w)", f.command).groups(): f for f in on_the_or}
    harmless = [key for key, fault in verdicts.items() if design.harmless_in_block(fault)]
    assert harmless == [("const0", "A")] and len(verdicts) > 4


def test_the_prover_looks_past_flip_flops_and_out_of_the_block(tmp_path):
    """A wrong `held` shows a cycle later, but only under `show`, which the top holds low."""
    verilog = f"""module {TOP}_block(input clk, x, y, show, output z);
        reg held = 0;
        always @(posedge clk) held <= x ^ y;
        assign z = held & show;
    endmodule
    module {TOP}(input clk, x, y, output z);
        wire inner;
        {TOP}_block block(clk, x, y, 1'b0, inner);
        assign z = inner | y;
    endmodule"""
    design = FaultInjector(verilog, tmp_path)
    faults = [
        f for f in design.faults(f"{TOP}_block", 100, seed=1) if "-cell $and" not in f.command
    ]
    assert any("-port Q" in fault.command for fault in faults)
    assert all(design.harmless_in_context(f) and not design.harmless_in_block(f) for f in faults)


def test_the_gates_pass_with_no_initial_values():
    assert netlist.check(TINY)["tests passed on the gates, with no X"] == "5"


def test_a_design_that_leans_on_initial_values_is_caught():
    leaning = top_verilog(TINY).replace(".rst(rst)", ".rst(1'b0)", 1)
    with pytest.raises(VerificationError) as caught:
        run_top(TINY, "icarus", only="directed", verilog=netlist.gates(leaning, module_name(TINY)))
    assert "Logic('X')" in caught.value.__notes__[0]


def test_the_generator_spans_engines_and_types():
    drawn = list(islice(generator.configs(seed=1), generator.COUNT))
    assert {each for config in drawn for each in (config.engine, config.dtype)} == {
        *ENGINES,
        *DTYPES,
    }
    assert len({config.array for config in drawn}) > 3
    assert generator.check(TINY)["design"] == str(TINY)


def test_lint_fails_on_a_warning():
    with pytest.raises(ToolError):
        generator.lint("module top(output undriven); endmodule\n", "top")


def test_a_short_soak():
    cycles, jobs, sums, stalls = soak.soak(TINY, 200_000)
    assert cycles >= 200_000 and jobs > 1 and sums and stalls


@pytest.mark.parametrize("fault", ["a wrong value", "a lost tile"])
def test_the_soak_sees_a_fault_of_the_encoder(monkeypatch, fault):
    sound = WorkList.parts

    def faulty(self, **options):
        for part in sound(self, **options):
            if fault == "a wrong value":
                a = part.batch.a._replace(values=part.batch.a.values ^ 1)
                yield part._replace(batch=part.batch._replace(a=a))

    monkeypatch.setattr(WorkList, "parts", faulty)
    with pytest.raises(VerificationError, match=r"differs from the golden model|no step was made"):
        soak.soak(TINY, 200_000)


def test_a_short_soak_of_the_accelerator():
    cycles, jobs, written, faults = soak.soak_accelerator(ACCELERATOR, 60_000)
    assert cycles >= 60_000 and jobs > faults > 0 and written


def test_the_runner_keeps_passes_and_reports_failures(tmp_path, monkeypatch):
    outcomes = [VerificationError("it broke"), [{"cycles": "1,000"}]]

    def sign_off():
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    monkeypatch.setattr(cache, "cache_root", lambda: tmp_path)
    monkeypatch.setattr(soak, "sign_off", sign_off)
    page = tmp_path / "page.md"
    page.write_text(PAGE)
    for status, text in (1, "**Failed:** it broke"), (0, "| 1,000 "), (0, "| 1,000 "):
        assert runner.main(["soak", "--page", str(page)]) == status
        assert text in page.read_text().split("<!-- soak -->")[1]
    assert page.read_text().split("<!-- soak -->")[0] == PAGE.split("<!-- soak -->")[0]


@pytest.mark.parametrize(
    ("part", "has", "lacks"),
    [("soak", "core_driver.cpp", "port_watcher.py"), ("netlist", "port_watcher.py", "soak.py")],
)
def test_a_result_rests_on_the_sources_that_it_uses(part, has, lacks):
    names = {file.name for file in runner.sources(runner.PARTS[part])}
    assert {"lane.py", "operand_types.py", has} <= names and lacks not in names
