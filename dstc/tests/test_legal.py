"""`dstc legal`, and the examples that docs/legality.md works through."""

import json
import multiprocessing
import re
import shlex
import time
from importlib import import_module
from pathlib import Path

import islpy as isl
import numpy as np
import pytest

import dstc
from dstc.nests import reader
from dstc.reports.iterations import SPAN, figure
from dstc_model import polyhedral
from dstc_model.errors import DstcWarning, InputError

ROOT = Path(__file__).parents[2]
NESTS = ROOT / "examples/nests"
FAULTS = Path(__file__).with_name("nests")
API = import_module("dstc.api.legal")
TUTORIAL = re.findall(r"```console\n(.*?)```", (ROOT / "docs/legality.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("block", TUTORIAL, ids=lambda block: block.splitlines()[0])
def test_the_tutorial_shows_what_is_printed(cli, monkeypatch, block):
    monkeypatch.chdir(ROOT)
    command, _, shown = block.replace("\\\n", "").partition("\n")
    outcome = cli(*shlex.split(command)[2:])
    assert re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), outcome.out, re.DOTALL)
    assert outcome.status == int("\nillegal\n" in outcome.out)


@pytest.mark.parametrize(("stop", "last"), [(5, 3), (4, 2)])
def test_reversing_a_chain_breaks_exactly_its_links(stop, last):
    result = dstc.legal(f"for i in range(1, {stop}):\n x[i] = x[i-1]", schedule="S0: 5 - i")
    (violation,) = result["violations"]
    assert isl.Map(violation["pairs"]) == isl.Map(f"{{ S0[i] -> S0[i + 1] : 1 <= i <= {last} }}")


@pytest.mark.parametrize(
    ("nest", "time", "legal"),
    [
        ("increment", "3 - i", True),
        ("diagonal", "j, i", False),
        ("diagonal", "i + j, i", True),
        ("diagonal", "i + j, j", False),
        ("gemm", "i//32, j//32, i%32//8, j%32//8, k//2", False),
        ("conv", "r, s, c", True),
        ("conv", "c, r, s", False),
    ],
)
def test_the_tutorials_verdicts(nest, time, legal):
    assert dstc.legal(NESTS / f"{nest}.py", schedule=time)["legal"] is legal


def test_the_arrays_order_gives_the_same_bits_on_ragged_tiles():
    code = dstc.legal(NESTS / "gemm.py", schedule="i//32, j//32, k, i%32//8, j%32//8")["code"]
    rng = np.random.default_rng(0)
    names = {"M": 35, "N": 41, "K": 5, "A": rng.normal(size=(35, 5)), "B": rng.normal(size=(5, 41))}
    before, after = np.zeros((2, 35, 41))
    exec((NESTS / "gemm.py").read_text(), names | {"D": before})
    exec(code, names | {"D": after})
    assert before.all() and np.array_equal(before, after)


def test_json_holds_the_witness(cli):
    outcome = cli("legal", NESTS / "gemm.py", "--apply", "reverse k", "--json")
    result = json.loads(outcome.out)
    assert (outcome.status, result["legal"], result["code"]) == (1, False, None)
    assert result == dstc.legal(NESTS / "gemm.py", apply="reverse k")
    witness = result["violations"][0]
    assert witness["sink"] == {
        "statement": "S0",
        "indices": {"i": 0, "j": 0, "k": 1},
        "time": [0, 0, -1],
    }
    assert (witness["array"], witness["cell"]) == ("D", [0, 0])
    assert witness["sizes"] == {"M": 1, "N": 1, "K": 2}
    assert cli("legal", NESTS / "gemm.py", "--apply", "reverse k", "--reorder-sums").status == 0


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    text = (NESTS / "gemm.py").read_text().replace("    ", "\t").replace("\n", "\r\n")
    (tmp_path / "n.py").write_bytes(text.encode("utf-8-sig"))
    assert dstc.legal(tmp_path / "n.py") == dstc.legal(NESTS / "gemm.py")


def test_a_subscript_that_python_would_wrap_is_pointed_out():
    with pytest.warns(DstcWarning, match=r":2: `x\[i - 1\]` can have a negative subscript"):
        dstc.legal("for i in range(N):\n x[i] = x[i - 1]")


def test_the_verdict_outlives_a_failure_to_find_loops(monkeypatch):
    def give_up(*_):
        raise InputError("too many operations") from isl.Error()

    monkeypatch.setattr(reader, "emit", give_up)
    with pytest.warns(DstcWarning, match="no code"):
        result = dstc.legal(NESTS / "gemm.py", schedule="k")
    assert (result["legal"], result["code"]) == (True, None)


