"""Graphs and meshes squared on the RTL: `python -m benchmarks.graphs [MATRIX.mtx]...`."""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LaplacianNd
from tabulate import tabulate

import dstc

MESHES = (70, 70), (16, 16, 16)
MILLION_NONZEROS = 448, 448
OPTIONS: dict[str, dict[str, Any]] = {
    "no flag": {},
    "`--tune`": {"tune": True},
    "`--pack 4`": {"pack": 4},
    "both": {"pack": 4, "tune": True},
}


def shuffled_mesh(shape: Any) -> Any:
    mesh = LaplacianNd(shape, dtype=np.float32).tosparse().tocsr()
    return reordered(mesh, np.random.default_rng(0).permutation(mesh.shape[0]))


def reordered(matrix: Any, order: Any) -> Any:
    return matrix[order][:, order]


def row(name: str, matrix: Any) -> list[str]:
    runs = [dstc.gemm(matrix, matrix, pattern=True, **each) for each in OPTIONS.values()]
    assert all(run.verified for run in runs)
    return [name, *(f"{run.cycles:,}" for run in runs)]


def time_tuning(matrix: Any) -> str:
    start = time.process_time()
    tuning = dstc.tune(matrix, matrix)
    return (
        f"{matrix.nnz:,} non-zeros are tuned in {time.process_time() - start:.0f} CPU seconds, "
        f"from {tuning.default_cycles:,} to {tuning.cycles:,} cycles of the model"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.graphs")
    parser.add_argument("matrices", nargs="*", type=Path)
    rows = [row(f"`{path.stem}`", path) for path in parser.parse_args().matrices]
    for shape in MESHES:
        name, mesh = f"{'x'.join(map(str, shape))} mesh", shuffled_mesh(shape)
        rows.append(row(f"{name}, shuffled", mesh))
        rows.append(row(f"{name}, in SciPy's order", reordered(mesh, reverse_cuthill_mckee(mesh))))
    align = "left", *["right"] * len(OPTIONS)
    print(tabulate(rows, ["squared", *OPTIONS], "pipe", colalign=align, disable_numparse=True))
    print(time_tuning(shuffled_mesh(MILLION_NONZEROS)))


if __name__ == "__main__":
    main()
