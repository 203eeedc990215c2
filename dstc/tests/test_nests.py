import json
from pathlib import Path

import numpy as np
import pytest

from dstc.nests.distances import distance
from dstc.nests.reader import parse_nest
from dstc.nests.transform import transform, written
from dstc_model.errors import InputError
from dstc_model.polyhedral import CheckedSchedule, IllegalSchedule, limits, parse_schedule, prove
from dstc_model.polyhedral.dependence import dependences
from dstc_model.polyhedral.legality import violations

KERNELS = json.loads(Path(__file__).with_name("loop_nests.json").read_text())
GEMM = """
for i in range(M):
    for j in range(N):
        for k in range(K):
            D[i, j] += A[i, k] * B[k, j]
"""
SWEEPS = """
for t in range(T):
    for i in range(1, N):
        B[i] = A[i + 1]
    for j in range(1, N):
        A[j] = B[j + 1]
"""


def schedule(source, *times):
    return parse_schedule(parse_nest(source), [f"S{n}: {time}" for n, time in enumerate(times)])


def verdict(order):
    if not violations(order):
        return "legal"
    return (
        "legal if sums may be reordered" if not violations(order, reorder_sums=True) else "illegal"
    )


@pytest.mark.parametrize(
    ("source", "case"),
    [
        pytest.param(kernel["nest"], case, id=f"{kernel['name']}: {case['name']}")
        for kernel in KERNELS
        for case in kernel["schedules"]
    ],
)
def test_known_verdicts(source, case):
    assert verdict(schedule(source, *case["times"])) == case["verdict"]


@pytest.mark.parametrize(
    ("body", "commutes"),
    [
        ("a += x[i]", True),
        ("a = a + x[i]", True),
        ("a = x[i] + (a - y[i])", True),
        ("a -= x[i]", True),
        ("a *= x[i]", True),
        ("a ^= x[i]", True),
        ("a = min(x[i], a)", True),
        ("A[N + 1] = A[1 + N] + x[i]", True),
        ("a += x[i]; a -= y[i]", True),
        ("a = x[i] - a", False),
        ("a = 2 * a + x[i]", False),
        ("a = (a + x[i]) * 2", False),
        ("a += a * x[i]", False),
        ("a = a + a + x[i]", False),
        ("a //= x[i]", False),
        ("a = min(max(a, x[i]), y[i])", False),
        ("A[0] += A[i]", False),
        ("A[0] = A[1] + x[i]", False),
        ("a += x[i]; a *= y[i]", False),
        ("a = min(a, x[i]); a = max(a, y[i])", False),
        ("a += x[i]; y[i] = a", False),
    ],
)
def test_only_true_reductions_may_be_reversed(body, commutes):
    order = transform(parse_nest(f"for i in range(N): {body}"), ["reverse i"])
    assert verdict(order) == ("legal if sums may be reordered" if commutes else "illegal")


@pytest.mark.parametrize("time", ["i, j", "i, j, k // 2", "i, j, parallel(k)"])
def test_updates_of_one_cell_never_run_at_once(time):
    broken = violations(schedule(GEMM, time), reorder_sums=True)
    assert broken and all(violation.at_once for violation in broken)


def test_a_parallel_loop_carries_nothing_while_equal_times_run_in_lockstep():
    source = "for i in range(1, N):\n for j in range(1, N): A[i, j] = A[i - 1, j - 1]"
    assert verdict(schedule(source, "j")) == "legal"
    assert verdict(schedule(source, "parallel(i), j")) == "illegal"
    assert verdict(schedule(source, "i, parallel(j)")) == "legal"