def test_a_verdict_is_timed_out(monkeypatch):
    monkeypatch.setattr(API, "MAX_SECONDS", 0.2)
    monkeypatch.setattr(API, "violations", lambda *_: time.sleep(600))
    with pytest.raises(InputError, match="no answer within"):
        dstc.legal(NESTS / "gemm.py")
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("stuck", "missing"),
    [("prove", "code"), ("distance", "distance"), ("_draw", "plot"), ("may_wrap", "check")],
)
def test_a_detail_that_hangs_costs_nothing_else(monkeypatch, stuck, missing):
    monkeypatch.setattr(API, "DETAIL_SECONDS", 2)
    monkeypatch.setattr(API, "_draw", lambda *_: True)
    monkeypatch.setattr(API, stuck, lambda *_: time.sleep(600))
    with pytest.warns(DstcWarning, match=f"no {missing}"):
        result = dstc.legal(NESTS / "chain.py", apply="tile i by 2", plot="unwritten.png")
    assert result["legal"] and (result["code"] is None) == (missing == "code")
    assert result["dependences"][0]["distance"] == (None if missing == "distance" else [1])


def test_pairs_are_given_at_length_if_not_in_brief(monkeypatch):
    brief = dstc.legal(NESTS / "chain.py", apply="reverse i")["violations"][0]["pairs"]
    monkeypatch.setattr(API, "DETAIL_SECONDS", 0)
    with pytest.warns(DstcWarning, match="the verdict stands"):
        (violation,) = dstc.legal(NESTS / "chain.py", apply="reverse i")["violations"]
    assert isl.Map(violation["pairs"]) == isl.Map(brief)


@pytest.mark.filterwarnings("ignore::dstc.DstcWarning")
def test_slow_distances_leave_the_verdict(cli, monkeypatch):
    monkeypatch.setattr(API, "DETAIL_SECONDS", 0.5)
    outcome = cli("legal", FAULTS / "slow_distance.py", "--apply", "tile j by 3")
    assert outcome.status == 0 and "legal for all sizes" in outcome.out


def test_a_fraction_in_a_condition_hides_no_dependence(cli):
    outcome = cli("legal", FAULTS / "float_guard.py", "--apply", "parallel i")
    assert outcome.status == 1 and "S0(i=1) writes x[1] before S0(i=2) reads it" in outcome.out


def test_isl_is_stopped_in_the_middle_of_a_step(monkeypatch):
    monkeypatch.setattr(API, "DETAIL_SECONDS", 1)
    loops = "".join(
        f"{' ' * depth}for {index} in range(N):\n" for depth, index in enumerate("abcde")
    )
    knapsack = "A[12223*a + 12224*b + 36674*c + 61119*d + 85569*e] = A[89643481]"
    with pytest.warns(DstcWarning, match="no distance"):
        assert dstc.legal(f"{loops}     {knapsack}")["legal"]
    assert not multiprocessing.active_children()


def test_bad_input_is_one_line(cli, tmp_path):
    nest, chain = tmp_path / "n.py", NESTS / "chain.py"
    assert cli("legal", nest).refused(nest, "no such file")
    nest.write_text("x = 1", encoding="utf-16")
    assert cli("legal", nest).refused(nest, "UTF-8")
    nest.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert cli("legal", nest).refused(f"{nest}:1")
    assert cli("legal", chain, "--schedule", "i", "--apply", "reverse i").refused("both")
    assert cli("legal", chain, "--plot", tmp_path / "p.txt").refused(".png")
    assert cli("legal", NESTS / "gemm.py", "--plot", tmp_path / "p.png").refused("3 loops deep")
    assert list(tmp_path.iterdir()) == [nest]


def drawn(source, *times):
    order = polyhedral.parse_schedule(reader.parse_nest(source), times)
    (axes,) = figure(order, polyhedral.legality.violations(order)).axes
    dots = sum(len(points.get_offsets()) for points in axes.collections)
    fates = [arrow.get_label() for arrow in axes.patches]
    return dots, fates.count("kept"), fates.count("broken")


def test_the_plot_marks_what_is_broken():
    diagonal = (NESTS / "diagonal.py").read_text()
    assert drawn(diagonal, "i, j") == (6, 2, 0)
    assert drawn(diagonal, "j, i") == (6, 0, 2)
    assert drawn("for i in range(1, N): x[i] = x[i - 1]", "i // 2") == (4, 2, 1)
    assert drawn("for i in range(9999): x[i + 1] = x[i]", "min(i, 5000)") == (SPAN, 6, 5)
    halves = "h = n // 2\nfor i in range(h): x[i] = 0\nfor i in range(h, n): x[i] = 1"
    assert drawn(halves, "S0: i", "S1: i") == (5, 0, 0)


def test_the_plot_is_written_for_an_illegal_schedule(cli, tmp_path):
    picture = tmp_path / "p.svg"
    assert cli("legal", NESTS / "jacobi.py", "--apply", "fuse i", "--plot", picture).status == 1
    assert "<svg" in picture.read_text()
