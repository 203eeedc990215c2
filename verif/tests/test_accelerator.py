"""The accelerator's Verilog against the golden executor and the golden model.

A quick share runs on small arrays. DSTC_FULL=1 runs all the random cases, and the full-size design.
"""

import itertools
import os
import re
import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import dstc
from dstc_model.compiler import Layer, folded_mapping
from dstc_model.config import Config
from dstc_model.config.engines import group_of
from dstc_model.errors import VerificationError
from dstc_model.golden.reference import reference
from dstc_model.isa.instructions import decode
from dstc_model.isa.memory import LINE_BYTES
from dstc_model.isa.registers import Fault
from dstc_model.schedule.folds import FOLDS
from dstc_model.schedule.plan import Arrangement
from dstc_model.timing.accelerator import estimate
from dstc_model.workloads import Conv, Gemm
from dstc_synth.export.verilog import top_verilog
from dstc_verif.accelerator import coverage_programs, directed, jobs
from dstc_verif.accelerator.checks import compare, run_checked, run_job
from dstc_verif.accelerator.compiled import CompiledAccelerator
from dstc_verif.accelerator.faulty_programs import faulty
from dstc_verif.accelerator.random_programs import mixed_program, waiting_settings
from dstc_verif.accelerator.trials import trials
from dstc_verif.benches.launch import launch as launch_bench
from dstc_verif.benches.suite import MODULE_BENCH, MODULE_TESTS, run_top
from dstc_verif.signoff import ACCELERATOR as SMALL
from dstc_verif.signoff import ROOMY_ACCELERATOR
from dstc_verif.sim.jobs import directed_gemms, operand, sums

ROOT = Path(__file__).parents[2]
FULL = os.environ.get("DSTC_FULL") == "1"
NARROW = Config.of(
    top="accelerator", engine="condensed", dtype="int8", array="4x2", tile=8, scratchpad=2, bus=32
)
DESIGNS = {"small": SMALL, "narrow": NARROW}
if FULL:
    DESIGNS["tiny"] = Config.of(top="accelerator", array="2x2", tile=4, scratchpad=2, bus=512)
    DESIGNS["default"] = Config.of(top="accelerator")


@pytest.fixture(scope="module", params=DESIGNS)
def accelerator(request):
    """Never reset between tests, so each job starts on what the last one left behind."""
    with CompiledAccelerator(DESIGNS[request.param]) as simulated:
        yield simulated


def run_case(accelerator, case, **bus):
    outcome, report = run_job(accelerator, case.job, **bus)
    case.check(outcome.memory)
    return case.job, report


def run(accelerator, workload, arrangement=None, **bus):
    return run_case(accelerator, jobs.Case.of(workload, accelerator.config, arrangement), **bus)


def test_directed_products(accelerator):
    for gemm in directed_gemms(np.random.default_rng(0), accelerator.config).values():
        run(accelerator, gemm, stall_percent=20)


@pytest.mark.parametrize("swap", [False, True])
def test_k_far_beyond_the_scratchpads(accelerator, swap):
    config, random = accelerator.config, np.random.default_rng(1)
    k = 3 * 1024 * config.scratchpad // config.tile
    a, b = (operand(random, s, config.dtype, 0.3) for s in ((config.tile + 1, k), (k, config.tile)))
    run(accelerator, Gemm(a, b), Arrangement(swap=swap))


def test_empty_blocks_and_steps_cost_no_step_and_no_values(accelerator):
    config = accelerator.config
    a = np.zeros((config.tile, 4000), config.dtype.operand)
    a[:, [3, 3500]] = 1
    b = np.ones((4000, config.tile), config.dtype.operand)
    _, report = run(accelerator, Gemm(a, b))
    assert report.counters["steps"] == 2
    assert report.counters["bytes_read"] < b.nbytes / 3
    assert report.counters["skip_cycles"] < 50


def test_sparse_operands_give_a_sparse_result(accelerator):
    config, random = accelerator.config, np.random.default_rng(2)
    a, c = (
        sparse.coo_array(operand(random, (90, 90), config.dtype, 0.005).astype(config.dtype.sum))
        for _ in "ac"
    )
    run(accelerator, Gemm(a, a, c))
    run(accelerator, Gemm(a, c), Arrangement(overlay=True))


