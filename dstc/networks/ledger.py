"""Collecting a network's runs as they finish."""

from dataclasses import replace

import numpy as np

from dstc.running.notes import Notes
from dstc.running.result import Run


class Ledger:
    def __init__(self) -> None:
        self.layers: list[Run] = []
        self.notes = Notes()

    def add(self, run: Run, about: str | None = None) -> None:
        """Its notes are about the layer, unless `about` names something else."""
        self.layers.append(replace(run, output=np.empty(0, run.config.dtype.sum)))
        for note in run.notes:
            self.notes.add(about or run.name, note)
