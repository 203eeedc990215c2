import csv
import json
import signal
import socket
from dataclasses import replace

import numpy as np
import pytest

import dstc
from dstc.reports.front import front
from dstc.studies import resume, workers
from dstc.studies.grid import cross
from dstc.studies.result import Cost, Setting
from dstc.studies.sources import sources
from dstc.studies.store import RecordStore
from dstc.studies.tasks import Simulation
from dstc.studies.workers import attempt, in_processes
from dstc_model.config import Config
from dstc_synth.tools.cache import cache_root

QUICK = {"backend": "model", "area": False}
FLAGS = ("--backend", "model", "--no-area", "--jobs", "1")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    """It still shares the simulators, which take long to build."""
    (cache := tmp_path / "cache").mkdir()
    for kind in "verilog", "drivers", "ccache":
        (cache_root() / kind).mkdir(exist_ok=True)
        (cache / kind).symlink_to(cache_root() / kind)
    monkeypatch.setenv("DSTC_CACHE", str(cache))


@pytest.fixture
def performed(monkeypatch):
    """The tasks of each sweep, which runs in this process to save starting others."""
    tasks = []

    def here(given, jobs):
        for task in given:
            tasks.append(task)
            yield task, attempt(task)

    monkeypatch.setattr(resume, "in_processes", here)
    return tasks


def layer(path, value=1.0):
    np.savez(path, a=np.eye(8) * value, b=np.ones((8, 8)))
    return path


def simulation(workload):
    return Simulation(sources([workload], None)[0], Config.of(), Setting(), "model")


def test_options_are_crossed_only_where_they_apply():
    axes = {"engine": ["decoupled", "dense"], "array": ["2x2", (4, 4)], "tile": (4, 8)}
    configs, left_out = cross(axes | {"window": range(2, 4)})
    assert len(configs) == 3 * 2 + 3
    assert left_out == ["left out: tile 4 does not suit the 4x4 array"]
    with pytest.raises(dstc.InputError, match="tile 5"):
        cross(axes | {"tile": [8, 5]})
    with pytest.raises(TypeError, match="windows"):
        cross({"windows": [2]})


def test_processes_give_what_one_run_gives(cli):
    axes = "--window", 2, "--window", 8, "--density", "0.3,0.3", "1,1"
    result = json.loads(cli("sweep", "32x32x32", *axes, *FLAGS, "--jobs", 2, "--json").out)
    assert len(result["points"]) == 4
    for point in result["points"]:
        options = {"density": tuple(point["density"]), **point["config"], **QUICK}
        alone = dstc.compare("32x32x32", **options).points[0]
        assert point == json.loads(json.dumps(alone.to_json()))


def test_an_interrupted_sweep_resumes(performed, monkeypatch):
    save = RecordStore.save

    def interrupt(store, task, record):
        save(store, task, record)
        if len(performed) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(RecordStore, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        dstc.sweep("8x8x8", window=[2, 3, 4], **QUICK)
    study = dstc.sweep("8x8x8", window=[2, 3, 4], **QUICK)
    assert [task.config.window for task in performed] == [2, 3, 4]
    assert (study.resumed, len(study.designs)) == (2, 3)


def test_a_changed_file_or_a_damaged_record_is_run_again(performed, tmp_path):
    path = layer(tmp_path / "layer.npz")
    assert dstc.sweep(path, **QUICK).points[0].run.useful_macs == 64
    assert dstc.sweep(layer(path, 0.0), **QUICK).points[0].run.useful_macs == 0
    for damage in lambda text: text[: len(text) // 2], lambda text: text.replace(b"8", b"9"):
        for record in (tmp_path / "cache" / "sweeps").iterdir():
            record.write_bytes(damage(record.read_bytes()))
        assert [dstc.sweep(path, **QUICK).resumed for _ in range(2)] == [0, 1]


def test_a_models_key_covers_the_weights_beside_it(tmp_path):
    import onnx

    keys = set()
    for value in (1, 2):
        weights = onnx.numpy_helper.from_array(np.full(4, value, np.float32), "w")
        model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], [weights]))
        (tmp_path / "w.data").unlink(missing_ok=True)
        beside = {"save_as_external_data": True, "location": "w.data", "size_threshold": 0}
        onnx.save(model, tmp_path / "m.onnx", **beside)
        keys.add(RecordStore().key(simulation(tmp_path / "m.onnx")))
    assert len(keys) == 2


def test_a_failed_point_loses_no_others_and_is_tried_again(cli, performed, tmp_path):
    workloads = layer(tmp_path / "fractions.npz", 0.5), "8x8x8"
    files = "--csv", tmp_path / "out.csv", "--report", tmp_path / "out.html"
    for _ in range(2):
        outcome = cli("sweep", *workloads, "--dtype", "int8", "fp16", *FLAGS, *files, "--json")
    assert (outcome.status, outcome.err.count("\n"), len(performed)) == (2, 1, 4 + 1)
    result = json.loads(outcome.out)
    assert [point["run"] is None for point in result["points"]] == [True, False, False, False]
    assert [design["config"]["dtype"] for design in result["designs"]] == ["fp16"]
    for text in (outcome.err, files[1].read_text(), files[3].read_text()):
        assert "do not fit int8" in text


