"""The core alone. dstc/tests tries it on nests read from Python, and against brute force."""

import pytest

from dstc_model.polyhedral import IllegalSchedule, box_nest, emit, parse_schedule, prove

BOX = box_nest("sum", {"i": "M", "k": "K"}, "visit(i, k)", "D[i]")


@pytest.mark.parametrize(
    ("time", "visits"),
    [
        ("i, k", [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1)]),
        ("k, parallel(-i)", [(2, 0), (1, 0), (0, 0), (2, 1), (1, 1), (0, 1)]),
        ("i % 2, k", [(0, 0), (2, 0), (0, 1), (2, 1), (1, 0), (1, 1)]),
    ],
)
def test_a_boxs_loops_run_its_statement_in_the_schedules_order(time, visits):
    seen = []
    code = emit(prove(parse_schedule(BOX, [time])))
    exec(code, {"M": 3, "K": 2, "visit": lambda *indices: seen.append(indices)})
    assert seen == visits


def test_a_boxs_statement_is_a_sum():
    backwards = parse_schedule(BOX, ["i, -k"])
    with pytest.raises(IllegalSchedule, match=r"S0\(i=0, k=0\) writes D\[0\] .* K=2, M=1"):
        prove(backwards)
    assert prove(backwards, reorder_sums=True).schedule is backwards
