"""Area, delay and throughput per area with clock gates: `python -m benchmarks.merit LIBERTY`.

Each option takes several values, and there is a row for every combination.
"""

import argparse
from functools import cache
from itertools import product
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import dstc
from benchmarks import LAYERS
from dstc_model.config import Config


@cache
def speedup(**options: Any) -> float:
    """From the exact cycle model. Cycles depend on where the zeros are, and not on the type."""
    runs: list[Any] = [dstc.run(layer, backend="model", **options) for layer in LAYERS]
    return geometric_mean(run.speedup for run in runs)


def row(liberty: Path, latches: bool, tuned: bool, dtype: str, **hardware: Any) -> str:
    config = Config.of(dtype=dtype, **hardware)
    area = dstc.area(liberty, clock_gating=True, latches=latches, opensta=False, **config.options())
    mm2, ns = area["total_um2"] / 1e6, area["delay_ns"]
    design = f"`{dtype}` | {config.pack} | {config.window}"
    gain = speedup(tune="weights" if tuned else None, **hardware)
    merit = config.multipliers * gain / ns / mm2
    return f"| {design} | {gain:.2f}x | {mm2:.2f} | {ns:.2f} | {merit:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.merit", description=__doc__)
    parser.add_argument("liberty", type=Path)
    parser.add_argument("--dtype", nargs="+", default=["fp16"])
    parser.add_argument("--pack", nargs="+", type=int, default=[None])
    parser.add_argument("--window", nargs="+", type=int, default=[None])
    parser.add_argument("--latches", action="store_true")
    parser.add_argument("--tune-weights", action="store_true")
    given = parser.parse_args()
    print("| type | pack | window | speedup | mm2 | ns | GMAC/s/mm2 |\n|---|" + "--:|" * 6)
    for dtype, pack, window in product(given.dtype, given.pack, given.window):
        hardware = {"pack": pack, "window": window}
        print(row(given.liberty, given.latches, given.tune_weights, dtype, **hardware), flush=True)


if __name__ == "__main__":
    main()
