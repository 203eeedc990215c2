import numpy as np
import pytest
from scipy import sparse

from dstc_model.config.operand_types import FP16, INT8
from dstc_model.errors import DstcWarning, InputError
from dstc_model.operands import as_operand, as_sums

BOTH_FORMS = pytest.mark.parametrize("form", [np.array, sparse.csc_array])


def test_a_double_is_rounded_once():
    just_above_a_tie = 1 + 2.0**-11 + 2.0**-40  # float32 would round it to the tie, then down
    assert as_operand([just_above_a_tie], FP16, "a")[0] == 1 + 2.0**-10


@BOTH_FORMS
@pytest.mark.parametrize(
    ("dtype", "bad"),
    [(FP16, 65520.0), (FP16, -70000), *((INT8, v) for v in (128, -129, 0.5, np.nan, np.inf, 256))],
)
def test_values_that_do_not_fit_are_refused_with_count_and_position(form, dtype, bad):
    with pytest.raises(InputError, match=r"a\.npy: 2 value.* at \[0, 2\]"):
        as_operand(form([[1, 0, bad], [bad, 1, 0]]), dtype, "a.npy")


def test_the_ends_of_each_range_pass():
    halves = as_operand([65519.9, 2.0**-24, -np.inf, np.nan], FP16, "a")
    np.testing.assert_array_equal(halves, np.float16([65504, 2.0**-24, -np.inf, np.nan]))
    assert as_operand([-128.0, 127.0, True], INT8, "a").tolist() == [-128, 127, 1]
    assert as_sums([-(2.0**31), 2.0**31 - 1], INT8, "c").tolist() == [-(2**31), 2**31 - 1]


@pytest.mark.parametrize("bad", [np.float32([2**31]), np.uint64([2**64 - 1]), np.uint32([2**31])])
def test_sums_past_32_bits_are_refused(bad):
    with pytest.raises(InputError, match="do not fit int32"):
        as_sums(bad, INT8, "c")


@BOTH_FORMS
def test_values_that_round_to_zero_are_counted(form):
    with pytest.warns(DstcWarning, match="2 value"):
        operand = as_operand(form([[1e-9, 0, 1], [0, -1e-9, 0]]), FP16, "a")
    assert (operand != 0).sum() == 1


def test_duplicates_are_summed_before_the_check_and_the_original_is_left_alone():
    given = sparse.coo_array(([1e5, -99999, 3, -3], ([0, 0, 1, 1], [1, 1, 0, 0])), (10**7, 10**7))
    operand = as_operand(given, FP16, "a")
    assert (operand.dtype, operand.data.tolist(), operand.col.tolist()) == (np.float32, [1], [1])
    assert given.nnz == 4
    with pytest.raises(InputError, match="being 200"):
        as_operand(sparse.coo_array((np.int8([100, 100]), ([0, 0], [0, 0]))), INT8, "a")


def test_c_keeps_its_bits():
    bits = np.uint32([0x80000000, 0x7F800001, 0xFFC12345, 1, 0])
    c = bits.view(np.float32)
    assert as_sums(c, FP16, "c").tobytes() == bits.tobytes()
    assert as_sums(bits.astype(">u4").view(">f4"), FP16, "c").tobytes() == bits.tobytes()
    stored = as_sums(sparse.coo_array((c, ([0] * 5, range(5)))), FP16, "c")
    assert stored.data.tobytes() == bits[:4].tobytes()


@pytest.mark.parametrize(
    "bad",
    [
        [1j],
        ["1"],
        [None],
        [[1], [1, 2]],
        np.zeros(2, "f4,f4"),
        np.zeros(2, "m8[s]"),
        np.ma.masked_equal([1, 2], 2),
        sparse.coo_array([[1j]]),
    ],
)
def test_what_is_not_real_numbers_is_refused(bad):
    with pytest.raises(InputError, match=r"^b: "):
        as_operand(bad, FP16, "b")
