import json
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pytest
from scipy import sparse

import dstc
from dstc_model.config.engines import ENGINES

LAYERS = Path(__file__).parents[2] / "examples" / "layers"
SMALL = {"array": "2x2", "tile": 8}


def values(shape, seed=0, density=0.4):
    random = np.random.default_rng(seed)
    numbers = random.normal(0, 30, shape) * (random.random(shape) < density)
    return numbers.astype(np.float16)


def whole(array):
    return np.clip(array, -100, 100).astype(np.int8)


A, B = values((21, 30)), values((30, 19), 1)


@pytest.fixture
def operands(tmp_path):
    paths = tmp_path / "a.npy", tmp_path / "b.npy"
    for path, array in zip(paths, (A, B), strict=True):
        np.save(path, whole(array))
    return paths


@pytest.fixture
def schedule(tmp_path):
    def write(**fields):
        path = tmp_path / "schedule.json"
        path.write_text(json.dumps({"version": 1, "mnk": [21, 19, 30]} | fields))
        return path

    return write


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", ["fp16", "int8"])
def test_tuning_never_loses_and_keeps_the_bits(engine, dtype):
    options = {"engine": engine, "dtype": dtype, "array": "4x8"}
    operands = [values(shape, seed) for seed, shape in enumerate([(70, 30), (30, 45), (70, 45)])]
    a, b, c = map(whole, operands) if dtype == "int8" else operands
    tuning = dstc.tune(a, b, c, **options)
    default, tuned = (dstc.gemm(a, b, c, backend="model", tune=t, **options) for t in (False, True))
    assert tuned.cycles == tuning.cycles <= tuning.default_cycles == default.cycles
    assert tuned.output.tobytes() == default.output.tobytes()


def test_a_grouped_convolution_keeps_its_bits(tmp_path):
    operands = values((2, 6, 9, 8)), values((22, 3, 3, 3), 1)
    options = {"bias": values(22, 2), "groups": 2, "padding": 1, "stride": (1, 2), **SMALL}
    tuning = dstc.tune(*operands, output=tmp_path / "s.json", **options)
    tuned = dstc.conv(*operands, backend="model", schedule_file=tmp_path / "s.json", **options)
    default = dstc.conv(*operands, backend="model", **options)
    assert tuned.cycles == tuning.cycles < default.cycles
    assert tuned.output.tobytes() == default.output.tobytes()


def test_sparse_matrices_come_back_in_the_users_order():
    a = sparse.coo_array(whole(values((90, 90), density=0.02)))
    default, tuned = (dstc.gemm(a, a, backend="model", tune=t, **SMALL) for t in (False, True))
    assert tuned.cycles < default.cycles
    assert np.array_equal(tuned.output.toarray(), default.output.toarray())


@pytest.mark.parametrize("a", [np.zeros((40, 1)), sparse.coo_array((40, 1)), [[3]]])
def test_nothing_to_gain_leaves_the_default(a):
    assert str(dstc.tune(a, [[2]]).ranking[0]) == "the default"


def test_the_inner_product_core_gets_its_two_four_side():
    tuning = dstc.tune(np.tile([1, 0, 0, 1], (32, 16)), np.ones((64, 32)), engine="inner24")
    assert tuning.ranking[0].mapping.swap
    assert tuning.gain > 1.5


def test_the_accelerator_is_offered_only_what_it_can_run():
    operands = whole(values((1, 8, 7, 7))), whole(values((24, 8, 3, 3), 1))
    tuning = dstc.tune(*operands, top="accelerator", dtype="int8", **SMALL)
    assert not tuning.exact and tuning.gain > 1
    assert all(each.mapping.rows is None and not each.mapping.reverse_k for each in tuning.ranking)


def test_real_layers_gain():
    names = "resnet18_layer3_0_downsample", "resnet18_layer3_1_conv2"
    tunings = [dstc.tune(LAYERS / f"{name}.npz", weights_only=True) for name in names]
    assert geometric_mean(each.gain for each in tunings) > 1.03
    assert dstc.tune(LAYERS / f"{names[0]}.npz").cycles < tunings[0].cycles


@pytest.mark.parametrize("pattern", ["thirds", "half"])
def test_fixed_patterns_no_longer_favour_condensed(pattern):
    thirds, half = np.arange(96) % 3 == 0, np.random.default_rng(0).permutation(96) % 2
    rows, columns = (thirds, thirds) if pattern == "thirds" else (np.ones(96), half)
    a, b = np.outer(rows, np.ones(128)), np.outer(np.ones(128), columns)
    ours, theirs = (dstc.tune(a, b, engine=engine) for engine in ("decoupled", "condensed"))
    assert ours.default_cycles > 1.2 * theirs.default_cycles
    assert ours.cycles < 1.01 * theirs.cycles  # level but for the pipelines' depths


def test_different_legal_schedules_give_the_same_bits_on_the_rtl(schedule):
    default = dstc.gemm(A, B, **SMALL)
    runs = [
        dstc.gemm(A, B, schedule_file=schedule(**fields), **SMALL)
        for fields in (
            {"order": "columns", "block": [2, 2]},
            {"swap": True},
            {"rows": [-1, *range(20, -1, -1)], "columns": [*range(1, 19), -1, -1, 0]},
        )
    ]
    runs.append(dstc.gemm(A, B, tune=True, **SMALL))
    assert all(run.verified and run.output.tobytes() == default.output.tobytes() for run in runs)
    assert runs[-1].cycles == dstc.tune(A, B, **SMALL).cycles < default.cycles


