"""Collecting a network's runs as they finish."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from dstc.running.result import Run


class Ledger:
    def __init__(self) -> None:
        self.layers: list[Run] = []
        self._names: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def add(self, run: Run) -> None:
        self.layers.append(replace(run, output=np.empty(0, run.config.dtype.sum)))
        for note in run.notes:
            self.note(run.name, note)

    def note(self, layer: str, note: str) -> None:
        self._names[note][layer] = None

    @property
    def notes(self) -> tuple[str, ...]:
        """Each note once, after the layers that it concerns."""
        return tuple(f"{_some(list(names))}: {note}" for note, names in self._names.items())


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