def test_operands_of_nothing_but_zeros(accelerator):
    dtype = accelerator.config.dtype
    nothing, ones = sparse.coo_array((9, 9), dtype=dtype.sum), np.ones((2, 2, 3, 3), dtype.operand)
    for workload in Gemm(nothing, nothing), Conv(0 * ones, ones), Conv(ones, 0 * ones):
        assert run(accelerator, workload)[1].counters["steps"] == 0


def test_random_convolutions(accelerator):
    for seed in range(200 if FULL else 25):
        random = np.random.default_rng(seed)
        conv = jobs.random_conv(random, accelerator.config)
        mapping = Arrangement(random.choice(["rows", "columns"]), (2, 1), swap=seed % 2 == 1)
        run(accelerator, conv, mapping, **jobs.random_bus(random))


@pytest.mark.parametrize("fold", FOLDS)
def test_random_folded_work(accelerator, fold):
    for seed in range(50 if FULL else 6):
        random = np.random.default_rng(seed)
        workload, mapping = jobs.narrow_workload(random, accelerator.config, fold)
        case = jobs.Case.of(workload, accelerator.config, mapping)
        # The reference, since the golden model's loops are compiled anew for each fold.
        output = reference(workload, accelerator.config.dtype).output
        run_case(accelerator, case._replace(golden=output.copy), **jobs.random_bus(random))


