"""What the model's outputs need: the drafts of each part, and the host's nodes around them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain

from dstc.frontends.onnx.graph import Node, reads, writes

from .drafts import Draft
from .reading import Reading


@dataclass
class Split:
    reading: Reading
    drafts: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    """Of each part."""
    outputs: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The values that each part hands to the host."""
    host_nodes: list[Node] = field(default_factory=list)
    """By their stage."""
    host_constants: set[str] = field(default_factory=set)


def split(read: Callable[[dict[str, str]], Reading]) -> Split:
    """A value that takes no product and no pooling is not worth the trip, so the host makes it."""
    refused: dict[str, str] = {}
    while True:
        needed = _needed(reading := read(refused))
        light: set[int] = set()
        for name in chain(*needed.outputs.values()):
            behind = _behind(reading, name)
            if not any(d.pooling or any(t.counted for t in d.terms) for d in behind.values()):
                light.update(number for number, draft in behind.items() if not draft.given)
        if not light:
            return needed
        names = (name for name, view in reading.views.items() if view.draft in light)
        refused |= dict.fromkeys(names, "it follows no product or pooling")


def _needed(reading: Reading) -> Split:
    needed, wanted = Split(reading), set(reading.graph.outputs)
    for node in reversed(reading.graph.nodes):
        if not (names := wanted.intersection(writes(node)) - reading.constants):
            continue
        if reading.made_by_accelerator(name := min(names)):
            part, behind = reading.drafts[reading.views[name].draft].part, _behind(reading, name)
            needed.outputs[part].insert(0, name)
            needed.drafts[part].update(behind)
            wanted.update(draft.given[0] for draft in behind.values() if draft.given)
        else:
            needed.host_nodes.insert(0, node)
            wanted.update(reads(node))
    needed.host_nodes.sort(key=lambda node: reading.stages[writes(node)[0]])
    needed.host_constants = wanted & reading.constants
    return needed


def _behind(reading: Reading, name: str) -> dict[int, Draft]:
    """The drafts that a value takes, back to its part's inputs."""
    found, waiting = {}, [reading.views[name].draft]
    while waiting:
        if (number := waiting.pop()) not in found:
            found[number] = reading.drafts[number]
            waiting += found[number].sources
    return found