def test_reversing_k_is_illegal_for_fp16_and_legal_for_int8(cli, operands, schedule, tmp_path):
    path, d = schedule(reverse_k=True), tmp_path / "d.npy"
    command = "gemm", *operands, "--schedule-file", path, "--backend", "model", "-o", d
    refusal = cli(*command)
    assert refusal.status == 1 and not d.exists()
    assert all(word in refusal.err for word in (str(path), "illegal", "D[0, 0]", "k=0", "k=1"))
    assert cli(*command, "--dtype", "int8").status == 0
    assert np.array_equal(np.load(d), whole(A).astype(np.int32) @ whole(B))


def test_the_saved_winner_is_what_tune_runs(cli, operands, tmp_path):
    paths = tmp_path / "first.json", tmp_path / "second.json"
    table = cli("tune", *operands, "--prune", "0.7", "-o", paths[0]).out
    tuning = json.loads(cli("tune", *operands, "--prune", "0.7", "-o", paths[1], "--json").out)
    assert paths[0].read_text() == paths[1].read_text()
    assert json.loads(paths[0].read_text()) == tuning["schedule"]
    counts = [each["cycles"] for each in tuning["ranking"]]
    assert counts == sorted(counts)
    assert all(each["schedule"] in table for each in tuning["ranking"])
    for how in ("--schedule-file", paths[0]), ("--tune",):
        run = cli("gemm", *operands, *how, "--prune", "0.7", "--backend", "model", "--json")
        assert json.loads(run.out)["cycles"] == counts[0] < tuning["default_cycles"]


def test_operands_with_four_axes_are_convolved(cli, tmp_path):
    np.save(x := tmp_path / "x.npy", values((1, 3, 6, 6)))
    np.save(w := tmp_path / "w.npy", values((5, 3, 3, 3)))
    assert json.loads(cli("tune", x, w, "--json").out)["mnk"] == [16, 5, 27]
    assert json.loads(cli("tune", x, w, "--stride", "3", "--json").out)["mnk"] == [4, 5, 27]


def test_every_layer_of_a_network_is_tuned(cli, tmp_path, schedule):
    path = tmp_path / "net.csv"
    path.write_text("Layer,M,N,K\nfirst,70,70,40\nsecond,40,90,60\n")
    options = {"backend": "model", "density": "0.3,0.3"}
    default, tuned = (dstc.run(path, tune=tune, **options).layers for tune in (False, "weights"))
    assert all(new.cycles < old.cycles for new, old in zip(tuned, default, strict=True))
    assert cli("run", path, "--schedule-file", schedule()).refused("takes no --schedule-file")


def test_a_schedule_for_another_design_runs_with_a_note(tmp_path):
    dstc.tune(A, B, output=(path := tmp_path / "s.json"), **SMALL)
    for options, other in (SMALL, False), ({}, True):
        (note,) = dstc.gemm(A, B, schedule_file=path, backend="model", **options).notes
        assert ("another design" in note) is other


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"version": 3, "new": 1}, "upgrade"),
        ({"version": True}, "version"),
        ({"mnk": None}, "sizes"),
        ({"mnk": [19, 21, 30]}, "19x21x30, not 21x19x30"),
        ({"reverse": True}, "unknown key"),
        ({"swap": "false"}, "true or false"),
        ({"order": ["rows"]}, "order"),
        ({"block": [0, 2]}, "block"),
        ({"rows": [*range(20), 0]}, "exactly once"),
        ({"rows": []}, "exactly once"),
        ({"rows": [*range(20), 20.5]}, "indices"),
        ({"columns": [10**30]}, "indices"),
        ({"columns": [*range(19)] + [-1] * 1000}, "too many slots"),
    ],
)
def test_a_wrong_schedule_is_refused(cli, operands, schedule, fields, cause):
    path = schedule(**fields)
    assert cli("gemm", *operands, "--schedule-file", path).refused(path, cause)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"version": 1, "mn', '{"version": 1, "version": 1}', "[" * 10**5], ids=len
)
def test_a_malformed_file_is_refused(cli, operands, tmp_path, text):
    (path := tmp_path / "s.json").write_text(text)
    assert cli("gemm", *operands, "--schedule-file", path).refused(path)


def test_options_that_do_not_fit_are_refused(cli, operands, schedule):
    layer = LAYERS / "t5small_enc0_wo.npz"
    assert cli("tune", operands[0]).refused(operands[0], "two operands")
    assert cli("tune", layer, "--stride", "2").refused(layer, "settings")
    assert cli("tune", *operands, "--stride", "2").refused("NCHW")
    assert cli("tune", *operands, "-o", operands[0]).refused(".json")
    assert cli("gemm", *operands, "--tune", "--schedule-file", schedule()).refused("--tune")
    for options in {"tune": "all"}, {"tune": True, "schedule_file": schedule()}:
        with pytest.raises(dstc.InputError):
            dstc.gemm(A, B, **options)
