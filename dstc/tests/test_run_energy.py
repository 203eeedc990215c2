"""A run's energy: its events, the table, and where it shows."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import dstc
from dstc.files.energy import read_energy_table, table_text
from dstc.reports.energy import joules
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES
from dstc_model.schedule.plan import Arrangement, Plan
from dstc_model.workloads import Gemm
from dstc_synth.area.generic_cells import generic_liberty
from dstc_synth.energy.events import EVENTS
from dstc_synth.energy.table import DEFAULT_TABLE, EnergyTable
from dstc_synth.energy.variety import variety

A, B = np.zeros((32, 3)), np.zeros((3, 32))
A[:5, 0], A[:2, 1], B[0, :7], B[2] = 1, 1, 1, 1  # only the first step has both sides
BLOCKS = {
    "lanes": {"product": 2, "cycle": 0.5},
    "inlet": {"a_value": 10, "b_value": 100, "step": 1},
}
TABLE = {"version": 1, "scratchpad_byte": 3, "memory_byte": 7}
TABLE["cores"] = [{"config": {"engine": "decoupled"}, "blocks": BLOCKS}]


@pytest.fixture
def table(tmp_path):
    (path := tmp_path / "mine.json").write_text(json.dumps(TABLE))
    return path


def test_energy_is_events_times_the_users_table(table):
    run = dstc.gemm(A, B, backend="model", energy_table=table)
    assert run.energy == {"lanes": 2 * 35 + run.cycles / 2, "inlet": 50 + 700 + 1}
    facts = run.to_json()
    assert (facts["energy_pj"], facts["energy_scaled"]) == (sum(run.energy.values()), False)


def test_another_design_is_scaled_and_marked(cli, table):
    run = dstc.gemm(A, B, backend="model", energy_table=table, array="4x4", dtype="int8")
    assert run.energy == {"lanes": 2 * 35 + run.cycles / 2 / 4, "inlet": 751 / 2}
    assert run.energy_scaled
    options = "--backend", "model", "--no-area", "--engine", "decoupled", "dense"
    text = cli("compare", "8x8x8", *options, "--energy-table", table).out
    rows = {line.split()[0].rstrip(","): line for line in text.splitlines() if line}
    assert "~" in rows["dense"] and "~" not in rows["decoupled"]
    assert "mine.json; ~ is scaled from decoupled core" in rows["energy"]


def test_the_accelerator_pays_for_its_memories(table):
    options = {"top": "accelerator", "backend": "model", "energy_table": table}
    run, smaller = dstc.gemm(A, B, **options), dstc.gemm(A, B, scratchpad=64, **options)
    assert run.energy["memory"] == 7 * sum(run.traffic.values())
    assert run.energy["scratchpad"] == 3 * (run.traffic["bytes_read"] + 2 * (32 * 2 + 4))
    assert smaller.energy["scratchpad"] == run.energy["scratchpad"] / 2
    assert smaller.energy_scaled and not run.energy_scaled


def test_the_accelerator_pays_for_its_own_logic_if_the_table_has_it(table):
    options = {"top": "accelerator", "backend": "model", "energy_table": table}
    without = dstc.gemm(A, B, **options)
    blocks = {"loader": {"read_byte": 2}, "lanes": {"cycle": 4}}
    around = {"version": 2, "accelerators": [{"config": {}, "blocks": blocks}]}
    table.write_text(json.dumps(TABLE | around))
    run, narrow = dstc.gemm(A, B, **options), dstc.gemm(A, B, bus=64, **options)
    lanes = without.energy["lanes"] + 4 * run.cycles
    assert run.energy == without.energy | {"loader": 2 * run.traffic["bytes_read"], "lanes": lanes}
    assert narrow.energy_scaled and not run.energy_scaled
    by_default = dstc.gemm(A, B, backend="model", top="accelerator")
    assert {"step_reader", "receiver", "writer"} < by_default.energy.keys()


def test_a_study_sums_its_layers_and_keeps_no_old_prices(table, tmp_path, monkeypatch):
    monkeypatch.setenv("DSTC_CACHE", str(tmp_path))
    files = {"csv": tmp_path / "out.csv", "report": tmp_path / "out.html"}
    options = {"backend": "model", "area": False, "jobs": 1}
    usual = dstc.sweep("32x32x8", "32x32x4", **options)
    study = dstc.sweep("32x32x8", "32x32x4", energy_table=table, **options, **files)
    (design,) = study.designs
    assert study.resumed == 2 and design.energy_pj != usual.designs[0].energy_pj
    assert design.energy_pj == 12 * (2 * 1024 + 110 * 32 + 1) + design.cycles / 2
    assert str(study.points[0].run.energy_pj) in files["csv"].read_text()
    assert joules(design.energy_pj) in files["report"].read_text()


@pytest.mark.parametrize(
    ("dtype", "values", "of_a"),
    [
        ("fp16", [1, -2, 0.5, 0], 0),
        ("fp16", [0.3, 0.3, 0.3, 0], 0),
        ("fp16", [1, 1.5, 0, 0], 1 / 10),
        ("fp16", [1, 2 - 2**-10, 0, 0], 1),
        ("bf16", [1, 1.5, 0, 0], 1 / 7),
        ("fp8e4m3", [1, 1, 1, 1.5], 0.75 / 3),
        ("int8", [1, -1, 0, 0], 7 / 8),
        ("uint8", [1, 254, 0, 0], 1),
        ("fp16", [0, 0, 0, 0], 0),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array])
def test_varied_events_follow_the_bits_in_which_non_zeros_differ(dtype, values, of_a, form):
    a, ones = np.tile(np.array(values, float), (8, 25)), np.ones((100, 8))
    events = dstc.gemm(form(a), form(ones), dtype=dtype, backend="model").events
    shares = {"product": of_a / 2, "active": of_a / 2, "a_value": of_a, "b_value": 0}
    for event, share in shares.items():
        assert events[f"varied_{event}"] == pytest.approx(events[event] * share, abs=0.5)


def test_variety_goes_with_its_operand_to_the_other_side():
    gemm = Gemm(np.float16([[1, 2 - 2**-10]]), np.float16([[1], [1]]))
    plans = (Plan(gemm, Config.of(), Arrangement(swap=swap)) for swap in (False, True))
    assert [variety(gemm.operands, plan.config.dtype, plan.mapping.swap) for plan in plans] == [
        (1, 0, 0),
        (0, 1, 0),
    ]


@pytest.mark.parametrize(
    ("a", "b", "sign"),
    [([1, 1], [-1, -1], 0), ([1, -1], [1, 1], 1), ([1, 1, 1, -1], [-1, -1, -1, 1], 15 / 16)],
)
def test_the_variety_of_signs_is_that_of_the_products(a, b, sign):
    gemm = Gemm(np.float16([a]), np.float16([b]).T)
    assert variety(gemm.operands, Config.of().dtype).sign == sign


def test_lone_events_follow_the_share_of_zeros():
    a, b = np.ones((16, 10)), np.ones((10, 16))
    a[::4] = 0
    events = dstc.gemm(a, b, engine="dense", backend="model").events
    lone = [events[f"lone_{event}"] for event in ("a_value", "b_value", "product")]
    assert lone == [120 / 4, 0, 1920 / 4]


@pytest.mark.parametrize("top", ["core", "accelerator"])
def test_a_graph_costs_less_than_its_pattern_with_weights(top):
    edges = np.triu(np.ones((32, 32)))
    weighted = edges * np.random.default_rng(0).uniform(1, 2, edges.shape)
    graph, other = (dstc.gemm(a, a, backend="model", top=top) for a in (edges, weighted))
    assert graph.cycles == other.cycles
    assert graph.energy["multiplier"] < other.energy["multiplier"] / 2


def test_without_cycles_there_is_no_energy():
    run = dstc.gemm(A, B, backend="golden")
    assert (run.energy_pj, run.energy) == (None, {})


@pytest.mark.parametrize("engine", ENGINES)
def test_the_default_table_has_each_engine(engine):
    sparse, dense = (dstc.gemm(a, B, engine=engine, backend="model") for a in (A, A + 1))
    assert 0 < sparse.energy_pj < dense.energy_pj and not dense.energy_scaled
    assert {"adder", "multiplier"} <= dense.energy.keys()


def test_the_default_table_is_one_that_a_user_could_give():
    assert table_text(read_energy_table(DEFAULT_TABLE)) == DEFAULT_TABLE.read_text()


def with_core(**core):
    return TABLE | {"cores": [TABLE["cores"][0] | core]}


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ([], '"version"'),
        (TABLE | {"version": 3}, "upgrade dstc"),
        (TABLE | {"accelerators": {}}, "no list"),
        (TABLE | {"accelerators": [{"config": {"bus": 7}}]}, "bus 7"),
        (with_core(blocks={"x": {"read_byte": 1}}), "unknown key 'read_byte'"),
        (TABLE | {"memory_bytes": 1}, "unknown key 'memory_bytes'"),
        (TABLE | {"memory_byte": "7"}, "give picojoules"),
        (TABLE | {"scratchpad_byte": float("nan")}, "give picojoules"),
        (TABLE | {"cores": []}, 'no "cores"'),
        (TABLE | {"cores": TABLE["cores"] * 2}, "twice"),
        (with_core(config={"engine": "fast"}), "unknown engine"),
        (with_core(config={"lanes": 4}), "unknown key 'lanes'"),
        (with_core(config={"array": [[2], {}]}), "not a size"),
        (with_core(blocks={}), "no block"),
        (with_core(blocks={"memory": {}}), "called scratchpad or memory"),
        (with_core(blocks={"x": {"products": 1}}), "unknown key 'products'"),
        (with_core(blocks={"x": {"product": -1}}), "give picojoules"),
    ],
)
def test_a_bad_table_is_refused(cli, table, stored, cause):
    table.write_text(json.dumps(stored))
    outcome = cli("compare", "8x8x8", "--backend", "model", "--no-area", "--energy-table", table)
    assert outcome.status == 2 and cause in outcome.err and str(table) in outcome.err


def test_an_output_does_not_replace_the_table(table):
    with pytest.raises(dstc.InputError, match=r"mine\.json"):
        dstc.compare("8x8x8", backend="model", area=False, energy_table=table, csv=table)


@pytest.mark.parametrize(
    ("pj", "text"), [(0, "0.00 pJ"), (999, "999 pJ"), (999.7, "1.00 nJ"), (2.5e7, "25.0 uJ")]
)
def test_units(pj, text):
    assert joules(pj) == text


def test_saif_counts_the_clocks_edges(tmp_path):
    path = Path(tmp_path, "run.saif")
    run = dstc.gemm(A, B, engine="dense", array="2x2", dtype="int8", wave=path)
    text = path.read_text()
    edges = int(text.split("(clk ")[1].split("(TC ")[1].split(")")[0])
    assert "(SAIFILE" in text and run.cycles <= edges / 2 <= run.cycles + 12


@pytest.fixture
def library(tmp_path, monkeypatch):
    """The generic one, with units of power. It also lets the test import the benchmarks."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    units = '(generic) { leakage_power_unit : "1nW"; nom_voltage : 1;'
    (path := tmp_path / "cells.lib").write_text(generic_liberty().replace("(generic) {", units))
    return path


def test_the_gates_of_a_core_give_the_golden_results_and_a_table_that_fits(library):
    from benchmarks.energy import driving, fitting, jobs

    config = Config.of(array="2x2", tile=4, window=2, dtype="int8")
    work = jobs.fitted(config)
    energy = fitting.on_gates(config, [library], driving.run_jobs, work, [job.a for job in work])
    events = [jobs.run_of(job, config).events for job in work]
    fitted = EnergyTable("", {config: fitting.fit(EVENTS, events, energy)}, {})
    estimates = [sum(fitted.energy(config, each).values()) for each in events]
    assert estimates == pytest.approx(sum(energy.values()), rel=0.25)
