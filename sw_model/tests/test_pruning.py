import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

from dstc_model.config import Config
from dstc_model.encoding.packing import group_masks
from dstc_model.errors import InputError
from dstc_model.pruning import Balanced, FilterLanes, Structured, parse_pruning, prune
from dstc_model.workloads import Conv, Gemm


def pruned(b, pruning):
    return prune(Gemm(np.ones((1, b.shape[0]), b.dtype), b), parse_pruning(pruning)).b


def test_parsing():
    assert parse_pruning(" 2 : 4") == Structured(2, 4)
    assert parse_pruning("0.8") == parse_pruning(0.8) == 0.8
    assert parse_pruning("balanced:0.8") == Balanced(0.8)
    assert parse_pruning(str(Balanced(0.75, 16))) == Balanced(0.75, 16)


@pytest.mark.parametrize("bad", ["", ":", ":1", ":nan", ":0.8:0", ":0.8:257", ":0.8:x", ":0.8:4:4"])
def test_a_bad_balanced_pruning_is_refused(bad):
    with pytest.raises(InputError, match="cannot prune"):
        parse_pruning("balanced" + bad)


@pytest.mark.parametrize("bad", ["80", "1", "-0.1", "nan", "4:2", "0:4", "2:9999", "0,8", "", True])
def test_a_bad_pruning_is_refused(bad):
    with pytest.raises(InputError, match="cannot prune"):
        parse_pruning(bad)


def test_two_of_four_keeps_the_largest_of_each_run_and_of_the_tail():
    b = np.int8([[1, -128, 127, 3, 5, 5, 5, 5, 1, 2, 3]]).T
    assert pruned(b, "2:4").ravel().tolist() == [0, -128, 127, 0, 5, 5, 0, 0, 0, 2, 3]


def test_a_sparsity_counts_the_zeros_already_there_and_hides_no_nan():
    b = np.float16([[0, 1, -4], [np.nan, 2, 0]])
    np.testing.assert_array_equal(pruned(b, 0.5), [[0, 0, -4], [np.nan, 2, 0]])
    np.testing.assert_array_equal(pruned(b, 0.1), b)
    assert not pruned(b, 0.99).any()


def test_a_convolution_is_pruned_along_the_products_k():
    w = np.float16([[[[1, 3, 5, 7]], [[2, 4, 6, 8]]]])  # k runs through 1, 2, ... 8
    conv = prune(Conv(np.ones((1, 2, 1, 4), np.float16), w), Structured(2, 4))
    assert conv.w.tolist() == [[[[0, 3, 0, 7]], [[0, 4, 0, 8]]]]


@given(
    arrays(np.int8, array_shapes(min_dims=2, max_dims=2, max_side=11), elements=st.integers(-3, 3)),
    st.sampled_from(["2:4", "1:3", 0, 0.3, 0.8, "balanced:0.5:2"]),
)
def test_sparse_weights_are_pruned_as_dense_ones_are(b, pruning):
    by_columns = sparse.csc_array(b).tocoo()
    np.testing.assert_array_equal(pruned(by_columns, pruning).toarray(), pruned(b, pruning))


def test_huge_sparse_weights_stay_sparse():
    b = sparse.coo_array((np.float32([1, 2, 3]), ([0, 1, 2], [10**7 - 1] * 3)), (10**7, 10**7))
    assert prune(Gemm(b, b), Structured(2, 4)).b.data.tolist() == [2, 3]
    assert prune(Gemm(b, b), 0.8).b.nnz == 3


def kept_by_lanes(kept, span, config, lanes):
    """For each span and strip, how many weights each lane keeps, by the core's own bitmaps."""
    masks = group_masks(config, lanes)
    owns = (masks[:, None] >> np.arange(config.tile)) & 1
    blocks = kept.reshape(-1, span, kept.shape[1] // config.tile, config.tile).sum(axis=1)
    return blocks @ owns.T


@pytest.mark.parametrize("design", [{}, {"preset": "fpga"}, {"array": "4x16", "tile": 64}])
@pytest.mark.parametrize(("sparsity", "span"), [(0.75, 1), (0.9, 1), (0.6, 4), (0.8, 16)])
def test_balanced_lanes_keep_equal_numbers_of_their_largest_weights(design, sparsity, span):
    config, b = Config.of(**design), np.random.default_rng(0).normal(size=(96, 128))
    after = prune(Gemm(b.T, b), Balanced(sparsity, span), FilterLanes.of(config)).b
    counts = kept_by_lanes(after != 0, span, config, config.cols)
    assert (counts == counts[..., :1]).all()
    assert 0 <= round((1 - sparsity) * b.size) - counts.sum() < config.cols
    lane = np.flatnonzero(group_masks(config, config.cols)[1] >> np.arange(config.tile) & 1)
    for own, left in zip(
        *(abs(x[:, lane]).reshape(96 // span, -1) for x in (b, after)), strict=True
    ):
        assert own[left == 0].max(initial=0) < own[left > 0].min(initial=np.inf)


def test_balancing_spends_nothing_on_a_k_whose_weights_are_all_small():
    b = np.random.default_rng(0).uniform(1, 2, (8, 32)) * np.tile([[1], [1e-3]], (4, 1))
    kept = np.count_nonzero(pruned(b, "balanced:0.75:1"), axis=1)
    assert kept[::2].sum() == 64 and not kept[1::2].any()


@pytest.mark.parametrize("shape", [(1, 1), (7, 10), (33, 45), (5, 3)])
def test_balancing_takes_ragged_sizes(shape):
    b = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_array_equal(pruned(b, "balanced:0:4"), b)
    assert 0 <= b.size - round(b.size / 2) - np.count_nonzero(pruned(b, "balanced:0.5:4")) < 8


def test_each_group_of_a_convolution_is_balanced_as_a_strip_of_its_own():
    w = np.random.default_rng(0).normal(size=(48, 4, 3, 3))
    after = prune(Conv(np.ones((1, 12, 3, 3)), w, groups=3), Balanced(0.5, 1)).w
    for group in np.split(after != 0, 3):
        by_k = np.pad(group.reshape(16, -1).T, ((0, 0), (0, 16)))
        counts = kept_by_lanes(by_k, 1, Config.of(), 8)
        assert (counts == counts[..., :1]).all()


def test_weights_too_many_to_balance_are_refused():
    b = sparse.coo_array((np.float32([1]), ([0], [0])), (10**7, 10**7))
    with pytest.raises(InputError, match="cannot balance"):
        prune(Gemm(b, b), Balanced(0.8))
