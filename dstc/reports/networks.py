"""A network's run as plain text: what it leaves out, then its groups and its layers."""

from collections import Counter

import numpy as np

from dstc.frontends.parts import HostNode
from dstc.networks.drift import Drift
from dstc.networks.result import NetworkRun
from dstc.running.result import Run
from dstc.studies.result import Design, Verdict
from dstc_model.config import Top

from .energy import energy_cell, energy_facts
from .groups import Key, groupings, parts_of
from .tables import counts, sizes
from .text import plain_table, ruled_table, share, times

MAX_LISTED_LAYERS = 24
"""Of a network that has blocks."""
MAX_NAME = 60


def network_table(network: NetworkRun) -> str:
    facts = [("design", each) for each in dict.fromkeys(str(run.config) for run in network.layers)]
    facts += [("match", Verdict.of(network).value), *model_facts(network)]
    facts += counts(network) if network.compiled and network.cycles else energy_facts([network])
    sections = [plain_table(facts + [("note", note) for note in network.notes])]
    if network.compiled:
        return "\n\n".join([*sections, _layer_table(network)])
    keys = groupings([layer.name for layer in network.layers]) if network.cycles else {}
    sections += (_group_table(network, title, key) for title, key in keys.items())
    if "block" in keys and len(network.layers) > MAX_LISTED_LAYERS:
        sections.append(f"--report, --csv and --json list the {len(network.layers):,} layers")
    elif network.layers:
        sections.append(_layer_table(network))
    return "\n\n".join(sections)


def method(network: NetworkRun) -> list[tuple[str, str]]:
    """On the accelerator, whether the figures are those of a program that a user could ship."""
    if network.compiled:
        alone = sum(not layer.compiled for layer in network.layers)
        rest = f", and {alone:,} product(s) that cannot be compiled, each simulated alone"
        return [("run", "the compiled program" + rest * bool(alone))]
    if network.config.top is Top.ACCELERATOR and len(network.layers) > 1:
        return [("run", "layer by layer, each simulated alone; this is no compiled program")]
    return []


def model_facts(network: NetworkRun, alone: bool = True) -> list[tuple[str, str]]:
    """What a speedup leaves out: how far the output moved, and what the host did.

    Unless the run is `alone`, a table has its output error beside the others'.
    """
    facts = method(network)
    facts += _sample_facts(network) if alone else []
    if network.drift and alone:
        facts.append(("output", drift_text(network.drift)))
    elif isinstance(y := network.output, np.ndarray) and y.size and y.squeeze().ndim == 1:
        facts.append(("top class", str(y.argmax())))
    if network.host_nodes:
        facts.append(("on the host", _host_text(network)))
    if others := [node for node in network.host_nodes if not node.reason]:
        facts.append(("other host nodes", _census(others)))
    return facts


def _sample_facts(network: NetworkRun) -> list[tuple[str, str]]:
    if not (samples := network.samples):
        return []
    text = f"{samples.count:,} by the reference, and {samples.simulated:,} on the back end too"
    facts = [("samples", text)]
    if network.accuracy is not None:
        baseline = network.baseline_accuracy
        given = "" if baseline is None else f"; the model as given scores {baseline:.2%}"
        facts.append(("accuracy", f"{network.accuracy:.2%}{given}"))
    if samples.worst_cycles:
        text = f"mean {samples.mean_cycles:,.0f}, worst {samples.worst_cycles:,}"
        facts.append(("their cycles", f"{text}; the other figures are the worst one's"))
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
    columns = _profile_columns if network.compiled else speed_columns
    rows = [
        {
            "layer": _shortened(layer.name) + " (alone)" * (network.compiled > layer.compiled),
            "M x N x K": sizes(layer),
            "densities": " x ".join(f"{each:.2f}" for each in layer.densities if each is not None),
            **(columns(layer) if network.cycles else {}),
        }
        for layer in network.layers
    ]
    if network.cycles:
        rows.append(dict.fromkeys(rows[0], "") | {"layer": "total"} | columns(network))
    return ruled_table(rows, "layer", "M x N x K")


def _shortened(name: str) -> str:
    """Converters join the names of all that they fuse. JSON and CSV have them whole."""
    return name if len(name) <= MAX_NAME else name[: MAX_NAME - 3] + "..."


def _profile_columns(run: Run | NetworkRun) -> dict[str, str]:
    return {
        "cycles": f"{run.cycles:,}",
        "speedup": times(run.speedup),
        **{cause.split("_")[-1]: f"{n / run.cycles:.0%}" for cause, n in run.breakdown.items()},
        **{way.replace("_", " "): f"{count:,}" for way, count in run.traffic.items()},
    }


def speed_columns(result: Run | NetworkRun | Design) -> dict[str, str]:
    return {
        "cycles": f"{result.cycles:,}",
        "speedup": times(result.speedup),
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
    baseline = "" if drift.independent else " on the host (not independent)"
    text = f"error {error}, against the unpruned model{baseline}"
    text += ", on the calibration input" * drift.on_calibration_input
    if drift.top_class is None:
        return text
    kept = (
        "the same" if drift.top_class == drift.float_top_class else f"was {drift.float_top_class}"
    )
    return f"{text}; top class {drift.top_class} ({kept})"