class Fatal:
    """A task that kills the worker which receives it, as a lack of memory would."""

    def __reduce__(self):
        return signal.raise_signal, (signal.SIGKILL,)


def test_a_killed_worker_loses_only_its_own_point():
    (_, lost), (_, kept) = in_processes([Fatal(), simulation("8x8x8")], jobs=1)
    assert "status -9" in lost["error"]
    assert kept["layers"][0]["useful_macs"] == 512


def test_the_front_holds_the_designs_that_nothing_beats(performed):
    study = dstc.sweep("32x32x64", window=[2, 4, 8, 16], density=["0.3,0.3", (1, 1)], **QUICK)
    sizes = {2: 100, 4: 300, 8: 200, 16: 400}
    costs = {Config.of(window=n): Cost(total_gate_equivalents=size) for n, size in sizes.items()}
    study = replace(study, costs=costs)
    assert [each.config.window for each in study.designs[:4] if each.on_front] == [2, 8, 16]
    sparse_panel, _ = front(study).axes
    assert list(sparse_panel.lines[0].get_xdata()) == [100, 200, 400]
    # A slow clock takes the largest design off the front.
    timed = {
        Config.of(window=n): Cost(total_um2=size, delay_ns=1 + (n == 16))
        for n, size in sizes.items()
    }
    designs = replace(study, costs=timed).designs[:4]
    assert [each.config.window for each in designs if each.on_front] == [2, 8]


def test_a_dask_cluster_on_loopback(tmp_path):
    from distributed import LocalCluster

    workloads = "16x16x16", layer(tmp_path / "large.npz", 1e9)
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster:
        study = dstc.sweep(*workloads, window=[2, 4], scheduler=cluster.scheduler_address, **QUICK)
    for point in study.points[:2]:
        alone = dstc.compare("16x16x16", **point.config.options(), **QUICK)
        assert point.run.cycles == alone.designs[0].cycles
    assert ["overflow" in failure.message for failure in study.failures] == [True, True]
    assert len(list((tmp_path / "cache" / "sweeps").iterdir())) == 2


def test_a_scheduler_that_does_not_answer(cli, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert cli("sweep", "8x8x8", "--scheduler", address).refused(address, "no Dask scheduler")


def test_a_worker_that_sees_other_files_refuses(tmp_path):
    task = simulation(layer(tmp_path / "layer.npz"))
    key = RecordStore().key(task)
    assert "layers" in attempt(task, key)
    layer(tmp_path / "layer.npz", 2.0)
    assert "other files" in attempt(task, key)["error"]


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["--jobs", "0"], "1 or more"),
        (["--scheduler", "inproc://unused"], "--jobs"),
        (["--plot", "front.png"], "--no-area"),
        (["--window", "4", "99"], "window 99"),
        (["--window", *range(400), "--tile", *range(400)], "split it"),
    ],
)
def test_refusals(cli, arguments, word):
    assert cli("sweep", "8x8x8", *FLAGS, *arguments).refused(word)


@pytest.mark.parametrize(
    ("error", "status", "verdict", "words"),
    [
        (None, 0, "verified", "equals the reference"),
        (dstc.VerificationError, 1, "mismatch", "the RTL gave a wrong output"),
        (dstc.ToolError, 2, "failure", "some of the work failed"),
    ],
)
def test_a_sweep_is_verified_only_if_every_point_is(
    cli, performed, monkeypatch, tmp_path, error, status, verdict, words
):
    perform = Simulation.perform

    def spoilt(task):
        if error and task.source.name == "4x4x4":
            raise error("spoilt")
        return perform(task)

    monkeypatch.setattr(Simulation, "perform", spoilt)
    page, sheet = tmp_path / "out.html", tmp_path / "out.csv"
    command = "sweep", "8x8x8", "4x4x4", "--array", "2x2", "--tile", 8, "--no-area"
    outcome = cli(*command, "--report", page, "--csv", sheet)
    assert outcome.status == status and words in outcome.out and words in page.read_text()
    assert ('<p class="verified">' in page.read_text()) == (not error)
    result = json.loads(cli(*command, "--json").out)
    assert (result["verified"], result["verdict"]) == (not error, verdict)
    assert [point["verdict"] for point in result["points"]] == ["verified", verdict]
    rows = [(r["verified"], r["verdict"]) for r in csv.DictReader(sheet.read_text().splitlines())]
    assert rows == [("True", "verified"), (str(not error), verdict)]


def test_a_sweep_of_the_models_or_of_nothing_but_failures_is_not_verified(performed, tmp_path):
    modelled = dstc.sweep("8x8x8", **QUICK).to_json()
    assert (modelled["verified"], modelled["verdict"]) == (False, "model_only")
    failed = dstc.sweep(layer(tmp_path / "halves.npz", 0.5), dtype="int8", area=False).to_json()
    assert (failed["verified"], failed["verdict"]) == (False, "failure")


@pytest.mark.parametrize(
    "command", [["compare"], ["sweep"], ["run", "--csv", "o.csv"], ["run", "--report", "o.html"]]
)
def test_what_reports_cycles_refuses_the_golden_backend(cli, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli(*command, layer(tmp_path / "layer.npz"), "--backend", "golden")
    assert outcome.refused("golden", "no cycles")
