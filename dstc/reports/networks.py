"""A network's run as plain text: what it leaves out, then its groups and its layers."""

from collections import Counter

from dstc.networks.result import Drift, HostNode, NetworkRun
from dstc.running.result import Run
from dstc.studies.result import Design, Verdict

from .energy import energy_cell, energy_facts
from .groups import Key, groupings, parts_of
from .tables import sizes
from .text import plain_table, ruled_table, share

MAX_LISTED_LAYERS = 24
"""Of a network that has blocks."""


def network_table(network: NetworkRun) -> str:
    facts = [("design", each) for each in dict.fromkeys(str(run.config) for run in network.layers)]
    facts += [("match", Verdict.of(network).value), *model_facts(network)]
    facts += energy_facts([network])
    sections = [plain_table(facts + [("note", note) for note in network.notes])]
    keys = groupings([layer.name for layer in network.layers]) if network.cycles else {}
    sections += (_group_table(network, title, key) for title, key in keys.items())
    if "block" in keys and len(network.layers) > MAX_LISTED_LAYERS:
        sections.append(f"--report, --csv and --json list the {len(network.layers):,} layers")
    elif network.layers:
        sections.append(_layer_table(network))
    return "\n\n".join(sections)


def model_facts(network: NetworkRun) -> list[tuple[str, str]]:
    """What a speedup leaves out: how far the output moved, and what the host did."""
    facts = [("output", drift_text(network.drift))] if network.drift else []
    if network.host_nodes:
        facts.append(("on the host", _host_text(network)))
    if others := [node for node in network.host_nodes if not node.reason]:
        facts.append(("other host nodes", _census(others)))
    return facts


def _group_table(network: NetworkRun, title: str, key: Key) -> str:
    total = network.cycles
    rows = [
        {
            title: name,
            "layers": f"{len(part.layers):,}",
            "share of cycles": share(part.cycles / total),
            **speed_columns(part),
        }
        for name, part in (*parts_of(network, key).items(), ("total", network))
    ]
    return ruled_table(rows, title)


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
        "energy": energy_cell(result),
    }


def _host_text(network: NetworkRun) -> str:
    products = [node for node in network.host_nodes if node.reason]
    texts = []
    if counted := [node for node in products if node.macs is not None]:
        texts.append(
            f"{share(network.host_share or 0)} of the multiply-adds, in {_census(counted)}"
        )
    if uncounted := [node for node in products if node.macs is None]:
        texts.append(f"an uncounted number of multiply-adds, in {_census(uncounted)}")
    return "; and ".join(texts) or "0% of the multiply-adds"


def _census(nodes: list[HostNode]) -> str:
    counts = Counter(node.operator for node in nodes).most_common()
    return ", ".join(f"{count} {kind}" for kind, count in counts)


def drift_text(drift: Drift) -> str:
    error = "not finite, or of another shape"
    if drift.max_error is not None:
        relative = "not finite" if drift.relative_error is None else f"{drift.relative_error:.3%}"
        error = f"{relative}, largest {drift.max_error:.3g}"
    baseline = "in onnxruntime" if drift.independent else "on the host (not independent)"
    text = f"error {error}, against the unpruned model {baseline}"
    if drift.top_class is None:
        return text
    kept = (
        "the same" if drift.top_class == drift.float_top_class else f"was {drift.float_top_class}"
    )
    return f"{text}; top class {drift.top_class} ({kept})"
