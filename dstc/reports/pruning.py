"""A pruned model's layers as plain text."""

from typing import Any

from .text import plain_table, ruled_table, share


def pruning_table(facts: dict[str, Any]) -> str:
    rows = [
        {
            "layer": each["name"],
            "pruning": each["pruning"] or "none",
            "zeros": "" if each["sparsity"] is None else share(each["sparsity"]),
        }
        for each in facts["layers"]
    ]
    lines = [("model", facts["name"])]
    if facts["accuracy"] is not None:
        given = f"the model as given scores {facts['baseline_accuracy']:.2%}"
        lines.append(("accuracy", f"{facts['accuracy']:.2%}; {given}"))
        cycles = f"mean {facts['mean_cycles']:,.0f}, from {facts['unpruned_cycles']:,.0f} unpruned"
        lines.append(("cycles", f"{cycles}, by the cycle model"))
    lines += [("wrote", file) for file in facts["files"]]
    lines += [("note", note) for note in facts["notes"]]
    return f"{plain_table(lines)}\n\n{ruled_table(rows, 'layer', 'pruning')}"
