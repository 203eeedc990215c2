"""`dstc verify`."""

import json

import pytest

import dstc
from dstc_synth.export.verilog import export
from dstc_verif.benches import suite

TINY = "--engine", "inner", "--dtype", "int8", "--array", "2x2", "--simulator", "icarus"


def test_it_runs_the_benches_of_the_engines_blocks(cli):
    outcome = cli("verify", *TINY, "--jobs", 1, "--seed", 7, "--json")
    report = json.loads(outcome.out)
    assert outcome.status == 0 and report["verified"] and report["config"]["engine"] == "inner"
    assert list(report["passed"]) == ["multiply-add", "decoder", "core"]
    assert "directed_jobs_in_exact_time" in report["passed"]["core"]


def test_a_wrong_design_fails(cli, monkeypatch):
    monkeypatch.setattr(suite, "export", lambda *given: export(*given).replace(" * ", " + "))
    outcome = cli("verify", *TINY)
    assert outcome.status == 1 and not outcome.out
    assert "multiply_add_matches_numpy failed" in outcome.err


@pytest.mark.parametrize("option", [("--jobs", 0), ("--seed", -1), ("--simulator", "vcs")], ids=str)
def test_bad_options_are_refused(cli, option):
    assert cli("verify", *option).refused(option[0][2:], option[1])


@pytest.mark.parametrize("option", [{"simulator": "vcs"}, {"jobs": 1.5}], ids=str)
def test_bad_arguments_are_refused(option):
    with pytest.raises(dstc.InputError, match=next(iter(option))):
        dstc.verify(**option)
