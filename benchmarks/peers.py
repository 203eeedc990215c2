"""Our accelerator beside Arm's Ethos-U55-64: `python -m benchmarks.peers MODEL.tflite...`.

A model's input is the `x.npy` in its folder, since our cycles depend on the activations' zeros.
"""

import argparse
import csv
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tabulate import tabulate

import dstc
from dstc.extras import require

VELA = {
    "--accelerator-config": "ethos-u55-64",
    "--config": "Arm/vela.ini",
    "--system-config": "Ethos_U55_High_End_Embedded",
    "--memory-mode": "Sram_Only",
}
DESIGNS: dict[str, tuple[dict[str, Any], int | None]] = {
    "default": ({}, None),
    "narrow": ({"bus": 64, "scratchpad": 16}, 32),
}
"""The hardware options and the latency. The narrow design's memory is like that of Vela's."""
COLUMNS = (
    *("network", "ideal dense"),
    *(f"{design}, {unit}" for design in DESIGNS for unit in ("cycles", "KiB")),
    *("Vela, cycles", "Vela, KiB"),
)


def ours(model: Path, design: str, backend: str) -> tuple[float, int, float]:
    """The ideal dense array's cycles, and the compiled program's cycles and KiB."""
    (hardware, latency), given = DESIGNS[design], model.with_name("x.npy")
    with TemporaryDirectory() as folder:
        compiled = dstc.compile(model, folder, **hardware)
        run: Any = dstc.run(folder, given, backend=backend, latency=latency)
    if len(compiled["parts"]) > 1 or any(node["reason"] for node in compiled["host_nodes"]):
        raise dstc.InputError(f"{model}: the host does some of its layers, which no cycle counts")
    assert run.verified or backend != "rtl"
    return run.dense_cycles, run.cycles, compiled["memory_bytes"] / 1024


def velas(model: Path) -> tuple[float, float]:
    """Vela's estimate of the cycles, and the KiB of SRAM and flash that it reports."""
    with TemporaryDirectory() as folder:
        options = (f"{flag}={value}" for flag, value in {**VELA, "--output-dir": folder}.items())
        command = sys.executable, "-m", "ethosu.vela", str(model), *options
        printed = subprocess.run(command, capture_output=True, text=True).stdout
        if "CPU operators = 0 " not in printed:
            raise dstc.InputError(f"{model}: Vela does not put all of it on the NPU; run `vela`")
        [file] = Path(folder).glob("*_summary_*.csv")
        [summary] = csv.DictReader(file.read_text().splitlines())
    memory = sum(float(kib) for key, kib in summary.items() if key.endswith("_memory_used"))
    return float(summary["cycles_total"]), memory


def row(model: Path, backend: str) -> list[str]:
    peer, runs = velas(model), [ours(model, design, backend) for design in DESIGNS]
    figures = runs[0][0], *(figure for _, *own in runs for figure in own), *peer
    name = model.resolve().parent.name if model.stem == "model" else model.stem
    return [f"`{name}`", *(f"{figure:,.0f}" for figure in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.tflite")
    parser.add_argument("--backend", choices=["rtl", "model"], default="rtl")
    arguments = parser.parse_args()
    try:
        require("ethosu", "the comparison", package="ethos-u-vela")
        rows = [row(model, arguments.backend) for model in arguments.models]
    except (dstc.InputError, dstc.ToolError) as error:
        parser.exit(2, f"{error}\n")
    align = "left", *["right"] * (len(COLUMNS) - 1)
    print(tabulate(rows, COLUMNS, "pipe", colalign=align, disable_numparse=True))


if __name__ == "__main__":
    main()
