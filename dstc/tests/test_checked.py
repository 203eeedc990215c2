"""A fault anywhere between the user's arrays and the user's output must end the run."""

import json
from dataclasses import replace

import numpy as np
import pytest

import dstc
from dstc.running import rtl, runner
from dstc.studies import resume, workers
from dstc_model.compiler import linking
from dstc_model.compiler.lowering import windows
from dstc_model.compiler.work import PixelWindow
from dstc_model.encoding import pieces, worklist
from dstc_model.encoding.im2col import FeatureMap
from dstc_model.encoding.sums import Output
from dstc_model.schedule.plan import Plan

CORE = "--array", "2x2", "--tile", 8
ACCELERATOR = *CORE, "--top", "accelerator", "--window", 4, "--scratchpad", 8
TOPS = {"core": CORE, "model": (*CORE, "--backend", "model"), "accelerator": ACCELERATOR}


def after(monkeypatch, owner, name, spoil):
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments, **named: spoil(sound(*arguments, **named)))


def before(monkeypatch, owner, name, spoil):
    sound = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: sound(*spoil(*arguments)))


def encoder(patch):
    after(patch, pieces, "nonzeros", lambda found: (found[0], np.roll(found[1], 1)))


def host_im2col(patch):
    after(patch, FeatureMap, "encode", lambda x: x._replace(values=np.roll(x.values, 1)))


def hardware_im2col(patch):
    """Each window leaves out its first pixel."""

    def slip(product):
        origin, mask, rows = product.window
        return product._replace(window=PixelWindow(origin, mask & mask - 1, rows & rows - 1))

    after(patch, windows, "SlabProduct", slip)


def pairing(patch):
    def slip(paired):
        counts, (a, b) = paired
        return counts, [a, b._replace(bitmap=np.roll(b.bitmap, 1), offset=np.roll(b.offset, 1))]

    after(patch, worklist, "pair_steps", slip)


def placement(patch):
    """It is made, but not undone."""
    before(patch, Output, "__init__", lambda self, job, plan: (self, job, Plan(job, plan.config)))


def decoding(patch):
    before(patch, Output, "store", lambda self, tiles, *rest: (self, tiles[::-1], *rest))


def compiler(patch):
    after(patch, linking, "allocate", lambda code: ([*map(transposed, each)] for each in code))


def transposed(instruction):
    return replace(instruction, transpose=1) if hasattr(instruction, "transpose") else instruction


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)

    def values(*shape):
        return np.float16(random.integers(0, 5, shape))

    np.savez("gemm.npz", a=values(16, 9), b=values(9, 16))
    np.savez("conv.npz", x=values(1, 3, 5, 5), w=values(4, 3, 2, 2))
    columns = random.permutation(16).tolist()
    schedule = {"version": 1, "mnk": [16, 16, 9], "columns": columns}
    (tmp_path / "placed.json").write_text(json.dumps(schedule))


CASES = [
    *((encoder, layer, top) for layer in ("gemm.npz", "conv.npz") for top in TOPS),
    *((host_im2col, "conv.npz", top) for top in ("core", "model")),
    (hardware_im2col, "conv.npz", "accelerator"),
    *((pairing, "gemm.npz", top) for top in ("core", "model")),
    *((decoding, "gemm.npz", top) for top in TOPS),
    *((compiler, layer, "accelerator") for layer in ("gemm.npz", "conv.npz")),
]


@pytest.mark.parametrize(("fault", "layer", "top"), CASES)
def test_a_fault_on_the_host_ends_a_run_and_a_sweep(cli, files, monkeypatch, fault, layer, top):
    assert cli("run", layer, *TOPS[top]).status == 0
    fault(monkeypatch)
    outcome = cli("run", layer, *TOPS[top])
    assert outcome.status == 1 and "differs from the reference" in outcome.err and not outcome.out

    def in_this_process(tasks, jobs):
        return ((task, workers.attempt(task)) for task in tasks)

    monkeypatch.setattr(resume, "in_processes", in_this_process)
    outcome = cli("sweep", layer, *TOPS[top], "--no-area", "--json")
    assert outcome.status == 1 and json.loads(outcome.out)["verified"] is False


@pytest.mark.parametrize("top", TOPS)
def test_a_placement_that_is_not_undone_ends_a_run(cli, files, monkeypatch, top):
    command = "run", "gemm.npz", "--schedule-file", "placed.json", *TOPS[top]
    assert cli(*command).status == 0
    placement(monkeypatch)
    assert cli(*command).status == 1


def test_a_run_takes_any_schedule_or_says_why_not(cli, files):
    default = json.loads(cli("run", "gemm.npz", *CORE, "--json").out)
    by_columns = cli("run", "gemm.npz", *CORE, "--schedule", "S0: j//8, i//8, k", "--json")
    assert json.loads(by_columns.out) == default | {"notes": ["scheduled as S0: j//8, i//8, k"]}

    illegal = cli("run", "gemm.npz", *CORE, "--schedule", "i, j, -k")
    assert illegal.status == 1 and "k=0) writes D[0, 0] before S0(i=0, j=0, k=1)" in illegal.err
    for top in TOPS.values():
        outcome = cli("run", "gemm.npz", *top, "--schedule", "k, i, j")
        assert outcome.refused("is legal", "finishes each 8x8 tile", "--backend golden")
    assert cli("run", "conv.npz", "--schedule", "k").refused("`k`", "g, i, j, r, s, c")

    alone = dstc.run("gemm.npz", schedule="k, i, j", backend="golden")
    layer = np.load("gemm.npz")
    assert np.array_equal(alone.output, layer["a"] @ layer["b"])
    assert (alone.verified, alone.cycles, alone.speedup) == (False, 0, None)


def test_the_number_of_cores_changes_no_figure(files, monkeypatch, tmp_path):
    (tmp_path / "net.csv").write_text("Layer,M,N,K\na,40,33,20\nb,9,70,12\nc,3,3,3\n")
    monkeypatch.setattr(worklist, "BATCH_STEPS", 50)
    runs = []
    for cores in 1, 3:
        for module in rtl, runner:
            monkeypatch.setattr(module, "processors", lambda cores=cores: cores)
        runs.append(dstc.run("net.csv", density="0.5,0.5", array="2x2", tile=8).to_json())
    assert runs[0] == runs[1] and runs[0]["verified"]
