"""A compiled model as plain text."""

from typing import Any

from dstc.networks.drift import Drift
from dstc_model.config import Config
from dstc_model.workloads import dimensions

from .networks import drift_text
from .text import plain_table


def compilation_table(facts: dict[str, Any]) -> str:
    rows = [("model", facts["name"]), ("design", str(Config.of(**facts["config"])))]
    for number, part in enumerate(facts["parts"]):
        inputs, outputs = (
            ", ".join(f"{each['name']} ({dimensions(each['shape'])})" for each in part[side])
            for side in ("inputs", "outputs")
        )
        sizes = f"{part['operations']:,} operations in {part['instructions']:,} instructions"
        rows.append((f"part {number}", f"{inputs} to {outputs}: {sizes}"))
    uses = facts["parts"][0]["memory"]
    shares = (f"{sum(part['memory'][use] for part in facts['parts']):,} {use}" for use in uses)
    rows.append(("memory", f"{facts['memory_bytes']:,} bytes ({', '.join(shares)})"))
    if facts["drift"]:
        rows.append(("output", drift_text(Drift(**facts["drift"]))))
    return plain_table(rows + [("note", note) for note in facts["notes"]])
