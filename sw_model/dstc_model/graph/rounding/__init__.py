"""From a graph in real numbers to the same graph in the hardware's."""

from collections.abc import Callable, Sequence

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.graph.operations import Graph

from .floats import in_floats
from .integers import in_integers
from .ranges import Range, estimated


@np.errstate(all="ignore")
def in_hardware(
    graph: Graph, dtype: DType, ranges: Sequence[Range], note: Callable[[str, str], None]
) -> Graph:
    """`ranges` has each operation's on the samples. Without any, they follow from the weights.

    `note` is told an operation's name, and what a user should know about its rounding.
    """
    rounding = in_floats if dtype.floating else in_integers
    return list(rounding(graph, dtype, ranges or estimated(graph), note))
