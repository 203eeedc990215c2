from functools import partial
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LaplacianNd

from dstc_model.config import Config
from dstc_model.encoding.worklist import WorkList
from dstc_model.errors import InputError
from dstc_model.schedule.plan import Arrangement, Plan
from dstc_model.timing.core.cycles import count
from dstc_model.tuning import gathering, placement, search
from dstc_model.tuning.exchange import deal
from dstc_model.tuning.patterns import patterns
from dstc_model.tuning.search import CYCLE_BUDGET, LEAST_CANDIDATES, MAX_PLACED
from dstc_model.workloads import Conv, Gemm

CONFIG = Config.of(array="2x4", tile=8)


def values(shape, seed=0):
    return (np.random.default_rng(seed).random(shape) < 0.3).astype(np.float16)


def unpacked(pattern, lines):
    slots = np.arange(CONFIG.tile, dtype=np.uint64)[:, None]
    return (pattern.toarray()[:, None] >> slots & 1).reshape(-1, pattern.shape[1])[:lines]


@pytest.mark.parametrize("seed", range(5))
def test_no_exchange_improves_a_deal(seed):
    costs = np.random.default_rng(seed).integers(-9, 9, (2, 12, 12))
    costs += costs.transpose(0, 2, 1)
    owners = np.array([np.arange(12) // 6, np.arange(12) // 2])

    def cost(lines):
        return (costs[:, lines][:, :, lines] * (owners[:, None] == owners[:, :, None])).sum()

    lines = deal(costs, owners)
    assert sorted(lines) == list(range(12))
    assert cost(lines) < cost(np.arange(12))
    for pair in combinations(range(12), 2):
        exchanged = lines.copy()
        exchanged[[*pair]] = lines[[*pair[::-1]]]
        assert cost(exchanged) >= cost(lines)


@pytest.mark.parametrize("form", [np.asarray, lambda x: sparse.coo_array(x.astype(np.float32))])
def test_patterns_are_the_non_zeros(form, monkeypatch):
    monkeypatch.setattr("dstc_model.tuning.patterns.ELEMENTS_AT_ONCE", 1)
    a, b = values((21, 9)), values((9, 13), 1)
    rows, columns = patterns(Gemm(form(a), form(b)), CONFIG)
    assert np.array_equal(unpacked(rows, 21), a)
    assert np.array_equal(unpacked(columns, 13), b.T)


def test_groups_follow_each_other_in_a_pattern():
    x = values((1, 6, 3, 4))
    pixels, _ = patterns(Conv(x, values((4, 3, 1, 1)), groups=2), CONFIG)
    assert np.array_equal(unpacked(pixels, 12), x.reshape(6, 12).T)


@pytest.mark.parametrize("work", [1, placement.POOL_WORK])
def test_each_line_is_placed_once_whatever_the_pools(work, monkeypatch):
    monkeypatch.setattr(placement, "POOL_WORK", work)
    a, b = patterns(Gemm(values((601, 20)), values((20, 3))), CONFIG)
    lines = placement.place(a, 601, placement.step_weights(b), 8, 2, placement.Aim(4, 1))
    assert sorted(lines) == [-1] * 7 + list(range(601))


def test_alike_lines_come_to_share_a_strip():
    kind = np.random.default_rng(0).permutation(32) % 4
    a = (kind[:, None] == np.arange(4)).astype(np.float16)
    pattern, _ = patterns(Gemm(a, a.T), CONFIG)
    lines = placement.place(pattern, 32, np.ones(4, np.int64), 8, 2, placement.Aim(0, 1))
    assert not np.ptp(kind[lines].reshape(4, 8), axis=1).any()


def ranking(cycles, config=CONFIG, a=None, **options):
    a = values((40, 9)) if a is None else a
    return search(Gemm(a, values((9, 30), 1)), config, Arrangement(), cycles, **options)


def test_the_default_wins_a_tie():
    assert str(ranking(lambda plan: 7)[0]) == "the default"


@pytest.mark.parametrize(("dtype", "legal"), [("fp16", False), ("int8", True)])
def test_k_is_reversed_only_where_that_is_legal(dtype, legal):
    config = Config.of(engine="dense", dtype=dtype)
    best = ranking(lambda plan: 2 - plan.mapping.reverse_k, config)[0]
    assert best.mapping.reverse_k is legal


def test_a_plan_that_the_design_refuses_is_not_ranked():
    def cycles(plan):
        if plan.mapping.rows is not None:
            raise InputError("no")
        return 1

    assert {name for each in ranking(cycles) for name in each.changes} == {
        "swap",
        "columns",
        "tiles",
    }


def test_a_long_workload_gets_few_candidates():
    assert len(ranking(lambda plan: CYCLE_BUDGET)) == LEAST_CANDIDATES


def test_a_very_long_side_keeps_its_order(monkeypatch):
    monkeypatch.setattr(gathering, "MAX_FIBRES", MAX_PLACED)
    a = sparse.coo_array(([1.0], ([5], [5])), shape=(MAX_PLACED + 1, 9), dtype=np.float32)
    assert all(each.mapping.rows is None for each in ranking(lambda plan: 1, a=a))


def test_weights_alone_place_the_columns_alike_for_any_activations():
    def placements(seed):
        tried = ranking(lambda plan: 1, a=values((40, 9), seed), weights_only=True)
        assert all(each.mapping.rows is None for each in tried)
        return [each.mapping.columns.tolist() for each in tried if "columns" in each.changes]

    assert placements(2) == placements(3) != []


def shuffled_mesh(side):
    mesh = LaplacianNd((side, side), dtype=np.float32).tosparse().tocsr()
    order = np.random.default_rng(0).permutation(side**2)
    return mesh[order][:, order]


@pytest.mark.parametrize("order", gathering.ORDERS.values())
def test_gathering_places_each_fibre_once_even_an_empty_one_or_a_hub(order, monkeypatch):
    monkeypatch.setattr(gathering, "MAX_SHARERS", 20)
    a = sparse.random_array((203, 400), density=0.003, rng=0, dtype=np.float32).tolil()
    a[::2, 7] = 1
    pattern, _ = patterns(Gemm(a.tocoo(), a.T.tocoo()), CONFIG)
    assert sorted(order(gathering.graph_of(pattern, 203, 8), 8)) == list(range(203))


def test_a_shuffled_mesh_is_tuned_to_beat_scipys_order():
    mesh = shuffled_mesh(24)
    order = reverse_cuthill_mckee(mesh)
    shuffled, ordered = (Gemm(a.tocoo(), a.tocoo()) for a in (mesh, mesh[order][:, order]))

    def cycles(job, plan):
        return count(WorkList(job, plan)).cycles

    best = search(shuffled, CONFIG, Arrangement(), partial(cycles, shuffled))[0]
    assert best.cycles < cycles(ordered, Plan(ordered, CONFIG))
    from_weights = search(shuffled, CONFIG, Arrangement(), partial(cycles, shuffled), True)[0]
    assert from_weights.mapping.rows is None and "columns grown" in str(from_weights)
