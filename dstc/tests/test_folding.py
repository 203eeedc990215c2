"""Folded work gives the user's own bits and figures, and takes no longer."""

import json
from dataclasses import replace
from itertools import groupby

import numba
import numpy as np
import pytest
from scipy import sparse

import dstc
from dstc.running.backends import Watch, core_model
from dstc_model.compiler import compile_workload, folded_mapping
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES
from dstc_model.config.operand_types import DTYPES
from dstc_model.encoding.worklist import WorkList
from dstc_model.golden.model import evaluate, run_loops
from dstc_model.golden.reference import reference
from dstc_model.isa.executor import execute
from dstc_model.schedule.folds import FOLDS
from dstc_model.schedule.plan import Arrangement, Plan
from dstc_model.schedule.strips import NOBODY
from dstc_model.workloads import Conv, Gemm, to_sparse
from dstc_verif.accelerator.jobs import narrow_workload
from dstc_verif.sim.jobs import operand, weights

SMALL = {"array": "2x2", "tile": 8}
MODEL = {"backend": "model"}


def values(*shape, density=0.5):
    return operand(np.random.default_rng(shape), shape, Config.of().dtype, density)


def executed(workload, plan):
    job = compile_workload(workload, plan)
    memory = job.image.copy()
    execute(job.config, memory, job.launch)
    return job.output(memory)


@pytest.mark.parametrize("fold", FOLDS)
def test_random_work_gives_the_same_bits_folded_and_not(fold):
    for seed in range(30):
        random = np.random.default_rng(seed)
        dtype = DTYPES[seed % len(DTYPES)]
        config = Config.of(top="accelerator", dtype=dtype, scratchpad=4, **SMALL)
        workload, mapping = narrow_workload(random, config, fold)
        expected, plan = reference(workload, config.dtype), Plan(workload, config, mapping)
        on_core = Plan(workload, config, replace(mapping, swap=False)) if dtype.holds_both else plan
        plans = on_core, Plan(workload, config)
        folded, plain = (core_model(workload, each, Watch()) for each in plans)
        for output in folded.output, plain.output, executed(workload, plan):
            assert not expected.difference(output)
            assert sparse.issparse(output) == workload.sparse_output
        assert folded.useful_macs == expected.products
        if fold != "bands":  # which cuts the pixels into other strips
            assert folded.dropped_steps == plain.dropped_steps


@numba.njit
def note(visits, *indices):
    visits.append(indices)


