import ml_dtypes
import numpy as np
import pytest
from scipy import sparse

from dstc_model.config.operand_types import BF16, DTYPES, FP8E4M3, FP8E5M2, FP16, INT8, UINT8
from dstc_model.errors import DstcWarning, InputError
from dstc_model.isa.activation import narrow
from dstc_model.operands import as_operand, as_sums, as_weights
from dstc_model.workloads import to_dense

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


@BOTH_FORMS
@pytest.mark.parametrize(("dtype", "places"), [(BF16, 7), (FP8E4M3, 3), (FP8E5M2, 2)])
def test_the_small_floats_round_once(form, dtype, places):
    unit, hair = 2.0**-places, 2.0**-40
    given = 1 + np.array([[unit / 2, unit / 2 + hair, 3 * unit / 2 - hair, 3 * unit / 2]])
    rounded = to_dense(as_operand(form(-given), dtype, "a"))
    assert rounded.tolist() == [[-1, -1 - unit, -1 - unit, -1 - 2 * unit]]


def test_a_long_integer_is_rounded_once():
    assert float(as_operand([2**30 + 2**22 + 1], BF16, "a")[0]) == 2**30 + 2**23


@BOTH_FORMS
@pytest.mark.parametrize(
    ("dtype", "fits", "bad"),
    [
        (BF16, 3.39e38, 3.4e38),
        (BF16, np.inf, -1e300),
        (FP8E4M3, 464, 464.001),
        (FP8E4M3, np.nan, np.inf),
        (FP8E5M2, 61439, -61440),
        (UINT8, 255, 256),
        (UINT8, 0, -1),
    ],
)
def test_where_each_range_ends(form, dtype, fits, bad):
    with pytest.raises(InputError, match=r"a: 1 value.* at \[0, 1\]"):
        as_operand(form([[fits, bad]]), dtype, "a")


def test_the_weights_of_uint8_are_signed():
    assert as_weights([-128, 127], UINT8, "b").dtype == np.int8
    with pytest.raises(InputError, match="do not fit int8"):
        as_weights(np.uint8([128]), UINT8, "b")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("kind", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"])
def test_arrays_of_ml_dtypes_go_into_every_type(dtype, kind):
    given = np.array([0, 1, 6], getattr(ml_dtypes, kind))
    for convert, wanted in (as_operand, dtype.operand), (as_sums, dtype.sum):
        converted = convert(given, dtype, "a")
        assert converted.dtype == wanted and converted.tolist() == [0, 1, 6]


@pytest.mark.parametrize(
    ("dtype", "sums", "stored"),
    [
        (BF16, [3.39e38, -3.4e38, 2.0**-133, -np.nan], [0x7F7F, 0xFF80, 0x0001, 0x7FC0]),
        (FP8E4M3, [464, -465, np.inf, 2.0**-9, -np.nan], [0x7E, 0x7F, 0x7F, 0x01, 0x7F]),
        (FP8E5M2, [61439, -61440, 2.0**-16, -np.nan], [0x7B, 0xFC, 0x01, 0x7E]),
        (UINT8, [-2, 1, 3, 509, 511], [0, 0, 2, 254, 255]),
    ],
)
def test_what_a_store_makes_of_the_ends(dtype, sums, stored):
    rounded = narrow(np.array(sums, dtype.sum), dtype, shift=1)
    assert rounded.view(f"u{rounded.itemsize}").tolist() == stored
