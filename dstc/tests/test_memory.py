"""Memory follows the non-zeros, and a size past a limit is refused before room is made for it."""

import gzip
import io
import json
import os
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import onnx
import pytest
from onnx.helper import make_node
from scipy import sparse

import dstc
from dstc.tests.onnx_models import model_of, whole

K = 2**26
ACCELERATOR = {"top": "accelerator", "window": 4, "scratchpad": 8}
CAPPED = """
import contextlib, io, json, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
from dstc.cli import main
for command in sys.argv[1:]:
    err = io.StringIO()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(err):
        status = main(command.split())
    print(json.dumps([status, err.getvalue()]))
"""


def under_two_gibibytes(commands):
    """The status and the complaint of each, from one process."""
    # Every thread of a library reserves addresses, so their number must not follow the machine's.
    few_threads = os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"}
    printed = subprocess.check_output([sys.executable, "-c", CAPPED, *commands], env=few_threads)
    return dict(zip(commands, map(json.loads, printed.splitlines()), strict=True))


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_long_sparse_product_runs():
    random = np.random.default_rng(0)
    ks, values = random.choice(K, 500, replace=False), random.integers(1, 9, (2, 500))
    rows, columns = random.integers(0, 20, (2, 500))
    sparse.save_npz("a.npz", sparse.coo_array((values[0], (rows, ks)), (20, K)))
    sparse.save_npz("b.npz", sparse.coo_array((values[1], (ks, columns)), (K, 20)))
    np.save("c.npy", np.zeros((20, 20)))
    wanted = np.zeros((20, 20))
    np.add.at(wanted, (rows, columns), values[0] * values[1])
    for design in {}, ACCELERATOR:  # the compiler of the simulators is not ours to cap
        dstc.gemm(np.eye(2), np.eye(2), array="2x2", tile=8, **design)
    accelerator = " ".join(f"--{key} {value}" for key, value in ACCELERATOR.items())
    runs = [
        *(
            f"{top} {tune}"
            for top in ("--backend model", "", accelerator)
            for tune in ("", "--tune")
        ),
        "--backend model --tune --dtype int8",
        "--backend model --tune-weights --prune 2:4",
        "--backend model --pattern",
        "--backend model --c c.npy",
        "--backend model --schedule i//8,j//8,k",
    ]
    small = "--array 2x2 --tile 8"
    commands = [f"gemm a.npz b.npz {small} {run} -o d{n}.npy" for n, run in enumerate(runs)]
    commands += [
        "tune a.npz b.npz -o schedule.json",
        "compare a.npz b.npz --engine condensed --backend model --no-area --report r.html",
    ]
    assert under_two_gibibytes(commands) == {command: [0, ""] for command in commands}
    for n, run in enumerate(runs):
        assert np.array_equal(np.load(f"d{n}.npy"), wanted) == ("--pattern" not in run)


def header(shape):
    fields = {"descr": "|i1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), fields)
    return buffer.getvalue()


def hollow(name, size, start=b""):
    """A file of zeros that takes no room on the disk."""
    with open(name, "wb") as file:  # noqa: PTH123
        file.write(start)
        file.truncate(len(start) + size)


def test_every_limit_is_refused_at_once(tmp_path):
    banner = "%%MatrixMarket matrix coordinate real general\n"
    for name, text in {
        "one.mtx": f"{banner}1 1 1\n1 1 1\n",
        "long.mtx": f"{banner}1 {K + 1} 0\n",
        "many.mtx": f"{banner}9 9 {2**33}\n1 1 1\n",
        "column.mtx": f"{banner}{2**15} 1 0\n",
        "row.mtx": f"{banner}1 {2**15} 0\n",
        "long.smtx": f"{K + 1}, 1, 0\n0\n",
        "operand.csv": f"g,{2**15},1,{2**15 + 1}\n",
        "result.csv": f"g,{2**16},{2**16},1\n",
    }.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "bomb.mtx.gz").write_bytes(gzip.compress(bytes(2**24)) * 257)
    (tmp_path / "claims.npy").write_bytes(header((2**16, 2**15)))
    with zipfile.ZipFile("claims.npz", "w") as archive:
        archive.writestr("a.npy", header((2**16, 2**15)))
    hollow("huge.npy", 2**32, header((2**16, 2**16)))
    hollow("long.npy", 2**31, header((16, 2**27)))
    hollow("huge.csv", 2**22 + 1)
    hollow("huge.json", 2**26 + 1)
    tall, wide, pixel = np.ones((2**16, 1)), np.ones((1, 2**16)), np.ones((1, 1, 1, 1))
    for name, values in {"tall": tall, "wide": wide, "pixel": pixel}.items():
        np.save(name, values)
    np.savez("result.npz", a=tall, b=wide)
    causes = {
        "gemm huge.npy one.mtx": "limit of 4,294,967,296 bytes",
        "gemm bomb.mtx.gz one.mtx": "limit of 4,294,967,296 bytes",
        "gemm claims.npy one.mtx": "claims to be 65536x32768",
        "run claims.npz": "claims to be 65536x32768",
        "gemm many.mtx one.mtx": "claims 8,589,934,592",
        "gemm long.npy one.mtx": "67,108,864",
        "gemm one.mtx long.mtx": "67,108,864",
        "gemm long.smtx one.mtx": "67,108,864",
        "conv pixel.npy pixel.npy --padding 5000": "limit of 67108864",
        "gemm tall.npy wide.npy": "limit of 2147483648",
        "tune tall.npy wide.npy": "limit of 2147483648",
        "run result.npz": "limit of 2147483648",
        "run result.csv": "limit of 2147483648",
        "gemm column.mtx row.mtx -o d.npy": "too large to store densely",
        "run huge.csv": "limit of 4,194,304 bytes",
        "run operand.csv": "limit of 1073741824",
        f"compare {2**15}x1x{2**15 + 1}": "limit of 1073741824",
        "gemm one.mtx one.mtx --schedule-file huge.json": "limit of 67,108,864 bytes",
    }
    for command, (status, complaint) in under_two_gibibytes(list(causes)).items():
        assert status == 2 and causes[command] in complaint, command


def test_an_array_past_a_limit_is_refused_before_it_is_copied():
    long = np.broadcast_to(1.0, (2**20, 2**27))
    with pytest.raises(dstc.InputError, match="limit"):
        dstc.gemm(long, long.T)


def joined_channels(size):
    nodes = [
        make_node("Conv", ["x", "w"], ["a"]),
        make_node("Relu", ["a"], ["b"]),
        make_node("Concat", ["a", "b"], ["y"], axis=1),
    ]
    return model_of(nodes, {"x": whole(1, 2, 2, 2)}, {"w": whole(size // 2, 2, 1, 1)})


def global_maximum(size):
    nodes = [make_node("Conv", ["x", "w"], ["a"]), make_node("GlobalMaxPool", ["a"], ["y"])]
    return model_of(nodes, {"x": whole(1, 2, size // 32, 32)}, {"w": whole(2, 2, 1, 1)})


@pytest.mark.parametrize("model", [joined_channels, global_maximum])
def test_the_compilers_memory_grows_linearly(model):
    def peak(size):
        onnx.save(model(size), "m.onnx")
        tracemalloc.start()
        try:
            assert not dstc.compile("m.onnx", "out")["host_nodes"]
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    _, small, large = map(peak, (64, 1024, 4096))  # the first also pays for imports
    assert large < 5 * small and large < 4096 * 2048  # 2 KiB for each channel or pixel