@pytest.mark.parametrize("fold", FOLDS)
def test_the_steps_come_in_the_order_that_was_proved(fold):
    """Each element of the wide operand has its own value, which tells the steps apart."""
    config = Config.of(array="2x2", tile=4)
    wide = np.arange(1, 97, dtype=np.float16).reshape(1, 6, 4, 4)
    matrix, ones = wide.reshape(4, 24), np.ones((6, 2, 1, 1), np.float16)
    workload, name = {
        "rows": (Gemm(ones.reshape(3, 4)[:1], matrix), lambda i, j, k: matrix[k, j // 4 * 4]),
        "columns": (Gemm(matrix.T, ones.reshape(4, 3)[:, :1]), lambda i, j, k: matrix[k, i & -4]),
    }.get(fold) or (
        Conv(wide, ones[:3], groups=3),
        lambda g, i, j, r, s, c: wide[0, 2 * g + c, i // 4, 0],
    )
    plan = Plan(workload, config, Arrangement(fold=fold, parts=4 if fold == "rows" else 2))
    visits = numba.typed.List([(0,) * len(plan.sizes)])
    run_loops(plan, note, visits)
    sides = (
        part.batch.b if fold == "rows" else part.batch.a
        for part in WorkList(workload, plan).parts(drop_empty=True)
    )
    sent = [value for side in sides for value in side.values[side.offset].view(np.float16)]
    assert sent == [step for step, _ in groupby(name(*each) for each in list(visits)[1:])]
    assert not reference(workload, config.dtype).difference(evaluate(workload, plan))


@pytest.mark.parametrize("engine", ENGINES)
def test_the_default_keeps_the_figures_and_takes_no_longer(engine):
    gains = []
    for run, operands, geometry in (
        (dstc.gemm, (values(1, 60), values(60, 200)), {}),
        (dstc.gemm, (values(190, 60), values(60, 3)), {}),
        (dstc.conv, (values(1, 8, 3, 3), values(128, 8, 3, 3)), {}),
        (dstc.conv, (values(1, 8, 24, 24), values(2, 8, 3, 3)), {"padding": 1}),
        (dstc.conv, (values(1, 40, 7, 7), values(40, 1, 3, 3)), {"padding": 1, "groups": 40}),
        (dstc.conv, (values(1, 24, 7, 7), values(16, 3, 3, 3)), {"groups": 8}),
    ):
        options = MODEL | geometry | {"engine": engine, "prune": "2:4" if engine.two_four else None}
        folded, plain = (run(*operands, fold=fold, **options) for fold in (True, False))
        assert folded.output.tobytes() == plain.output.tobytes() and not plain.notes
        for figure in "mnk", "groups", "dense_cycles", "useful_macs", "densities":
            assert getattr(folded, figure) == getattr(plain, figure)
        gains.append(plain.cycles / folded.cycles)
    assert min(gains) >= 1 and max(gains) > 1.15


def test_decode_and_depthwise_take_about_a_cycle_a_step():
    decode = dstc.gemm(values(1, 256, density=1), values(256, 576, density=1), **MODEL)
    assert decode.cycles < 1.05 * 256 * 18 and decode.notes[0].startswith("folded by rows")
    x, w = values(1, 64, 16, 16), values(64, 1, 3, 3, density=1)
    assert dstc.conv(x, w, padding=1, groups=64, **MODEL).cycles < 1.2 * 64 * 9 * 8


def test_a_huge_sparse_matrix_times_a_vector_stays_sparse():
    size = 2_000_000
    a = sparse.coo_array((np.float32([2, 3]), ([0, size - 1], [size - 1, 7])), shape=(size, size))
    x = sparse.coo_array((np.float32([5]), ([7], [0])), shape=(size, 1))
    run = dstc.gemm(a, x, **MODEL)
    assert run.notes and (run.output.row.tolist(), run.output.data.tolist()) == ([size - 1], [15])


def test_wide_work_is_left_alone():
    assert folded_mapping(Gemm(values(17, 8), values(8, 500)), Config.of()) is None


@pytest.mark.parametrize("form", [np.asarray, to_sparse])
def test_the_accelerator_does_not_load_copies_for_a_matrix_that_is_nearly_empty(form):
    config, vector = Config.of(top="accelerator"), values(400, 1, density=1)
    for density, folds in (0.002, False), (0.2, True):
        gemm = Gemm(form(values(400, 400, density=density)), vector)
        assert bool(folded_mapping(gemm, config)) == folds and folded_mapping(gemm, Config.of())


def test_a_narrow_bus_loads_copies_only_if_weights_are_passed_over():
    config, w = Config.of(top="accelerator", bus=32), values(100, 400)
    assert folded_mapping(Gemm(values(1, 100, density=0.5), w), config)
    assert not folded_mapping(Gemm(values(1, 100, density=1), w), config)


def test_overlaid_tiles_give_the_same_bits_in_fewer_stores():
    stored = {False: 0, True: 0}
    for seed in range(24):
        random, dtype = np.random.default_rng(seed), DTYPES[seed % len(DTYPES)]
        config = Config.of(top="accelerator", dtype=dtype, scratchpad=4, **SMALL)
        (m, n, k), density = random.integers(1, 70, 3), (0.02, 0.02, 0.1, 0)[seed % 4]
        a, b = (
            operand(random, (m, k), dtype, density, 0.1),
            weights(random, (k, n), dtype, 0.03, 0.1),
        )
        gemm = Gemm(to_sparse(a), to_sparse(b))
        rows = random.permutation(np.append(np.arange(m), [NOBODY] * 3)) if seed % 3 else None
        for overlay in stored:
            plan = Plan(gemm, config, Arrangement(swap=seed % 5 < 2, rows=rows, overlay=overlay))
            assert not reference(gemm, dtype).difference(executed(gemm, plan))
            launch = compile_workload(gemm, plan).launch
            stored[overlay] += launch.output_end - launch.output_start
    assert stored[True] < stored[False] / 2


def test_a_graph_is_overlaid_by_default_and_in_a_saved_schedule(tmp_path):
    a, path = to_sparse(values(300, 300, density=0.005)), tmp_path / "schedule.json"
    options = {"top": "accelerator", **MODEL}
    run, plain = (dstc.gemm(a, a, fold=fold, **options) for fold in (True, False))
    assert run.cycles < plain.cycles / 2 and "stored as one" in run.notes[0]
    assert (run.useful_macs, run.dropped_steps) == (plain.useful_macs, plain.dropped_steps)
    tuning = dstc.tune(a, a, output=path, top="accelerator", weights_only=True)
    assert dstc.gemm(a, a, schedule_file=path, **options).cycles == tuning.cycles <= run.cycles
    assert dstc.gemm(a, a, schedule_file=path, fold=False, **options).cycles > run.cycles
    with pytest.raises(dstc.InputError, match="overlays tiles"):
        dstc.gemm(a, a, a, schedule_file=path, **options)


def test_the_wide_side_is_placed_before_it_is_folded():
    gemm, config = Gemm(values(2, 9), values(9, 30), np.float32(values(2, 30))), Config.of(**SMALL)
    columns = np.insert(np.arange(30)[::-1], 3, [NOBODY] * 9)
    plan = Plan(gemm, config, Arrangement(columns=columns, fold="rows", parts=3))
    assert not reference(gemm, config.dtype).difference(core_model(gemm, plan, Watch()).output)


def test_a_saved_schedule_keeps_its_fold(tmp_path):
    a, b, path = values(1, 40), values(40, 200), tmp_path / "schedule.json"
    tuning = dstc.tune(a, b, output=path)
    assert tuning.default_cycles == dstc.gemm(a, b, **MODEL).cycles >= tuning.cycles
    assert dstc.gemm(a, b, schedule_file=path, **MODEL).cycles == tuning.cycles
    plain = dstc.gemm(a, b, schedule_file=path, fold=False, **MODEL)
    assert plain.cycles > tuning.cycles < dstc.tune(a, b, fold=False).cycles
    for change in {"parts": 33}, {"fold": "groups"}, {"reverse_k": True}, {"rows": [0]}:
        (other := tmp_path / "other.json").write_text(
            json.dumps(json.loads(path.read_text()) | change)
        )
        with pytest.raises(dstc.InputError, match=r"other\.json: the schedule folds"):
            dstc.gemm(a, b, schedule_file=other, **MODEL)


def test_the_switch_on_the_command_line(cli, tmp_path):
    np.save(a := tmp_path / "a.npy", values(1, 40))
    np.save(b := tmp_path / "b.npy", values(40, 200))
    for flags, folded in ((), True), (("--no-fold",), False):
        assert ("folded" in cli("gemm", a, b, "--backend", "model", *flags).out) == folded
