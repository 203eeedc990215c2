"""Notes about a network's layers, each given once however many layers it concerns."""

from collections import defaultdict
from collections.abc import Iterator


class Notes:
    """Iterating gives lines such as "conv1, conv2: not pruned, as it has no constant weights"."""

    def __init__(self) -> None:
        self._layers: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def add(self, layer: str, note: str) -> None:
        self._layers[note][layer] = None

    def __iter__(self) -> Iterator[str]:
        return (f"{_some(list(names))}: {note}" for note, names in self._layers.items())


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
