"""This tree's wall time over an earlier revision's: `python -m benchmarks.release [CASE...]`."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

from benchmarks import DEMO_LAYER, ROOT
from dstc_synth.tools.cache import cache_root

FOLDERS = ".", "sw_model", "hw", "synth", "verif"
MAIN = "import sys; from dstc.cli import main; sys.exit(main())"
CASES = {
    "help": "`dstc --help`",
    "first": "the demo's layer, with no build and nothing compiled by Numba",
    "product": "512x512x1024 at density 0.6, on the RTL",
    "network": "an ONNX model, on the RTL",
}


class Timed(NamedTuple):
    seconds: float
    cycles: int | None

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s" + (f", {self.cycles:,} cycles" if self.cycles else "")


class Side:
    """One tree of sources, with a cache of its own that shares only the installed tools."""

    def __init__(self, tree: Path, cache: Path) -> None:
        self._tree, self._cache = tree, cache
        self.empty_cache()

    def empty_cache(self) -> None:
        shutil.rmtree(self._cache, ignore_errors=True)
        self._cache.mkdir()
        (self._cache / "tools").symlink_to(cache_root() / "tools")

    def run(self, arguments: list[str | Path]) -> Timed:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(str(self._tree / folder) for folder in FOLDERS),
            "DSTC_CACHE": str(self._cache),
            "NUMBA_CACHE_DIR": str(self._cache / "numba"),
        }
        command = [sys.executable, "-P", "-c", MAIN, *arguments]
        start = time.perf_counter()
        output = subprocess.check_output(command, env=environment)
        seconds = time.perf_counter() - start
        return Timed(seconds, json.loads(output)["cycles"] if "--json" in arguments else None)


def unpack(revision: str, folder: Path) -> Path:
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", "--output", archive, revision], cwd=ROOT, check=True)
    folder.mkdir()
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder


def save_operands(folder: Path) -> list[Path]:
    random = np.random.default_rng(0)
    shapes = {folder / "a.npy": (512, 1024), folder / "b.npy": (1024, 512)}
    for path, shape in shapes.items():
        np.save(path, (random.normal(size=shape) * (random.random(shape) < 0.6)).astype(np.float16))
    return list(shapes)


def compare(case: str, arguments: list[str | Path], sides: list[Side], repeats: int) -> list[str]:
    """A row with each side's best time. The sides take turns, so that both meet the same load."""

    def timed(side: Side) -> Timed:
        if case == "first":
            side.empty_cache()
        return side.run(arguments)

    for side in sides:
        side.run(["--help"])  # leaves Python's bytecode, and nothing else
        if case in {"product", "network"}:
            side.run(["run", DEMO_LAYER])  # the simulator's build
            side.run([*arguments, "--backend", "model"])  # Numba's loops
    rounds = [[timed(side) for side in sides] for _ in range(repeats)]
    before, now = map(min, zip(*rounds, strict=True))
    return [CASES[case], str(before), str(now), f"{now.seconds / before.seconds:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.release")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    parser.add_argument("--revision", default="3b4d2b3", help="default: %(default)s")
    parser.add_argument("--network", nargs=2, default=[], metavar=("MODEL", "INPUT"))
    parser.add_argument("--repeats", type=int, default=1, help="take the best of so many")
    given = parser.parse_args()
    cases = given.cases or [case for case in CASES if case != "network" or given.network]
    if unknown := set(cases) - CASES.keys():
        parser.error(f"unknown case {min(unknown)!r}; use any of {', '.join(CASES)}")
    if "network" in cases and not given.network:
        parser.error("the case network needs --network; examples/resnet18.py makes its two files")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        earlier = unpack(given.revision, folder / "earlier")
        sides = [Side(earlier, folder / "earlier_cache"), Side(ROOT, folder / "cache")]
        commands: dict[str, list[str | Path]] = {
            "help": ["--help"],
            "first": ["run", "--json", DEMO_LAYER],
            "product": ["gemm", "--json", *save_operands(folder)],
            "network": ["run", "--json", *given.network[:1], "--input", *given.network[1:]],
        }
        rows = [compare(case, commands[case], sides, given.repeats) for case in cases]
    headers = "case", given.revision, "this tree", "ratio"
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
