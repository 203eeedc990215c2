import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

from dstc_model.errors import InputError
from dstc_model.pruning import Structured, parse_pruning, prune
from dstc_model.workloads import Conv, Gemm


def pruned(b, pruning):
    return prune(Gemm(np.ones((1, b.shape[0]), b.dtype), b), parse_pruning(pruning)).b


def test_parsing():
    assert parse_pruning(" 2 : 4") == Structured(2, 4)
    assert parse_pruning("0.8") == parse_pruning(0.8) == 0.8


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
    st.sampled_from(["2:4", "1:3", 0, 0.3, 0.8]),
)
def test_sparse_weights_are_pruned_as_dense_ones_are(b, pruning):
    by_columns = sparse.csc_array(b).tocoo()
    np.testing.assert_array_equal(pruned(by_columns, pruning).toarray(), pruned(b, pruning))


def test_huge_sparse_weights_stay_sparse():
    b = sparse.coo_array((np.float32([1, 2, 3]), ([0, 1, 2], [10**7 - 1] * 3)), (10**7, 10**7))
    assert prune(Gemm(b, b), Structured(2, 4)).b.data.tolist() == [2, 3]
    assert prune(Gemm(b, b), 0.8).b.nnz == 3
