"""Area, delay and throughput per area with clock gates: `python -m benchmarks.merit LIBERTY`.

Each option takes several values, and there is a row for every combination. *Placed* is with
`--tune weights`, which places the filters from the weights alone.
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


def row(liberty: Path, latches: bool, dtype: str, **hardware: Any) -> str:
    config = Config.of(dtype=dtype, **hardware)
    area = dstc.area(liberty, clock_gating=True, latches=latches, opensta=False, **config.options())
    mm2, ns = area["total_um2"] / 1e6, area["delay_ns"]
    design = f"`{dtype}` | {config.pack} | {config.window}"
    gains = (speedup(tune=tune, **hardware) for tune in (None, "weights"))
    merits = (f"{gain:.2f}x | {config.multipliers * gain / ns / mm2:.1f}" for gain in gains)
    return f"| {design} | {mm2:.2f} | {ns:.2f} | {' | '.join(merits)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.merit", description=__doc__)
    parser.add_argument("liberty", type=Path)
    parser.add_argument("--dtype", nargs="+", default=["fp16"])
    parser.add_argument("--pack", nargs="+", type=int, default=[None])
    parser.add_argument("--window", nargs="+", type=int, default=[None])
    parser.add_argument("--latches", action="store_true")
    given = parser.parse_args()
    print("| type | pack | window | mm2 | ns | speedup | GMAC/s/mm2 | placed | GMAC/s/mm2 |")
    print("|---|" + "--:|" * 8)
    for dtype, pack, window in product(given.dtype, given.pack, given.window):
        print(row(given.liberty, given.latches, dtype, pack=pack, window=window), flush=True)


if __name__ == "__main__":
    main()
