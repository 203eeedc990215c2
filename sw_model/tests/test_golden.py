"""The golden model, the reference and the encoded path, against plain NumPy."""

from dataclasses import replace
from itertools import groupby

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from dstc_model.config import Config
from dstc_model.config.operand_types import DTYPES, FP16
from dstc_model.encoding import answers, worklist
from dstc_model.encoding.sums import Output
from dstc_model.encoding.worklist import WorkList
from dstc_model.errors import InputError
from dstc_model.golden import reference as references
from dstc_model.golden.graph import _rounded
from dstc_model.golden.model import evaluate, run_loops
from dstc_model.golden.reference import reference
from dstc_model.polyhedral import IllegalSchedule
from dstc_model.schedule.plan import Arrangement, Plan
from dstc_model.schedule.strips import NOBODY
from dstc_model.workloads import Conv, Gemm, for_scipy
from dstc_verif.sim.jobs import factors, operand, sums, weights

configs = st.builds(
    lambda dtype, size: Config.of(dtype=dtype, array=size[0], tile=size[1]),
    st.sampled_from(DTYPES),
    st.sampled_from([("2x2", 4), ("4x2", 8), ("8x8", 32), ("8x16", 64)]),
)
generators = st.integers(0, 1 << 32).map(np.random.default_rng)


def run(workload, config, mapping=None, drop_empty=True):
    """The encoded path's output, which must be the reference's."""
    plan = Plan(workload, config, mapping)
    output, products = Output(workload, plan), 0
    for batch, group, tiles, _ in WorkList(workload, plan).parts(drop_empty=drop_empty):
        output.store(tiles, answers.results(batch, config), group)
        a, b = (np.bitwise_count(side.bitmap).astype(int) for side in (batch.a, batch.b))
        products += a @ b
    expected = reference(workload, config.dtype)
    assert not expected.difference(output.finished()) and products == expected.products
    return output.finished()


def oracle(a, b, c, dtype):
    d = np.zeros((len(a), b.shape[1]), dtype.sum) if c is None else c.copy()
    with np.errstate(all="ignore"):
        for column, row in zip(a.T.astype(dtype.exact), b.astype(dtype.exact), strict=True):
            total = (d + np.outer(column, row)).astype(dtype.sum)
            total.view(np.uint32)[total != total] = 0x7FC00000
            np.copyto(d, total, where=np.outer(column != 0, row != 0))
    return d


def bits(matrix):
    if sparse.issparse(matrix):  # toarray() would add to +0, and so lose -0 and NaN payloads
        dense = np.zeros(matrix.shape, matrix.dtype)
        dense[matrix.coords] = matrix.data
        assert len(set(zip(*matrix.coords, strict=True))) == matrix.nnz
        return dense.view(np.uint32)
    return np.ascontiguousarray(matrix).view(np.uint32)


def as_sparse(dense):
    where = np.nonzero(dense.view(f"u{dense.itemsize}"))
    return sparse.coo_array((for_scipy(dense[where]), where), shape=dense.shape)


def random_mapping(random, dtype, m, n):
    def placement(length):
        return random.permutation(np.append(np.arange(length), [NOBODY] * random.integers(9)))

    return Arrangement(
        order=random.choice(["rows", "columns"]),
        block=(1, 2) if random.random() < 0.5 else None,
        swap=random.random() < 0.5 and not dtype.holds_both,
        rows=placement(m) if random.random() < 0.5 else None,
        columns=placement(n) if random.random() < 0.5 else None,
    )


@given(configs, generators, st.lists(st.booleans(), min_size=5, max_size=5))
def test_gemm_equals_numpy_under_any_mapping_and_storage(config, random, choices):
    *stored_sparse, with_c, drop_empty = choices
    m, n, k = random.integers(1, 2 * config.tile + 2, 3)
    density, corners = random.choice([0.01, 0.2, 1]), random.choice([0, 0.1])
    a, b = factors(random, (m, n, k), config.dtype, density, corners).operands
    c = sums(random, (m, n), config.dtype, density, 0.3) if with_c else None
    stored = [
        as_sparse(each) if wanted and each is not None else each
        for each, wanted in zip((a, b, c), stored_sparse, strict=True)
    ]
    gemm, mapping = Gemm(*stored), random_mapping(random, config.dtype, m, n)
    expected = bits(oracle(a, b, c, config.dtype))
    assert np.array_equal(bits(run(gemm, config, mapping, drop_empty)), expected)
    golden = evaluate(gemm, Plan(gemm, config, replace(mapping, schedule="k, i, j")))
    assert np.array_equal(bits(golden), expected)