def test_one_program_reads_no_weights_for_activations_that_are_zero(accelerator):
    config, read = accelerator.config, []
    steps_a_line = LINE_BYTES // config.dtype.operand.itemsize // config.tile
    ones = np.ones(8 * steps_a_line, config.dtype.operand)
    some = ones * np.isin(np.arange(len(ones)) // steps_a_line, (2, 3, 7))
    (dense, launch), *others = (directed.filtered(config, x) for x in (ones, some, 0 * ones))
    weights = decode(dense[launch.program + 16 :][:16].tobytes()).address
    for image, _ in (dense, launch), *others:
        assert np.array_equal(image[weights:], dense[weights:])
        outcome, report = run_checked(accelerator, image, launch)
        assert outcome.fault is Fault.NONE
        read.append(report.counters["bytes_read"] // LINE_BYTES)
    assert read[0] - read[1] == 5 and read[0] - read[2] == 8 + 2  # A's bitmaps and values too


def test_a_narrow_product_passes_over_weights_either_way_round(accelerator):
    config = accelerator.config
    w = operand(np.random.default_rng(6), (40, config.tile**2), config.dtype, 1)
    ones = np.ones((1, len(w)), config.dtype.operand)
    for product in (lambda x: Gemm(x, w)), (lambda x: Gemm(w.T, x.T)):
        gemms = product(ones), product(ones * (np.arange(len(w)) % 2 == 0))
        mapping = folded_mapping(gemms[1], config)
        runs = [run(accelerator, each, mapping) for each in gemms]
        dense, half = (report.counters["bytes_read"] for _, report in runs)
        assert dense - half >= w.nbytes / 2


def run_chain(accelerator, x, layers, **options):
    case = jobs.Case.of_chain(x, layers, accelerator.config, **options)
    run_case(accelerator, case)
    return case.golden()


def test_two_convolutions_with_a_relu_are_one_program(accelerator):
    dtype, random = accelerator.config.dtype, np.random.default_rng(3)
    w1, w2 = (operand(random, s, dtype, 0.4) for s in ((40, 6, 3, 3), (10, 40, 3, 3)))
    first = Layer(w1, sums(random, (40,), dtype), padding=(1, 1, 1, 1), relu=True, shift=8)
    second = Layer(w2, stride=(2, 2), padding=(1, 1, 1, 1))
    y = run_chain(accelerator, operand(random, (1, 6, 10, 9), dtype, 0.5), [first, second])
    assert y.shape == (1, 10, 5, 5) and np.isfinite(y).all() and y.all()


def test_random_chains(accelerator):
    for seed in range(40 if FULL else 6):
        random = np.random.default_rng(seed)
        x, layers = jobs.random_chain(random, accelerator.config, 2 + seed % 2)
        run_chain(accelerator, x, layers, tune_weights=seed % 3 == 0)


def test_placed_filters_keep_a_chains_bits_and_save_cycles(accelerator):
    config, random = accelerator.config, np.random.default_rng(4)
    dtype, width = config.dtype, 2 * config.tile - 1
    x = operand(random, (1, width, 6, 8), dtype, 1)
    w1, w2 = (operand(random, (width, width, 3, 3), dtype, 0.9) for _ in range(2))
    for w in w1, w2:  # pruned so that a few of the lanes, and of the strips, have all the work
        w[group_of(np.arange(width) % config.tile, config.rows) > 0] = 0
    layers = [Layer(w, sums(random, (width,), dtype), relu=True, shift=9) for w in (w1, w2)]
    cycles = {}
    for length, tune in itertools.product((1, 2), (False, True)):
        case = jobs.Case.of_chain(x, layers[:length], config, tune_weights=tune)
        cycles[length, tune] = run_case(accelerator, case)[1].counters["cycles"]
    alone, chained = (cycles[length, False] - cycles[length, True] for length in (1, 2))
    assert alone > 0.1 * cycles[1, False] and chained > 0.1 * cycles[2, False]


def test_a_layer_gains_from_tuning_its_weights(accelerator):
    config, random = accelerator.config, np.random.default_rng(4)
    x, w = (operand(random, s, config.dtype, 1) for s in ((1, 9, 6, 8), (2 * config.tile, 9, 3, 3)))
    w[group_of(np.arange(len(w)) % config.tile, config.cols) > 0] = 0
    plain, tuned = (dstc.conv(x, w, tune=tune, **config.options()) for tune in (None, "weights"))
    assert tuned.verified and tuned.cycles < 0.9 * plain.cycles


@pytest.mark.parametrize("program", [directed.rounding, directed.finishing])
def test_sums_on_the_way_out(accelerator, program):
    outcome, _ = run_checked(accelerator, *program(accelerator.config), stall_percent=20)
    assert outcome.fault is Fault.NONE


def test_the_instructions_for_networks_with_any_fields(accelerator):
    clipped = 0
    for seed in range(300 if FULL else 30):
        random = np.random.default_rng(seed)
        job = mixed_program(random, accelerator.config)
        outcome, report = run_checked(accelerator, *job, **jobs.random_bus(random))
        assert outcome.fault is Fault.NONE, seed
        clipped += report.counters["clipped"]
    assert clipped


def test_settings_still_wait_when_the_next_tile_is_full(accelerator):
    for seed in range(6):
        job = waiting_settings(np.random.default_rng(seed), accelerator.config)
        assert run_checked(accelerator, *job, latency=1)[0].fault is Fault.NONE


@pytest.mark.parametrize("accelerator", ["small"], indirect=True)  # 2 KiB cannot hold them
def test_the_deepest_slabs(accelerator):
    outcome, report = run_checked(accelerator, *directed.deepest(accelerator.config))
    assert outcome.fault is Fault.NONE and report.counters["products"]


@pytest.mark.parametrize("accelerator", ["small"], indirect=True)
def test_programs_at_any_place_and_with_any_bit_flipped(accelerator):
    runs = list(trials(np.random.default_rng(2), accelerator.config, 4))
    assert {trial.run(accelerator).fault for trial in runs} == set(Fault)
    assert all(each.expected.fault is Fault.NONE for each in runs if "origin" in each.bus)


def test_slabs_of_many_runs_wait_for_room_in_the_loaders_queue():
    job = coverage_programs.in_many_runs(np.random.default_rng(0), ROOMY_ACCELERATOR)
    with CompiledAccelerator(ROOMY_ACCELERATOR) as accelerator:
        outcome, _ = run_checked(accelerator, *job)
    assert outcome.fault is Fault.NONE


def test_every_reserved_bit_is_refused(accelerator):
    runs = (run_checked(accelerator, *case) for case in directed.with_a_reserved_bit())
    assert {report.fault for _, report in runs} == {Fault.INSTRUCTION}


def test_each_fault_has_its_cause(accelerator):
    cases = faulty(accelerator.config)
    assert {fault for *_, fault in cases.values()} == set(Fault) - {Fault.NONE}
    for name, (image, job, fault) in cases.items():
        outcome, report = run_checked(accelerator, image, job, stall_percent=30)
        assert outcome.fault is report.fault is fault, name
        if fault is Fault.INSTRUCTION:
            assert report.position == job.length - 1


def test_corrupted_programs(accelerator, record_property):
    config, endings = accelerator.config, Counter()
    good = jobs.Case.of(directed_gemms(np.random.default_rng(0), config)["dense"], config).job
    cases = 500 if FULL else 60
    for seed in range(cases):
        random = np.random.default_rng(seed)
        outcome, _ = run_checked(
            accelerator, *jobs.corrupted(random, config), **jobs.random_bus(random)
        )
        endings["undefined" if outcome.fault is None else outcome.fault.name] += 1
        run_job(accelerator, good)
    print(dict(endings))
    assert len(endings) >= 6 and endings["undefined"] < cases / 3


def test_the_cycle_counter_is_what_the_bus_sees(accelerator):
    config, random = accelerator.config, np.random.default_rng(5)
    shapes = (3 * config.tile, 100), (100, 2 * config.tile)
    _, report = run(accelerator, Gemm(*(operand(random, s, config.dtype, 0.5) for s in shapes)))
    assert 0 < report.observed_cycles - report.counters["cycles"] <= 5


def test_the_model_follows_the_rtl(accelerator):
    """On jobs so short that a stage too few, or a queue too deep, shows."""
    config = accelerator.config
    for seed in range(100 if FULL else 24):
        random = np.random.default_rng(seed)
        job, latency = jobs.random_case(random, config).job, (1, 10, 40, 200)[seed % 4]
        image, launch = (job.image, job.launch) if seed % 3 else mixed_program(random, config)
        on_rtl, modelled = image.copy(), image.copy()
        counted = accelerator.run(on_rtl, launch, latency=latency).counters
        counters = estimate(config, modelled, launch, latency).counters
        assert np.array_equal(on_rtl, modelled) and counters.keys() == counted.keys()
        for name, count in counted.items():
            slack = 0.02 * counted["cycles"] if name.endswith("cycles") else 0
            assert abs(counters[name] - count) <= slack, (seed, name)


def test_the_checks_can_fail(accelerator):
    config = accelerator.config
    gemm = directed_gemms(np.random.default_rng(0), config)["dense"]
    case = jobs.Case.of(gemm, config)
    outcome, report = run_job(accelerator, case.job)
    memory = outcome.memory.copy()
    memory[case.job.launch.output_start] ^= 1
    with pytest.raises(VerificationError, match="in 1 bytes"):
        compare(config, outcome, memory, report)
    with pytest.raises(VerificationError, match="golden model in 1 sum"):
        case.check(memory)


@pytest.mark.parametrize(
    ("design", "simulator"), [("small", "verilator"), *[("narrow", "icarus")] * FULL]
)
def test_axi_bench(design, simulator):
    assert len(run_top(DESIGNS[design], simulator)) == 5


@pytest.mark.parametrize("block", MODULE_TESTS)
def test_single_modules(block):
    verilog = top_verilog(SMALL)
    modules = re.findall(rf"^module (\w+_{block.replace(' ', '_')}\w*)", verilog, re.M)
    if not FULL:  # one queue of each depth
        modules = list({each.rpartition("depth")[2]: each for each in modules}.values())
    assert modules
    for module in modules:
        only = rf"\.{MODULE_TESTS[block]}"
        assert launch_bench(MODULE_BENCH, verilog, module, "icarus", SMALL, only=only, jobs=2)


def test_the_c_example():
    example = runpy.run_path(str(ROOT / "examples" / "c" / "run.py"))
    assert example["run"](SMALL).startswith("64 of 64 sums right, fault 0")


if FULL:

    def test_the_eight_layers_gain_what_the_manual_says():
        paths = sorted((ROOT / "examples" / "layers").glob("*.npz"))
        runs = [dstc.run(path, top="accelerator") for path in paths]
        assert len(runs) == 8 and np.exp(np.mean([np.log(each.speedup) for each in runs])) >= 6.5
        manual = (ROOT / "docs" / "evidence" / "accelerator.md").read_text()
        assert all(f"| {each.cycles:,} |" in manual for each in runs)

    def test_a_dense_product_keeps_the_multipliers_busy():
        a = np.ones((256, 1024), np.float16)
        assert dstc.gemm(a, a.T, top="accelerator").utilization >= 0.9
