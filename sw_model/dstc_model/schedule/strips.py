"""A *fibre* is a row of A or a column of B, and a *strip* is the `tile` fibres of one tile."""

from dataclasses import dataclass

import numpy as np

from dstc_model.workloads import Array, Indices

NOBODY = -1
"""In place of a fibre, in a slot of a strip that stays empty."""


@dataclass(frozen=True, eq=False)
class Strips:
    """How `length` fibres are dealt to strips: in order, or as `placement` lists them."""

    length: int
    tile: int
    placement: Indices | None = None

    @property
    def count(self) -> int:
        return -(-(self.length if self.placement is None else len(self.placement)) // self.tile)

    def fibres(self, strips: Indices) -> Indices:
        """The fibre in each slot of each of these strips."""
        slots = strips[:, None] * self.tile + np.arange(self.tile)
        if self.placement is None:
            return np.where(slots < self.length, slots, NOBODY)
        return np.where(
            slots < len(self.placement), self.placement.take(slots, mode="clip"), NOBODY
        )

    def inside(self, strips: Indices) -> Indices:
        """For each of these strips, a bitmap of the slots that hold a fibre."""
        bitmaps: Indices = ((self.fibres(strips) != NOBODY) << np.arange(self.tile)).sum(axis=1)
        return bitmaps

    def kinds(self) -> list[tuple[int, int]]:
        """One strip for each bitmap that `inside` gives, and how many strips it stands for."""
        if self.placement is None:
            return [(0, self.count - 1), (self.count - 1, 1)]
        every = self.inside(np.arange(self.count))
        _, firsts, counts = np.unique(every, return_index=True, return_counts=True)
        return list(zip(firsts.tolist(), counts.tolist(), strict=True))

    def locate(self, fibres: Array) -> tuple[Indices, Indices]:
        """The strip of each of these fibres, and its slot there."""
        if self.placement is not None:
            fibres = np.argsort(self.placement)[-self.length :][fibres]
        return np.divmod(fibres.astype(np.int64), self.tile)