@given(configs, generators)
def test_conv_equals_numpy_on_the_lowered_matrix(config, random):
    groups, channels, filters, images = map(int, random.integers(1, (4, 14, 4, 4)))
    kernel, stride, dilation = (tuple(map(int, random.integers(1, 4, 2))) for _ in range(3))
    padding = tuple(map(int, random.integers(0, 4, 4)))
    size = random.integers(7, 12), random.choice([7, 9, 70])
    x = operand(random, (images, groups * channels, *size), config.dtype, 0.5, 0.02)
    w = weights(random, (groups * filters, channels, *kernel), config.dtype, 0.6)
    bias = sums(random, (len(w),), config.dtype)
    conv = Conv(x, w, bias, stride, padding, dilation, groups)
    mapping = random_mapping(random, config.dtype, *conv.mnk[:2])
    y = run(conv, config, mapping)
    golden = evaluate(conv, Plan(conv, config, replace(mapping, schedule="r, s, c")))
    assert np.array_equal(bits(golden), bits(y))

    padded = np.pad(for_scipy(x), ((0, 0), (0, 0), padding[::2], padding[1::2]))
    span = [(taps - 1) * step + 1 for taps, step in zip(kernel, dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, span, axis=(2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    assert y.shape == (images, len(w), *windows.shape[2:4])
    for group in range(groups):
        own = slice(group * filters, (group + 1) * filters)
        lowered = windows[:, group * channels : (group + 1) * channels].transpose(0, 2, 3, 4, 5, 1)
        a = lowered.reshape(-1, w[0].size)
        b = w[own].transpose(2, 3, 1, 0).reshape(-1, filters)
        expected = oracle(a, b, np.tile(bias[own], (len(a), 1)), config.dtype)
        assert np.array_equal(bits(y[:, own].transpose(0, 2, 3, 1)).ravel(), bits(expected).ravel())


def test_zeros_make_no_product_and_c_keeps_its_bits():
    a, b = np.float16([[0, -0.0], [1, 0]]), np.float16([[np.inf, 0, 0], [np.nan, 1, 1]])
    c = np.uint32([[0x80000000, 0x7FA12345, 1], [0xFF800000, 0xFFC00001, 0x80000000]])
    expected = [[0x80000000, 0x7FA12345, 1], [0x7FC00000, 0xFFC00001, 0x80000000]]
    assert bits(run(Gemm(a, b, c.view(np.float32)), Config.of())).tolist() == expected


def test_the_size_of_batches_changes_nothing(monkeypatch):
    random, config = np.random.default_rng(0), Config.of(array="2x2", tile=4)
    job = factors(random, (30, 21, 9), config.dtype, 0.2)
    whole = run(job, config)
    monkeypatch.setattr(worklist, "BATCH_STEPS", 20)
    monkeypatch.setattr(references, "ELEMENTS_AT_ONCE", 100)
    monkeypatch.setattr("dstc_model.encoding.pieces.ELEMENTS_AT_ONCE", 16)
    shares = [p.progress for p in WorkList(job, Plan(job, config)).parts(drop_empty=False)]
    assert len(shares) > 10 and sum(shares) == pytest.approx(1)
    assert np.array_equal(run(job, config), whole)


@pytest.mark.parametrize(
    ("mapping", "order"),
    [
        (Arrangement(), [1, 2, 3, 4, 5, 6]),
        (Arrangement(order="columns"), [1, 4, 2, 5, 3, 6]),
        (Arrangement(block=(2, 2)), [1, 2, 4, 5, 3, 6]),
    ],
)
def test_tiles_run_in_the_schedules_order(mapping, order):
    config = Config.of(dtype="int8", array="2x2", tile=4)
    c = np.arange(1, 7, dtype=np.int32).reshape(2, 3).repeat(4, 0).repeat(4, 1)
    job = Gemm(np.ones((8, 1), np.int8), np.ones((1, 12), np.int8), c)
    (part,) = WorkList(job, Plan(job, config, mapping)).parts(drop_empty=True)
    assert part.batch.c.sums[part.batch.c.starts[:-1], 0].tolist() == order


@pytest.mark.parametrize("drop_empty", [True, False])
def test_steps_run_in_the_schedules_order(drop_empty):
    job = Gemm(np.int8([[1, 2, 3]]), np.ones((3, 1), np.int8))
    plan = Plan(job, Config.of(dtype="int8"), Arrangement(reverse_k=True))
    (part,) = WorkList(job, plan).parts(drop_empty=drop_empty)
    assert part.batch.a.values[part.batch.a.offset].tolist() == [3, 2, 1]


def test_no_unchecked_schedule_orders_work():
    job = Gemm(np.ones((2, 2), np.float16), np.ones((2, 2), np.float16))
    with pytest.raises(IllegalSchedule):
        Plan(job, Config.of(), Arrangement(reverse_k=True))
    with pytest.raises(InputError, match="exactly once"):
        Plan(job, Config.of(), Arrangement(rows=np.array([1, 1])))
    with pytest.raises(TypeError):
        WorkList(Gemm(job.a[:1], job.b), Plan(job, Config.of()))


def test_a_huge_sparse_product_stays_sparse():
    size = 5_000_000
    a = sparse.coo_array((np.float32([2, 3]), ([0, size - 1], [size - 1, 7])), shape=(size, size))
    d = run(Gemm(a, a), Config.of())
    assert (d.row.tolist(), d.col.tolist(), d.data.tolist()) == ([0], [7], [6])


@numba.njit
def note(visits, *indices):
    visits.append(indices)


def visits(workload, config, mapping):
    plan = Plan(workload, config, mapping)
    seen = numba.typed.List([(0,) * len(plan.sizes)])
    run_loops(plan, note, seen)
    return list(seen)[1:]


SMALL = Config.of(array="2x2", tile=4)


def test_schedules_drive_the_golden_model_and_keep_its_bits():
    random = np.random.default_rng(0)
    job = Gemm(*(operand(random, shape, SMALL.dtype) for shape in ((5, 7), (7, 6))))
    orders = {
        "i, j, k": lambda i, j, k: (i, j, k),
        "k, -j, i": lambda i, j, k: (k, -j, i),
        "j//4, i + k, i, j": lambda i, j, k: (j // 4, i + k, i, j),
    }
    for schedule, time in orders.items():
        mapping = Arrangement(schedule=schedule)
        assert visits(job, SMALL, mapping) == sorted(np.ndindex(5, 6, 7), key=lambda at: time(*at))
        d = evaluate(job, Plan(job, SMALL, mapping))
        assert np.array_equal(bits(d), bits(oracle(job.a, job.b, None, SMALL.dtype)))
    with pytest.raises(IllegalSchedule, match=r"S0\(i=0, j=0, k=0\).*S0\(i=0, j=0, k=1\)"):
        Plan(job, SMALL, Arrangement(schedule="i, j, -k"))


@pytest.mark.parametrize(
    "mapping",
    [
        Arrangement(order="columns", block=(1, 2), reverse_k=True),
        Arrangement(schedule="-g, -(j//4), i//4, c, s, r, i, j"),
    ],
)
def test_the_hardwares_steps_come_in_the_golden_models_order(mapping):
    config = Config.of(dtype="int8", array="2x2", tile=4)
    names = np.arange(1, 9, dtype=np.int8).reshape(2, 2, 2)  # each weight tells its c, r and s
    conv = Conv(np.ones((1, 4, 4, 3), np.int8), np.tile(names, (18, 1, 1, 1)), groups=2)
    golden = [
        (g, i // 4, j // 4, names[c, r, s]) for g, i, j, r, s, c in visits(conv, config, mapping)
    ]
    sent = [
        (part.group, *tile, part.batch.b.values[offset])
        for part in WorkList(conv, Plan(conv, config, mapping)).parts(drop_empty=True)
        for tile, offset in zip(part.tiles.T.repeat(8, axis=0), part.batch.b.offset, strict=True)
    ]
    assert sent == [step for step, _ in groupby(golden)]


@pytest.mark.parametrize(
    ("schedule", "reason"),
    [
        ("k, i, j", "finishes each 4x4 tile"),
        ("i//8, j//8, k", "finishes each 4x4 tile"),
        ("i//4, j//4, i, j, k", "one .k. at a time"),
        ("i//4, j//4, i + k", "one .k. at a time"),
    ],
)
def test_what_the_hardware_cannot_follow_is_refused(schedule, reason):
    job = Gemm(np.ones((9, 9), np.float16), np.ones((9, 9), np.float16))
    with pytest.raises(InputError, match=reason):
        WorkList(job, Plan(job, SMALL, Arrangement(schedule=schedule)))


@pytest.mark.parametrize("form", [np.asarray, as_sparse])
def test_the_reference_tells_every_bit(form):
    a = np.float16([[1, 0], [0, 0]])
    expected = reference(Gemm(form(a), form(a)), SMALL.dtype)
    assert not expected.difference(form(np.float32(a)))
    assert "[1, 0]: 0x80000000 instead" in expected.difference(
        form(np.float32([[1, 0], [-0.0, 0]]))
    )
    assert "[0, 0]: 0x00000000 instead" in expected.difference(form(np.zeros((2, 2), np.float32)))
    assert "shape" in expected.difference(form(np.float32(a[:1])))


def test_the_quick_rounding_to_fp16_is_numpys():
    """On every FP16 number, every tie between two, and the FP32 numbers on each side of those."""
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    exact = np.concatenate([halves, (halves[1:] + halves[:-1]) / 2]).view(np.uint32)
    sizes = np.concatenate([exact, exact[1:] - 1, np.delete(exact, 0x7BFF) + 1]).view(np.float32)
    x = np.float32([sizes, -sizes])
    assert np.array_equal(bits(_rounded(x, FP16)), bits(x.astype(np.float16).astype(np.float32)))


def test_a_bias_that_is_a_nan_keeps_its_bits_until_a_product_reaches_it():
    x, w = np.float16([0, 1]).reshape(1, 1, 1, 2), np.float16([1, 0]).reshape(2, 1, 1, 1)
    y = reference(Conv(x, w, np.uint32([0x7FA12345] * 2).view(np.float32)), FP16).output
    assert bits(y).ravel().tolist() == [0x7FA12345, 0x7FC00000, 0x7FA12345, 0x7FA12345]
