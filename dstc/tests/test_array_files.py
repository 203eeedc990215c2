import bz2
import gzip
import io

import numpy as np
import onnx
import pytest
from scipy import sparse

from dstc.files.arrays import check_array_destination, read_array, write_array
from dstc.files.layers import read_layer, write_layer
from dstc_model.config.operand_types import FP16, INT8
from dstc_model.errors import DstcWarning, InputError
from dstc_model.workloads import Conv, Gemm

MATRIX = np.float32([[1.5, 0, 0], [0, -2, 1000]])
BANNER = b"%%MatrixMarket matrix coordinate real general\n"
MTX = BANNER + b"% a comment\n2 3 3\n1 1 1.5\n2 2 -2\n2 3 1e3\n"
SYMMETRIC, SKEW = (BANNER.replace(b"general", each) for each in (b"symmetric", b"skew-symmetric"))
SMTX = b"2, 3, 3\n0 1 3 \n0 1 2 \n"


def saved(save, *values, **named):
    save(buffer := io.BytesIO(), *values, **named)
    return buffer.getvalue()


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def npy_claiming(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return saved(np.lib.format.write_array_header_1_0, header) + bytes(8)


GOOD = {
    "a.npy": saved(np.save, MATRIX),
    "one.npz": saved(np.savez, MATRIX),
    "csr.npz": saved(sparse.save_npz, sparse.csr_matrix(MATRIX)),
    "dia.npz": saved(sparse.save_npz, sparse.dia_array(MATRIX)),
    "a.mtx": MTX,
    "plus_sign.mtx": BANNER + b"2 3 3\n1 1 +1.5\n+2 +2 -2\n2 3 +1e+003\n",
    "windows.MTX": b"\xef\xbb\xbf" + MTX.replace(b"\n", b" \r\n\r\n").rstrip(),
    "old_mac.mtx": MTX.replace(b"\n", b"\r"),
    "a.mtx.gz": gzip.compress(MTX, mtime=0),
    "a.mtx.bz2": bz2.compress(MTX),
    "array.mtx": b"%%MatrixMarket matrix array real general\n2 3\n1.5\n0\n0\n-2\n0\n1000\n",
    "a.pb": onnx.numpy_helper.from_array(MATRIX).SerializeToString(),
}
BAD = {
    "comma.mtx": (MTX.replace(b"1.5", b"1,5"), "line 4"),
    "fortran.mtx": (MTX.replace(b"1e3", b"1D3"), "line 6"),
    "fraction.mtx": (MTX.replace(b"real", b"integer"), "line 4"),
    "extra.mtx": (MTX.replace(b"1.5", b"1 5"), "line 4"),
    "outside.mtx": (MTX.replace(b"2 2", b"3 2"), "out of bounds"),
    "complex.mtx": (MTX.replace(b"real", b"complex"), "complex"),
    "signs.mtx": (MTX.replace(b"1.5", b"+-1.5"), "line 4"),
    "overflow.mtx": (MTX.replace(b"1e3", b"-1E+400"), "line 6: 1E400 overflows"),
    "digits.mtx": (MTX.replace(b"1e3", b"9" * 400), "line 6: 9999"),
    "both_triangles.mtx": (SYMMETRIC + b"2 2 2\n1 2 3\n2 1 3\n", "symmetric but .* twice"),
    "both_patterns.mtx": (
        SYMMETRIC.replace(b"real", b"pattern") + b"3 3 4\n1 1\n3 2\n2 1\n2 3\n",
        "at 3 2 and at 2 3",
    ),
    "both_skew.mtx": (SKEW + b"2 2 2\n1 2 3\n2 1 -3\n", "twice"),
    "skew_diagonal.mtx": (SKEW + b"2 2 1\n1 1 3\n", "diagonal"),
    "oblong.mtx": (MTX.replace(b"general", b"symmetric"), "symmetric but 2x3"),
    "vector.mtx": (b"%%MatrixMarket vector coordinate real general\n4 1\n1 1\n", "vector"),
    "short.mtx": (b"%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\n", "claims 3"),
    "many.mtx": (BANNER + b"9 9 99999999999\n1 1 1\n", "claims 99,999,999,999"),
    "wide.mtx": (BANNER + b"9 99999999999 0\n", "claims to be"),
    "huge.npy": (npy_claiming((10**9, 10**9)), "cannot be read"),
    "large.npy": (npy_claiming((10**5, 10**4)), "cannot be read"),
    "pickle.npy": (saved(np.save, np.array([{}])), "allow_pickle"),
    "layer.npz": (saved(np.savez, a=MATRIX, b=MATRIX), "dstc run"),
    "indices.npz": (
        saved(np.savez, format="csr", shape=(1, 2), data=[1], indices=[9], indptr=[0, 1]),
        "indices",
    ),
    "huge.smtx": (b"99999999999, 3, 3\n0 1 3\n0 1 2\n", "claims to be"),
    "short.smtx": (SMTX[:-3], "2 indices"),
    "outside.smtx": (SMTX.replace(b"1 2", b"1 3"), "indices"),
    "twice.smtx": (SMTX.replace(b"1 2", b"1 1"), "twice"),
    "words.smtx": (SMTX.replace(b"1 2", b"1 2 x"), "cannot be read"),
    "empty.npy": (b"", "is empty"),
    "a.txt": (b"1", "unknown kind"),
}


@pytest.mark.parametrize("name", GOOD)
def test_every_format_gives_the_same_matrix(tmp_path, name):
    (tmp_path / name).write_bytes(GOOD[name])
    read = read_array(tmp_path / name)
    np.testing.assert_array_equal(dense(read.values), MATRIX)
    assert not read.made_up


@pytest.mark.parametrize("name", GOOD)
def test_a_truncated_file_is_refused(tmp_path, name):
    for length in range(0, len(GOOD[name]) - 6, 7):
        (tmp_path / name).write_bytes(GOOD[name][:length])
        with pytest.raises(InputError, match=name):
            read_array(tmp_path / name)


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name):
    content, cause = BAD[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_array(tmp_path / name)


def test_a_symmetric_file_may_list_each_entry_in_either_triangle(tmp_path):
    (path := tmp_path / "s.mtx").write_bytes(SYMMETRIC + b"3 3 4\n1 2 3\n3 1 4\n2 2 5\n3 1 2\n")
    assert dense(read_array(path).values).tolist() == [[0, 3, 6], [3, 5, 0], [6, 0, 0]]


def test_a_number_too_small_for_a_double_is_named(tmp_path):
    (path := tmp_path / "s.mtx").write_bytes(BANNER + b"1 3 3\n1 1 0e-999\n1 2 1e-400\n1 3 1e300\n")
    with pytest.warns(DstcWarning, match="line 4: 1e-400 rounds to zero"):
        assert dense(read_array(path).values).tolist() == [[0, 0, 1e300]]


def test_a_pattern_gets_the_same_made_up_values_every_time(tmp_path):
    (path := tmp_path / "w.smtx").write_bytes(SMTX)
    read = read_array(path)
    assert read.made_up
    np.testing.assert_array_equal(dense(read.values) != 0, MATRIX != 0)
    np.testing.assert_array_equal(dense(read.values), dense(read_array(path).values))


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mtx", ".MTX"])
@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
@pytest.mark.parametrize(
    "values", [np.float32([[0.1, 0], [-np.inf, np.nan]]), np.int32([[2**31 - 1, 0]]), [[0.0]]]
)
def test_what_is_written_reads_back_exactly(tmp_path, suffix, form, values):
    write_array(path := tmp_path / f"d{suffix}", form(values))
    np.testing.assert_array_equal(dense(read_array(path).values), values)
    assert list(tmp_path.iterdir()) == [path]


def test_minus_zero_survives_a_change_of_form(tmp_path):
    write_array(tmp_path / "d.npz", np.float32([[-0.0, 0]]))
    write_array(tmp_path / "d.npy", read_array(tmp_path / "d.npz").values)
    assert np.signbit(np.load(tmp_path / "d.npy")).tolist() == [[True, False]]


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        ("d.npy", (10**5, 10**5), "too large"),
        ("d.mtx", (1, 2, 3, 4), "holds a matrix"),
        ("d.txt", (1, 1), "unknown kind"),
        ("missing/d.npy", (1, 1), "does not exist"),
    ],
)
def test_a_bad_destination_is_refused_beforehand(tmp_path, name, shape, cause):
    with pytest.raises(InputError, match=cause):
        check_array_destination(tmp_path / name, shape, sparse=True)


