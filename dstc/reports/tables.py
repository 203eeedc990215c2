"""Plain-text tables for the terminal."""

from typing import Any

from tabulate import tabulate

from dstc.running.result import Run
from dstc_model.workloads import dimensions


def run_table(run: Run) -> str:
    groups = f", {run.groups} groups" if run.groups > 1 else ""
    spent = (f"{n / run.cycles:.1%} {what.replace('_', ' ')}" for what, n in run.breakdown.items())
    rows = [
        ("workload", f"{run.name}: M x N x K = {dimensions(run.mnk)}{groups}"),
        ("densities", " x ".join(f"{density:.3g}" for density in run.densities)),
        ("design", str(run.config)),
        ("match", match_text(run.verified)),
        ("cycles", f"{run.cycles:,} ({', '.join(spent)})"),
        ("speedup", f"{run.speedup:.2f}x an ideal dense array ({run.dense_cycles:,.0f} cycles)"),
        ("utilisation", f"{run.utilization:.1%} ({run.useful_macs:,} products)"),
        ("dropped steps", f"{run.dropped_steps:,}"),
        *((what.replace("_", " "), f"{count:,}") for what, count in run.traffic.items()),
        *(("note", note) for note in run.notes),
    ]
    return plain_table(rows)


def match_text(verified: bool) -> str:
    if verified:
        return "the RTL matches the golden model, bit for bit"
    return "not checked: the models ran, and no RTL"


def plain_table(rows: list[Any]) -> str:
    return tabulate(rows, tablefmt="plain", disable_numparse=True)
