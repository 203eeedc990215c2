"""A network's layers by block and by operator, which their names tell.

`encoder.layer.3.attention.query` is the operator `attention.query` of the block `encoder.layer.3`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import TypeAlias, TypeVar

from dstc.networks.result import NetworkRun

Key: TypeAlias = Callable[[str], str]
"""From a layer's name to its group's."""
_Item = TypeVar("_Item")

_FILE_NUMBER_OR_BATCH_INDEX = re.compile(r"^\d{3,}_|\[[\d, ]+\]$")
_IN_A_BLOCK = re.compile(r"(?P<block>(.*?[./_])??\d+)[./_](?P<operator>.*\D.*)")


def block_of(name: str) -> str:
    """Up to the first number that stands alone. A layer outside any block is one by itself."""
    node = _node(name)
    return found["block"] if (found := _IN_A_BLOCK.fullmatch(node)) else node


def operator_of(name: str) -> str:
    """The place within a block. Outside one, names such as `Conv_17` lose their number."""
    node = _node(name)
    if found := _IN_A_BLOCK.fullmatch(node):
        return found["operator"]
    return node.rstrip("0123456789._/") or "unnamed"


def groupings(names: Collection[str]) -> dict[str, Key]:
    """The groupings worth showing: those with several rows, but fewer than there are layers."""
    keys = {"block": block_of, "operator": operator_of}
    return {title: key for title, key in keys.items() if 1 < len({*map(key, names)}) < len(names)}


def gather(items: Iterable[_Item], group: Callable[[_Item], str]) -> dict[str, list[_Item]]:
    gathered = defaultdict(list)
    for item in items:
        gathered[group(item)].append(item)
    return dict(gathered)


def parts_of(network: NetworkRun, key: Key) -> dict[str, NetworkRun]:
    """Each group as a network of its own, in the order of their first layers."""
    return {
        name: NetworkRun(name, network.config, network.backend, layers, ())
        for name, layers in gather(network.layers, lambda layer: key(layer.name)).items()
    }


def _node(name: str) -> str:
    return _FILE_NUMBER_OR_BATCH_INDEX.sub("", name).lstrip("/")
