import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from dstc_model.encoding.bitmap import Bitmap, TwoLevelBitmap
from dstc_model.errors import InputError

MATRIX = np.float16([[0, 1, 0, 0], [2, 3, 0, -0.0], [0, 0, 0, 4]])


def test_one_level_layout():
    by_rows, by_columns = Bitmap.encode(MATRIX), Bitmap.encode(MATRIX, by="columns")
    assert (by_rows.bits.tolist(), by_rows.values.tolist()) == ([0b110010, 0b1000], [1, 2, 3, 4])
    assert (by_columns.bits.tolist(), by_columns.values.tolist()) == ([0b11010, 8], [2, 1, 3, 4])
    assert by_rows.nbytes == 2 + 4 * 2


def test_two_level_layout():
    encoded = TwoLevelBitmap.encode(MATRIX, by="columns", tile=2)
    assert encoded.tile_bits.tolist() == [0b1001]
    assert encoded.bits.tolist() == [0b0100_1110]
    assert encoded.values.tolist() == [2, 1, 3, 4]


@given(st.integers(0, 1 << 32), st.sampled_from(["rows", "columns"]), st.integers(1, 9))
def test_round_trips(seed, by, tile):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 30, 2)
    matrix = random.integers(-9, 9, shape) * (random.random(shape) < random.choice([0, 0.05, 0.9]))
    for given_as in (matrix, sparse.csr_array(matrix), sparse.csc_matrix(matrix)):
        for encoded in (Bitmap.encode(given_as, by), TwoLevelBitmap.encode(given_as, by, tile)):
            assert np.array_equal(encoded.to_numpy(), matrix)
            assert np.array_equal(encoded.to_scipy().toarray(), matrix)


def test_stored_zeros_and_duplicates_are_resolved():
    matrix = sparse.coo_array(([1, -1, 0, 2, 3], ([0, 0, 1, 1, 1], [0, 0, 0, 1, 1])), shape=(2, 2))
    assert Bitmap.encode(matrix).values.tolist() == [5]
    assert matrix.nnz == 5


def test_empty_tiles_cost_one_bit():
    encoded = TwoLevelBitmap.encode(sparse.eye_array(320_000, dtype=np.int8))
    assert encoded.nbytes == 10_000**2 // 8 + 10_000 * 128 + 320_000
    assert encoded.to_scipy().trace() == 320_000


def test_bad_arguments_are_refused():
    for arguments in [(np.ones(3),), (MATRIX, "diagonals"), (MATRIX, "rows", 0)]:
        with pytest.raises(InputError):
            TwoLevelBitmap.encode(*arguments)
