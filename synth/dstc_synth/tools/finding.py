"""Finding and installing Verilator, Icarus Verilog and Yosys."""

import functools
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from dstc_model.errors import ToolError

from .cache import cache_root, chosen_root, has_space, spare_root

NO_BUILDS = 3
"""The installer's exit status when conda-forge lacks a package for this platform."""


@dataclass(frozen=True)
class Requirement:
    version_flag: str
    oldest: str
    packages: tuple[str, ...]
    """What `install` gets from conda-forge; the published figures come from these versions."""


REQUIREMENTS = {
    "verilator": Requirement(
        "--version", "5.044", ("verilator=5.052", "cxx-compiler", "ccache", "zlib", "lz4-c")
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


def damaged(*programs: Path) -> bool:
    """Whether any program came from `install`, and a file of that is lost or cut short."""
    prefix = _prefix()
    if not any(program.is_relative_to(prefix) for program in programs):
        return False
    try:
        return any(
            (prefix / file["_path"]).stat().st_size != file["size_in_bytes"]
            for package in prefix.glob("conda-meta/*.json")
            for file in json.loads(package.read_bytes())["paths_data"]["paths"]
            if file["path_type"] == "hardlink" and "size_in_bytes" in file
        )
    except (OSError, ValueError):
        return True


def install() -> None:
    """Put the tools into the cache, or mend them there, unless suitable ones are found already."""
    prefix = _prefix()
    unfinished = prefix.with_suffix(".unfinished")

    def ready() -> bool:
        found = not missing() and not unfinished.exists()
        return found and not damaged(*(find(name).path for name in REQUIREMENTS))

    if ready():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_suffix(".lock")):
        if not ready():  # another process may have held the lock
            unfinished.touch()  # an interrupted install may have the tools but not their compiler
            _download(prefix)
            unfinished.unlink()


def _download(prefix: Path) -> None:
    shutil.rmtree(prefix / "conda-meta", ignore_errors=True)  # so that every file is written anew
    specs = [package for need in REQUIREMENTS.values() for package in need.packages]
    # Packages that were kept would be hard links to the installed files, and share their damage.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as packages:
        result = subprocess.run(
            [sys.executable, "-m", "dstc_synth.tools.conda", prefix, *specs],
            env=os.environ | {"RATTLER_CACHE_DIR": packages},
            stdout=subprocess.PIPE,
            text=True,
        )
    needs = ", ".join(f"{name} {need.oldest}+" for name, need in REQUIREMENTS.items())
    by_hand = f"put {needs}, make and a C++ compiler on PATH"
    if result.returncode == NO_BUILDS:
        machine = f"{platform.system()} {platform.machine()}"
        raise ToolError(f"conda-forge has no builds of the tools for {machine}; {by_hand}")
    if result.returncode:
        cause = " ".join(result.stdout.split())
        raise ToolError(
            f"could not install from conda-forge ({cause}); check the network, or {by_hand}"
        )


def environment(*names: str) -> dict[str, str]:
    """The variables with which these tools find their helpers, but do not hide our Python."""
    folders = [Path(sys.executable).parent, *(find(name).path.parent for name in names)]
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])
    variables = {"PATH": path, "MAKEFLAGS": ""}
    if shutil.which("ccache", path=path):  # most of a small build is Verilator's own runtime
        variables |= {"OBJCACHE": "ccache", "CCACHE_DIR": str(cache_root() / "ccache")}
        variables["CCACHE_NOINODECACHE"] = "1"  # its one file whose damage it does not survive
    return variables


def _prefix() -> Path:
    """Where the tools are installed, or would be. They may be there in a read-only home."""
    prefix = (chosen_root() / "tools").resolve()
    if not prefix.exists():
        prefix = cache_root() / "tools"
    return spare_root() / "tools" if has_space(prefix) else prefix


def _version(path: str, flag: str) -> str | None:
    try:
        banner = subprocess.run([path, flag], capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    match = re.search(r"\d+\.\d+", banner)
    return match[0] if match else None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
