"""A network's run as plain text: a row for each layer, then the totals."""

from collections import Counter

from dstc.networks.result import Drift, NetworkRun
from dstc.running.result import Run
from dstc.studies.result import Design, Verdict

from .tables import sizes
from .text import plain_table, ruled_table


def network_table(network: NetworkRun) -> str:
    facts = [("design", each) for each in dict.fromkeys(str(run.config) for run in network.layers)]
    facts.append(("match", Verdict.of(network).value))
    if network.host_nodes:
        counts = Counter(node.operator for node in network.host_nodes).most_common()
        facts.append(("on the host", ", ".join(f"{count} {kind}" for kind, count in counts)))
    if network.drift:
        facts.append(("output", _drift_text(network.drift)))
    summary = plain_table(facts + [("note", note) for note in network.notes])
    return f"{_layer_table(network)}\n\n{summary}" if network.layers else summary


def _layer_table(network: NetworkRun) -> str:
    rows = [
        {
            "layer": layer.name,
            "M x N x K": sizes(layer),
            "densities": " x ".join(f"{density:.2f}" for density in layer.densities),
            **(speed_columns(layer) if network.cycles else {}),
        }
        for layer in network.layers
    ]
    if network.cycles:
        rows.append(dict.fromkeys(rows[0], "") | {"layer": "total"} | speed_columns(network))
    return ruled_table(rows, "layer", "M x N x K")


def speed_columns(result: Run | NetworkRun | Design) -> dict[str, str]:
    return {
        "cycles": f"{result.cycles:,}",
        "speedup": f"{result.speedup:.2f}x",
        "utilisation": f"{result.utilization:.1%}",
        "dropped steps": f"{result.dropped_steps:,}",
    }


def _drift_text(drift: Drift) -> str:
    largest = "not finite" if drift.max_error is None else f"{drift.max_error:.3g}"
    relative = "not finite" if drift.relative_error is None else f"{drift.relative_error:.3%}"
    baseline = "in onnxruntime" if drift.independent else "on the host (NOT independent)"
    text = f"against the unpruned model {baseline}: error {relative}, largest {largest}"
    if drift.top_class is None:
        return text
    kept = (
        "the same" if drift.top_class == drift.float_top_class else f"was {drift.float_top_class}"
    )
    return f"{text}; top class {drift.top_class} ({kept})"