X, W = np.ones((1, 4, 6, 6), np.float16), np.ones((2, 2, 3, 2), np.float16)


@pytest.mark.parametrize(
    "layer",
    [
        Conv(X, W, np.float32([1, 2]), (2, 1), (0, 1, 2, 3), (1, 2), groups=2),
        Gemm(X[0, 0], X[0, 1], np.ones((6, 6), np.float32)),
    ],
)
def test_a_layer_reads_back(tmp_path, layer):
    write_layer(tmp_path / "layer.npz", layer)
    np.testing.assert_equal(vars(read_layer(tmp_path / "layer.npz", FP16)), vars(layer))


def test_a_layer_may_be_written_in_short(tmp_path):
    np.savez(tmp_path / "layer.npz", X=X, W=W, stride=2.0, padding=(1, 2), groups=2)
    layer = read_layer(tmp_path / "layer.npz", INT8)
    assert (layer.stride, layer.padding, layer.x.dtype) == ((2, 2), (1, 2, 1, 2), np.int8)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"strides": 2}, "unknown key 'strides'"),
        ({"stride": 1.5}, "stride is"),
        ({"stride": 0}, "stride is 0"),
        ({"padding": "same"}, "padding is"),
        ({"padding": (1, 1, 1)}, "padding is"),
        ({"groups": 1}, "1x4x6x6 and W is 2x2x3x2"),
        ({"version": 3}, "upgrade"),
        ({"x": X / 2}, "quantise"),
    ],
)
def test_a_bad_layer_is_refused(tmp_path, change, cause):
    np.savez(tmp_path / "layer.npz", **{"x": X, "w": W, "groups": 2} | change)
    with pytest.raises(InputError, match=rf"layer\.npz.*{cause}"):
        read_layer(tmp_path / "layer.npz", INT8)
