"""What dstc asks of a machine, and whole runs on an awkward one."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from dstc_model.jit import jit
from dstc_synth import tools

ROOT = Path(__file__).parents[2]

EVERY_KIND_OF_BUILD = """
import numpy as np, dstc
from dstc_model.config import Config
from dstc_verif.benches.suite import run_top

tiny = {"engine": "dense", "dtype": "int8", "array": "2x2"}
a = np.arange(16, dtype=np.int8).reshape(4, 4)
run = dstc.gemm(a, a, **tiny)
assert run.verified and (run.output == a.astype(int) @ a).all()
print(run.cycles, dstc.area(**tiny), run_top(Config.of(**tiny), "icarus", only="directed"))
"""
LOOP = """
from dstc_model.jit import jit
from other import FACTOR, same

@jit
def scale(x):
    return FACTOR * same(x)

print(scale(21))
"""
OTHER = """
from dstc_model.jit import jit

FACTOR = 2

@jit
def same(x):
    return x
"""


def python(*arguments, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def cut_in_half(folder, pattern="*"):
    files = [file for file in folder.rglob(pattern) if file.is_file()]
    assert files
    for file in files:
        os.truncate(file, file.stat().st_size // 2)


def test_a_cache_with_a_space_and_every_file_cut_in_half(tmp_path):
    cache = tmp_path / "my cache"
    path = tools.environment(*tools.REQUIREMENTS)["PATH"]
    variables = {"DSTC_CACHE": cache, "PATH": path, "TMPDIR": tmp_path}
    first = python("-c", EVERY_KIND_OF_BUILD, **variables)
    assert {"verilog", "drivers", "benches", "blocks"} <= {kind.name for kind in cache.iterdir()}
    cut_in_half(cache)
    assert python("-c", EVERY_KIND_OF_BUILD, **variables) == first


@pytest.fixture
def loop(tmp_path):
    """Runs LOOP, and gives its result and whether that came from the cache without compiling."""
    (tmp_path / "loop.py").write_text(LOOP)
    (tmp_path / "other.py").write_text(OTHER)

    def run(**variables):
        variables = {"NUMBA_CACHE_DIR": tmp_path / "numba", "NUMBA_DEBUG_CACHE": 1} | variables
        printed = python("-B", tmp_path / "loop.py", **variables)
        return int(printed.split()[-1]), "data loaded" in printed

    return run


def test_numbas_cache_is_mended(loop, tmp_path):
    assert loop() == (42, False)
    for kind in "*.nbc", "*.nbi":
        cut_in_half(tmp_path / "numba", kind)
        assert [loop(), loop()] == [(42, False), (42, True)]


def test_a_loop_is_compiled_again_when_what_it_imports_changes(loop, tmp_path):
    assert loop() == (42, False)
    (tmp_path / "other.py").write_text(OTHER.replace("return x", "return x + 1"))
    assert loop() == (44, False)
    (tmp_path / "other.py").write_text(OTHER.replace("FACTOR = 2", "FACTOR = 3"))
    assert loop() == (63, False)


def test_a_loop_that_raises_is_not_run_again():
    @jit
    def count_and_fail(calls):
        calls[0] += 1
        raise ValueError

    with pytest.raises(ValueError):
        count_and_fail(calls := np.zeros(1))
    assert calls[0] == 1


def test_loops_compile_where_numba_can_write_nowhere(loop, tmp_path):
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # not even root can make a folder in a file
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    assert loop(**variables) == (42, False)


def files_that_match(pattern, *globs):
    files = (file for glob in globs for file in ROOT.glob(glob) if "tests" not in file.parts)
    return {file.name for file in files if re.search(pattern, file.read_text())}


SOURCES = "dstc/**/*.py", "[hsv]*/dstc_*/**/*.py"


def test_no_loop_asks_numba_itself_for_a_cache():
    assert files_that_match(r"\bcache=True", *SOURCES) == {"jit.py"}


def test_no_hint_installs_our_name_from_an_index():
    pages = "*.md", "docs/**/*.md", "examples/*.md", "examples/*.py"
    assert not files_that_match(r"""pip install ['"]?dstc\b""", *SOURCES, *pages)


def test_every_dependency_has_a_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lists = project["dependencies"], *project["optional-dependencies"].values()
    needs = [need for each in lists for need in each if not need.startswith("dstc[")]
    assert [need for need in needs if ">=" not in need] == []
