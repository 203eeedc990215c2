"""What packing gains, in cycles of the RTL: `python -m benchmarks.packing PART...`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import dstc
from benchmarks import LAYERS

ON_LAYERS: dict[str, dict[str, Any]] = {
    "layers": {},
    "tuned": {"tune": True},
    "accelerator": {"top": "accelerator"},
    "accelerator-tuned": {"top": "accelerator", "tune": "weights"},
}
PARTS = *ON_LAYERS, "random", "squared"


def on_layers(**options: Any) -> Iterator[str]:
    speedups: list[Any] = []
    for layer in LAYERS:
        run = dstc.run(layer, **options)
        speedups.append(run.speedup)
        yield f"{layer.stem}: {_figures(run)}"
    yield f"geometric mean: {geometric_mean(speedups):.2f}x"


def measure(part: str, matrix: Path, **hardware: Any) -> Iterator[str]:
    if part in ON_LAYERS:
        yield from on_layers(**ON_LAYERS[part], **hardware)
    elif part == "random":
        a, b = np.random.default_rng(0).random((2, 128, 1024)) < 0.1
        yield f"128x128x1024 at 0.1 and 0.1: {_figures(dstc.gemm(a, b.T, **hardware))}"
    else:
        yield f"{matrix.name}: {_figures(dstc.gemm(matrix, matrix, **hardware))}"


def _figures(run: Any) -> str:
    assert run.verified
    return f"{run.cycles:,} cycles, {run.speedup:.2f}x"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.packing")
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--pack", type=int, default=4)
    parser.add_argument("--window", type=int)
    parser.add_argument("--matrix", type=Path, help="for squared, such as cage8.mtx")
    given = parser.parse_args()
    if "squared" in given.parts and not given.matrix:
        parser.error("squared needs --matrix")
    for part in given.parts:
        for line in measure(part, given.matrix, pack=given.pack, window=given.window):
            print(f"{part}, {line}", flush=True)


if __name__ == "__main__":
    main()
