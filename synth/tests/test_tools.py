import json
import os
import platform
from pathlib import Path

import pytest

from dstc_model.errors import ToolError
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
    assert cli("area").refused("yosys", "dstc tools install")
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


def test_the_oldest_verilator_is_the_one_that_the_docs_state(bare_machine):
    fake(bare_machine, "verilator", "Verilator 5.042")
    assert "verilator 5.044+" in tools.missing()["verilator"]
    assert "5.044" in (Path(__file__).parents[2] / "docs" / "development.md").read_text()


@pytest.fixture
def installer(bare_machine, monkeypatch):
    """A stand-in for rattler, whose packages exist unless the returned file does."""
    (bare_machine / "rattler").mkdir()
    (bare_machine / "rattler" / "exceptions.py").write_text("class SolverError(Exception): ...")
    (bare_machine / "rattler" / "__init__.py").write_text(FAKE_RATTLER)
    monkeypatch.setenv("PYTHONPATH", str(bare_machine), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(bare_machine))
    return bare_machine / "rattler" / "no_builds"


FAKE_RATTLER = """
import json, pathlib, types
from .exceptions import SolverError

VirtualPackage = types.SimpleNamespace(detect=list)
TOOL = '#!/bin/sh\\ncase $1 in -V|--version) echo 99.0;; *) . "${0%/*}/helper";; esac\\n'
FILES = dict(verilator=TOOL, iverilog=TOOL, yosys=TOOL, helper='echo "all is well"')

async def solve(*_, **__):
    if pathlib.Path(__file__).with_name("no_builds").exists():
        raise SolverError("no candidates")

async def install(records, folder, **_):
    for each in "bin", "conda-meta":
        pathlib.Path(folder, each).mkdir(parents=True, exist_ok=True)
    paths = []
    for name, text in FILES.items():
        size = pathlib.Path(folder, "bin", name).write_text(text)
        pathlib.Path(folder, "bin", name).chmod(0o755)
        paths.append({"_path": f"bin/{name}", "path_type": "hardlink", "size_in_bytes": size})
    record = json.dumps({"paths_data": {"paths": paths}})
    pathlib.Path(folder, "conda-meta/all.json").write_text(record)
"""


@pytest.mark.parametrize("cache", ["cache", "my cache"])
def test_damaged_tools_are_named_and_mended(cache, installer, bare_machine, monkeypatch, cli):
    monkeypatch.setenv("DSTC_CACHE", str(bare_machine / cache))
    assert cli("tools", "install").status == 0
    helper = tools.find("yosys").path.with_name("helper")
    assert " " not in str(helper)
    os.truncate(helper, 9)
    with pytest.raises(ToolError, match="damaged; run `dstc tools install`"):
        tools.run("yosys", [], bare_machine)
    assert cli("tools", "install").status == 0
    assert tools.run("yosys", [], bare_machine) == "all is well\n"


def test_a_platform_without_builds_is_told_what_to_install(installer, cli):
    installer.touch()
    words = "no builds", platform.machine(), "verilator 5.044+", "yosys 0.60+", "C++ compiler"
    assert cli("tools", "install").refused(*words)
