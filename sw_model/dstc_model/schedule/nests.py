"""The loop nests of the two workloads, in their original order.

i counts the rows of a product, or a convolution's output pixels, and j its columns or a group's
filters. Only the sum is written, so only its cell decides which orders are legal.
"""

from dstc_model.polyhedral import Nest, box_nest
from dstc_model.workloads import Gemm, Workload

GEMM = box_nest(
    "the product", {"i": "M", "j": "N", "k": "K"}, "statement(data, i, j, k)", "D[i, j]"
)
CONV = box_nest(
    "the convolution",
    {"g": "G", "i": "M", "j": "N", "r": "R", "s": "S", "c": "C"},
    "statement(data, g, i, j, r, s, c)",
    "Y[g, i, j]",
)


def nest_of(workload: Workload) -> tuple[Nest, dict[str, int], dict[str, int]]:
    """The nest, the sizes of its loops over the output, and those of its loops over k."""
    m, n, k = workload.mnk
    if isinstance(workload, Gemm):
        return GEMM, {"M": m, "N": n}, {"K": k}
    channels, down, across = workload.w.shape[1:]
    return CONV, {"G": workload.groups, "M": m, "N": n}, {"R": down, "S": across, "C": channels}
