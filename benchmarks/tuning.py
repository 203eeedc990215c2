"""Rewrites the tables of docs/evidence/tuning.md from the RTL: `python -m benchmarks.tuning`."""

import time
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
from tabulate import tabulate

import dstc
from benchmarks import LAYERS, ROOT

PAGE = ROOT / "docs" / "evidence" / "tuning.md"
SIDE = 256


def layer_table(scratch: Path) -> str:
    rows, gains = [], []
    schedule = scratch / "schedule.json"
    for layer in LAYERS:
        default = dstc.run(layer)
        start = time.process_time()
        dstc.tune(layer, output=schedule)
        seconds = time.process_time() - start
        tuned = dstc.run(layer, schedule_file=schedule), dstc.run(layer, tune="weights")
        assert len({np.asarray(run.output).tobytes() for run in (default, *tuned)}) == 1
        gains.append([default.cycles / run.cycles for run in tuned])
        counts = (f"{run.cycles:,}" for run in (default, tuned[0]))
        rows.append([f"`{layer.stem}`", *counts, *map(_gain, gains[-1]), f"{seconds:.1f}"])
    means = (f"**{_gain(geometric_mean(each))}**" for each in zip(*gains, strict=True))
    rows.append(["geometric mean", "", "", *means, ""])
    headers = "layer", "default", "tuned", "gain", "from weights alone", "seconds to tune"
    return f"On {default.config}:\n\n{_table(rows, headers)}"


def pattern_table() -> str:
    random = np.random.default_rng(0)
    thirds, half = np.arange(SIDE) % 3 == 0, random.permutation(SIDE) % 2
    rows = []
    for density in 1, 0.5:
        a, b = random.random((2, SIDE, SIDE)) < density
        for name, operands in (
            ("every third row and column", (a * thirds[:, None], b * thirds)),
            ("half the filters pruned", (a, b * half)),
        ):
            runs = (
                dstc.gemm(*operands, engine=engine, tune=tune)
                for tune in (False, True)
                for engine in ("decoupled", "condensed")
            )
            rows.append([name, f"{density:g}", *(f"{run.cycles:,}" for run in runs)])
    engines = "`decoupled`", "`condensed`"
    headers = "pattern", "density of the rest", *engines, *(f"{each} tuned" for each in engines)
    return _table(rows, headers)


def _gain(ratio: float) -> str:
    return f"{ratio:.3f}x"


def _table(rows: list[list[str]], headers: tuple[str, ...]) -> str:
    align = "left", *["right"] * (len(headers) - 1)
    return tabulate(rows, headers, "pipe", colalign=align, disable_numparse=True)


def main() -> None:
    with TemporaryDirectory() as scratch:
        tables = {"layers": layer_table(Path(scratch)), "patterns": pattern_table()}
    page = PAGE.read_text()
    for name, table in tables.items():
        print(table, end="\n\n")
        start, end = f"<!-- {name} -->\n", f"\n<!-- /{name} -->"
        page = page[: page.index(start)] + start + table + page[page.index(end) :]
    PAGE.write_text(page)


if __name__ == "__main__":
    main()
