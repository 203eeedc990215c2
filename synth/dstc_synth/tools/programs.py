"""Running the programs beside Yosys: its own ABC, and the optional OpenSTA and nextpnr."""

import re
import shutil
import subprocess
from pathlib import Path

from dstc_model.errors import ToolError
from dstc_synth import tools

_FINISHED = "dstc_finished"


def find_program(name: str) -> str | None:
    return shutil.which(name, path=tools.search_path("yosys"))


def run_program(name: str, arguments: list[str], folder: Path, success: str) -> str:
    """What a program printed. That must hold `success`, as these can fail with status 0."""
    if not (path := find_program(name)):
        raise ToolError(f"{name} was not found; put it on PATH")
    result = subprocess.run(
        [path, *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
    )
    log = re.sub(r"\x1b\[[\d;]*m", "", (result.stdout + result.stderr).decode(errors="replace"))
    if result.returncode or success not in log:
        lines = log.strip().splitlines() or [f"exit status {result.returncode}"]
        cause = next((line for line in lines if "error" in line.lower()), lines[-1])
        raise ToolError(f"{name} failed: {cause.strip()}")
    return log


def run_abc(commands: list[str], folder: Path) -> str:
    script = "; ".join([*commands, f"echo {_FINISHED}"])
    return run_program("yosys-abc", ["-s", "-q", script], folder, success=_FINISHED)


def longest_path_ns(log: str) -> float:
    """The delay that ABC's last `stime` printed."""
    return float(re.findall(r"Delay = *([\d.]+) ps", log)[-1]) / 1000
