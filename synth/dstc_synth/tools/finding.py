"""Finding and installing Verilator, Icarus Verilog and Yosys."""

import functools
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from dstc_model.errors import ToolError

from .cache import cache_root


@dataclass(frozen=True)
class Requirement:
    version_flag: str
    oldest: str
    packages: tuple[str, ...]
    """What `install` gets from conda-forge; the published figures come from these versions."""


REQUIREMENTS = {
    "verilator": Requirement(
        "--version", "5.036", ("verilator=5.052", "cxx-compiler", "ccache", "zlib", "lz4-c")
    ),
    "iverilog": Requirement("-V", "12.0", ("iverilog=13",)),
    "yosys": Requirement("-V", "0.60", ("yosys=0.69",)),
}


@dataclass(frozen=True)
class Tool:
    name: str
    path: Path
    version: str


@functools.cache
def find(name: str) -> Tool:
    """The tool from PATH if it is new enough, or else from the cache."""
    need = REQUIREMENTS[name]
    problem = f"{name} was not found"
    for folders in (None, _prefix() / "bin"):
        if not (path := shutil.which(name, path=folders)):
            continue
        version = _version(path, need.version_flag)
        if version and _numbers(version) >= _numbers(need.oldest):
            return Tool(name, Path(path).absolute(), version)
        problem = f"{path} is version {version}" if version else f"{path} does not run"
    raise ToolError(f"{problem}; run `dstc tools install`, or put {name} {need.oldest}+ on PATH")


def missing() -> dict[str, str]:
    """Each tool that cannot be used, with the reason and the remedy."""
    problems = {}
    for name in REQUIREMENTS:
        try:
            find(name)
        except ToolError as error:
            problems[name] = str(error)
    return problems


def install() -> None:
    """Put the tools into the cache, unless suitable ones are found already."""
    cache_root().mkdir(parents=True, exist_ok=True)
    with FileLock(_prefix().with_suffix(".lock")):
        unfinished = _prefix().with_suffix(".unfinished")
        if not missing() and not unfinished.exists():
            return
        unfinished.touch()  # an interrupted install may have the tools but not their compiler
        specs = [package for need in REQUIREMENTS.values() for package in need.packages]
        command = [sys.executable, "-m", "dstc_synth.tools.conda", str(_prefix()), *specs]
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
        if result.returncode:
            raise ToolError(
                f"could not install from conda-forge ({' '.join(result.stdout.split())}); "
                f"check the network, or put the tools on PATH yourself"
            )
        unfinished.unlink()


def environment(*names: str) -> dict[str, str]:
    """The variables with which these tools find their helpers, but do not hide our Python."""
    folders = [Path(sys.executable).parent, *(find(name).path.parent for name in names)]
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])
    variables = {"PATH": path, "MAKEFLAGS": ""}
    if shutil.which("ccache", path=path):  # most of a small build is Verilator's own runtime
        variables |= {"OBJCACHE": "ccache", "CCACHE_DIR": str(cache_root() / "ccache")}
    return variables


def _prefix() -> Path:
    return cache_root() / "tools"


def _version(path: str, flag: str) -> str | None:
    try:
        banner = subprocess.run([path, flag], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.search(r"\d+\.\d+", banner)
    return match[0] if match else None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
