"""One run as plain text."""

from dstc.networks.result import NetworkRun
from dstc.running.result import Run
from dstc.studies.result import Verdict
from dstc_model.workloads import dimensions

from .energy import energy_cell, energy_facts, largest_blocks
from .text import plain_table


def run_table(run: Run) -> str:
    rows = [
        ("workload", f"{run.name}: M x N x K = {sizes(run)}"),
        ("densities", " x ".join(f"{density:.3g}" for density in run.densities)),
        ("design", str(run.config)),
        ("match", Verdict.of(run).value),
        *(counts(run) if run.cycles else ()),
        *(("note", note) for note in run.notes),
    ]
    return plain_table(rows)


def counts(run: Run | NetworkRun) -> list[tuple[str, str]]:
    spent = (f"{n / run.cycles:.1%} {what.replace('_', ' ')}" for what, n in run.breakdown.items())
    return [
        ("cycles", f"{'about ' * run.estimated}{run.cycles:,} ({', '.join(spent)})"),
        (
            "speedup",
            f"{run.speedup or 0:.2f}x an ideal dense array ({run.dense_cycles:,.0f} cycles)",
        ),
        ("utilisation", f"{run.utilization:.1%} ({run.useful_macs:,} products)"),
        ("dropped steps", f"{run.dropped_steps:,}"),
        *((what.replace("_", " "), f"{count:,}") for what, count in run.traffic.items()),
        *([("memory latency", f"{run.latency:,} cycles")] if run.latency else []),
        ("energy", f"{energy_cell(run)} ({largest_blocks(run)})"),
        *(("", text) for _, text in energy_facts([run])),
    ]


def sizes(run: Run) -> str:
    return dimensions(run.mnk) + f", {run.groups} groups" * (run.groups > 1) if run.mnk else ""
