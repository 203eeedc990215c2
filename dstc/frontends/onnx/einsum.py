"""An Einsum of two operands, as a batch of matrix products."""

from collections import Counter
from dataclasses import dataclass
from math import prod

import numpy as np

from dstc_model.workloads import Array

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Contraction:
    """The labels of each tensor's axes. Those of an ellipsis are digits, counted from its end."""

    first: list[str]
    second: list[str]
    output: list[str]
    sizes: dict[str, int]

    @property
    def roles(self) -> tuple[list[str], list[str], list[str], list[str]]:
        """The labels of the batch, the rows, the sum and the columns."""
        shared = [label for label in self.first if label in self.second]
        return (
            [label for label in shared if label in self.output],
            [label for label in self.first if label not in shared],
            [label for label in shared if label not in self.output],
            [label for label in self.second if label not in shared],
        )

    def matrices(self, first: Array, second: Array) -> tuple[Array, Array]:
        batch, rows, summed, columns = self.roles

        def stack(values: Array, labels: list[str], down: list[str], across: list[str]) -> Array:
            values = values.transpose([labels.index(each) for each in (*batch, *down, *across)])
            outer, tall, wide = values.shape[: len(batch)], self._shape(down), self._shape(across)
            values = np.broadcast_to(values, (*outer, *tall, *wide))
            return values.reshape(*outer, prod(tall), prod(wide))

        return stack(first, self.first, rows, summed), stack(second, self.second, summed, columns)

    def result(self, products: Array) -> Array:
        batch, rows, _, columns = self.roles
        labels = [*batch, *rows, *columns]
        return products.reshape(self._shape(labels)).transpose([*map(labels.index, self.output)])

    def _shape(self, labels: list[str]) -> Shape:
        return tuple(self.sizes[label] for label in labels)


def parse_einsum(equation: str, first: Shape, second: Shape) -> Contraction | None:
    """None if nothing is summed across the operands, or one has a diagonal or a sum of its own."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    shapes = first, second
    a, b = (_labels(term, len(shape)) for term, shape in zip(left.split(","), shapes, strict=True))
    sizes: dict[str, int] = {}
    for label, size in zip((*a, *b), (*first, *second), strict=True):
        sizes[label] = max(size, sizes.get(label, 0))  # an axis of one is broadcast
    if not arrow:
        once = [label for label, count in Counter(a + b).items() if count == 1 and label.isalpha()]
        right = "..." + "".join(sorted(once))
    unnamed = sum(label.isdigit() for label in sizes)
    output = _labels(right, len(right.replace("...", "")) + unnamed)
    contraction = Contraction(a, b, output, sizes)
    _, rows, summed, columns = contraction.roles
    diagonal = len(set(a)) < len(a) or len(set(b)) < len(b)
    return contraction if summed and not diagonal and {*rows, *columns} <= {*output} else None


def _labels(term: str, rank: int) -> list[str]:
    before, ellipsis, after = term.partition("...")
    unnamed = rank - len(before) - len(after) if ellipsis else 0
    return [*before, *map(str, range(unnamed, 0, -1)), *after]
