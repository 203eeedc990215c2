import json

import pytest

from dstc_synth import tools


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    """Nothing on PATH but what a test puts into the returned folder."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DSTC_CACHE", str(tmp_path / "cache"))
    tools.find.cache_clear()
    yield tmp_path
    tools.find.cache_clear()


def fake(folder, name, banner):
    (folder / name).write_text(f"#!/bin/sh\necho '{banner}'\n")
    (folder / name).chmod(0o755)


def test_a_missing_tool_is_named_with_its_remedy(bare_machine, cli):
    assert cli("verilog", "-o", bare_machine).refused("yosys", "dstc tools install")
    assert cli("tools").status == 2


def test_an_old_tool_is_refused(bare_machine):
    fake(bare_machine, "verilator", "Verilator 5.006 2023-01-22")
    assert "is version 5.006; run `dstc tools install`" in tools.missing()["verilator"]


def test_suitable_tools_on_path_are_used_as_they_are(bare_machine, cli):
    fake(bare_machine, "verilator", "Verilator 5.100")
    fake(bare_machine, "iverilog", "Icarus Verilog version 12.0 (stable)")
    fake(bare_machine, "yosys", "Yosys 0.100+3")
    outcome = cli("tools", "install", "--json")
    assert outcome.status == 0 and not (bare_machine / "cache" / "tools").exists()
    assert json.loads(outcome.out)["yosys"] == {"version": "0.100", "path": f"{bare_machine}/yosys"}
