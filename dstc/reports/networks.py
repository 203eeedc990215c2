"""A network's run as plain text: a row for each layer, then the totals."""

from collections import Counter

from tabulate import tabulate

from dstc.networks.result import Drift, NetworkRun
from dstc.running.result import Run
from dstc_model.workloads import dimensions

from .tables import match_text, plain_table


def network_table(network: NetworkRun) -> str:
    designs = dict.fromkeys(str(layer.config) for layer in network.layers)
    facts = [("design", design) for design in designs]
    facts.append(("match", match_text(network.verified) if designs else "nothing ran on the core"))
    if network.host_nodes:
        counts = Counter(node.operator for node in network.host_nodes).most_common()
        facts.append(("on the host", ", ".join(f"{count} {kind}" for kind, count in counts)))
    if network.drift:
        facts.append(("output", _drift_text(network.drift)))
    facts += [("note", note) for note in network.notes]
    summary = plain_table([(label, printable(text)) for label, text in facts])
    return f"{_layer_table(network)}\n\n{summary}" if network.layers else summary


def _layer_table(network: NetworkRun) -> str:
    rows = [
        (
            printable(layer.name),
            dimensions(layer.mnk) + (f", {layer.groups} groups" if layer.groups > 1 else ""),
            " x ".join(f"{density:.2f}" for density in layer.densities),
            *_figures(layer),
        )
        for layer in network.layers
    ]
    return tabulate(
        [*rows, ("total", "", "", *_figures(network))],
        ("layer", "M x N x K", "densities", "cycles", "speedup", "utilisation", "dropped steps"),
        colalign=("left", "left", *["right"] * 5),
        disable_numparse=True,
    )


def _figures(run: Run | NetworkRun) -> tuple[str, ...]:
    ratios = f"{run.speedup:.2f}x", f"{run.utilization:.1%}"
    return f"{run.cycles:,}", *ratios, f"{run.dropped_steps:,}"


def _drift_text(drift: Drift) -> str:
    largest = "not finite" if drift.max_error is None else f"{drift.max_error:.3g}"
    relative = "not finite" if drift.relative_error is None else f"{drift.relative_error:.3%}"
    text = f"against the unpruned model on the host: error {relative}, largest {largest}"
    if drift.top_class is None:
        return text
    kept = (
        "the same" if drift.top_class == drift.float_top_class else f"was {drift.float_top_class}"
    )
    return f"{text}; top class {drift.top_class} ({kept})"


def printable(text: str) -> str:
    """A name from a file must not move the cursor or break a row."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
