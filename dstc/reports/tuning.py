"""The tuner's ranking as plain text."""

from dstc.running.scheduling import Tuning
from dstc_model.workloads import dimensions

from .text import plain_table, ruled_table


def ranking_table(tuning: Tuning, saved: str | None) -> str:
    rows = [
        {
            "cycles": f"{each.cycles:,}",
            "gain": f"{tuning.default_cycles / each.cycles:.3f}x",
            "schedule": str(each),
        }
        for each in tuning.ranking
    ]
    judge = "the cycle model" if tuning.exact else "an estimate of the accelerator's cycles"
    facts = [
        ("workload", f"{tuning.name}: M x N x K = {dimensions(tuning.mnk)}"),
        ("design", str(tuning.config)),
        ("ranked by", f"{judge}; no RTL ran"),
        ("winner", f"saved; run it with --schedule-file {saved}" if saved else "save it with -o"),
        *(("note", note) for note in tuning.notes),
    ]
    return f"{ruled_table(rows, 'schedule')}\n\n{plain_table(facts)}"