def test_all_sizes_include_large_and_negative_ones():
    (far,) = violations(schedule("for i in range(N): A[i + 1000] = A[i]", "-i"))
    assert (far.sizes, far.subscripts) == ({"N": 1001}, (1000,))
    loop = "for i in range(N): A[i] = A[i + N + d]"
    assert all(each.sizes["d"] < 0 for each in violations(schedule(loop, "-i")))
    assert verdict(schedule(loop, "-i")) == "illegal"
    assert verdict(schedule(f"if d >= 0:\n {loop}", "-i")) == "legal"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (GEMM, [(kind, (0, 0, 1)) for kind in ("flow", "anti", "output")]),
        ("for i in range(N, 0, -2): A[i] = A[i + 4]", [("flow", (-4,))]),
        ("for i in range(0, N, 2): A[i] = A[i + 1]", []),
        (
            "for i in range(0, 3, 2):\n for j in range(4, 1, -2):\n"
            "  for k in range(i + 2, i, -1): B[j + 1] = k",
            [("output", (None, 0, None))],
        ),
        ("for i in range(1, N): A[2 * i] = A[i]", [("flow", (None,))]),
        ("for i in range(N):\n x[i] = 1\n for j in range(i): y[i, j] = x[j]", [("flow", (None,))]),
    ],
)
def test_distances(source, expected):
    nest = parse_nest(source)
    assert [(each.kind, tuple(distance(nest, each))) for each in dependences(nest)] == expected


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("A[i * i] = 0", "not affine"),
        ("A[i * N] = 0", "not affine"),
        ("x = A[idx[i]]", "not affine"),
        ("A[i / 2] = 0", "not affine"),
        ("A[i // 0] = 0", "not affine"),
        ("A[i % N] = 0", "not affine"),
        ("A[0.5] = 0", "not affine"),
        ("A[i:] = 0", "not affine"),
        ("A[-1] = 0", "from the end"),
        ("while x: x -= 1", "not affine"),
        ("break", "not affine"),
        ("f(A)", "not affine"),
        ("if f(A[i]): x = 1", "may read or write anything"),
        ("if i in B: B[i] = 1", "1-d array"),
        ("for j in B: x = j", "range"),
        ("for j in range(0, 9, N): x = j", "step"),
        ("for j in range(0, 9, 0): x = j", "step"),
        ("for i in range(3): x = i", "reuses"),
        ("for j in range(j): x = 1", "loop index"),
        ("i = 0", "loop index"),
        ("i += 1", "loop index"),
        ("p = i; A[p] = 0", "assigns to `p`"),
        ("A[i, 0] = A[i]", "2-d array"),
        ("B = A; B[i] = 0", "scalar"),
        ("min = 0", "function"),
        ("A[i] = f(i)", "may read or write anything"),
        ("A[i] = max(B)", "may read or write anything"),
        ("A[i] = np.sqrt(B[i], C[i])", "may read or write anything"),
        ("A[i] = B.pop()", "may read or write anything"),
        ("A[i] = (x := 1)", "not arithmetic"),
        ("A[i], B[i] = pair", "one cell"),
        ("A.T[i] = 0", "named array"),
        ("A[i] = = 1", "syntax"),
        (f"A[{2**40}] = 0", "beyond"),
    ],
)
def test_what_cannot_be_analysed_is_refused_with_its_line(body, cause):
    with pytest.raises(InputError, match=rf"^n\.py:2: .*{cause}"):
        parse_nest(f"for i in range(N):\n    {body}", "n.py")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("for i in range(N):\n N -= 1", "assigns to `N`"),
        ("for i in range(N): A[i] = 0\nx = A[i]", "loop index"),
        ("for i in range(N): A[i] = 0\nelse: x = 1", "no else"),
        ("from mine import sqrt\nx = sqrt(y)", "not affine"),
        (f"A[i + {2**32} * {2**32}] = 0", "no answer"),
        ("# nothing", "no assignment"),
        ("x = 1\0", "null"),
        ("x = 1\n" * 65, "64 statements"),
        ("#" * 100_001, "characters"),
        ("x = " + "1 + " * 300 + "1", "deep"),
        ("x = " + "-" * 50_000 + "1", "deep"),
        ("".join(f"{' ' * n}for i{n} in range(2):\n" for n in range(17)) + " " * 17 + "x=1", "16"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_refused_nests(source, cause):
    with pytest.raises(InputError, match=cause):
        parse_nest(source)


def test_isl_is_stopped_and_recovers(monkeypatch):
    order = schedule(GEMM, "i, j, -k")
    with monkeypatch.context() as patch, pytest.raises(InputError, match="operations"):
        patch.setattr(limits, "MAX_OPERATIONS", 500)
        violations(order)
    assert violations(order)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["S0: t, i"], "no time for S1"),
        (["S0: t, i", "S1: t"], "differ in length"),
        (["S0: t", "S0: t"], "second time"),
        (["S2: t"], "names no statement"),
        (["t, i"], "names no statement"),
        (["S0: j", "S1: j"], "`j` is no size"),
        (["S0: t * i"], "not affine"),
        (["S0: 2t"], "plain Python"),
        (["S0:"], "not an expression"),
        (["S0: ()"], "0 entries"),
    ],
)
def test_refused_schedules(times, cause):
    with pytest.raises(InputError, match=cause):
        parse_schedule(parse_nest(SWEEPS), times)


@pytest.mark.parametrize(
    ("source", "steps", "times"),
    [
        (GEMM, [], ["i, j, k"]),
        (GEMM, ["interchange k i"], ["k, j, i"]),
        (GEMM, ["reverse i", "skew j by 2 * i"], ["-i, j + 2 * -i, k"]),
        (GEMM, ["shift k by N - 1"], ["i, j, k + (N - 1)"]),
        (GEMM, ["Tile k, j by 4x8"], ["i, j // 8, k // 4, j, k"]),
        (GEMM, ["tile i by 32", "tile i by 8", "reverse i_tile2"], ["i//32, -(i//8), i, j, k"]),
        (GEMM, ["parallel i", "interchange i j"], ["j, parallel(i), k"]),
        (SWEEPS, ["distribute t"], ["0, t, i", "1, t, j"]),
        (SWEEPS, ["fuse i j", "shift i by 1 in S1"], ["t, i, 0", "t, j + 1, 1"]),
        (SWEEPS, ["distribute t", "fuse t"], ["t, 0, i", "t, 1, j"]),
        (SWEEPS, ["distribute t", "interchange t j"], ["0, t, i", "1, j, t"]),
    ],
)
def test_transformations_compose(source, steps, times):
    assert written(transform(parse_nest(source), steps)) == written(schedule(source, *times))


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ("", "not a transformation"),
        ("unroll i", "not a transformation"),
        ("interchange i i", "not a transformation"),
        ("reverse k", "no such loop"),
        ("reverse i in S1", "no such loop"),
        ("reverse i in S7", "no S7"),
        ("interchange t i", "distribute t"),
        ("interchange i j", "one inside the other"),
        ("fuse j i", "side by side"),
        ("tile i by 0", "tile size"),
        ("tile i by 2 2", "tile size"),
        ("skew i by q", "`q` is no size"),
        ("skew i by t * t", "not affine"),
    ],
)
def test_refused_transformations(step, cause):
    with pytest.raises(InputError, match=cause):
        transform(parse_nest(SWEEPS), [step])


def test_names_mean_nothing_to_isl_or_to_the_emitted_code():
    source = """
import math
def kernel(t0, S0, exists, mod):
    for floor in range(exists, len(t0)):
        for é in range(mod):
            t0[floor] = t0[floor] * 3 + math.floor(S0[é]) + floor
"""
    results = []
    order = schedule(source, "é, -floor")
    for code in source, order.nest.code(prove(order)):
        names, cells = {}, [1, 2, 3]
        exec(code, names)
        names["kernel"](cells, [1.5, 2.5], 1, 2)
        results.append(cells)
    assert results == [[1, 27, 40]] * 2


def test_no_illegal_schedule_is_a_checked_one():
    backwards = schedule(GEMM, "i, j, -k")
    with pytest.raises(IllegalSchedule, match=r"k=0\) writes D\[0, 0\] before .*k=1") as refusal:
        prove(backwards)
    assert refusal.value.exit_status == 1
    assert prove(backwards, reorder_sums=True).schedule is backwards
    with pytest.raises(IllegalSchedule):
        CheckedSchedule(backwards)


def test_times_are_pythons_and_broadcast():
    entries = "(i - 3) // 2, j % -3, min(i, j, 1), max(abs(i), N), 7, k"
    i, j = np.arange(-4, 5), np.arange(3)
    times = prove(schedule(GEMM, entries)).times("S0", i=i[:, None], j=j, k=2, N=3)
    expected = [[list(eval(entries, {"i": a, "j": b, "k": 2, "N": 3})) for b in j] for a in i]
    assert np.stack(times, axis=-1).tolist() == expected
