import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import dstc
from dstc.files.arrays import read_array

W = np.float32([[1.5, 0, -2], [0, 0.25, 3]])
MODEL = "--backend", "model"
NAME = "model.layers.0.mlp/up.weight"


def checkpoint(tensors, path="m.safetensors", gap=0, **changes):
    """`gap` bytes, which take no room on the disk, come before the tensors."""
    header, start = {"__metadata__": {"format": "pt"}}, gap
    for name, (kind, values) in tensors.items():
        offsets = [start, start := start + values.nbytes]
        header[name] = {"dtype": kind, "shape": values.shape, "data_offsets": offsets} | changes
    text = json.dumps(header).encode() + b"  "
    with Path(path).open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.seek(gap, 1)
        file.writelines(values.tobytes() for _, values in tensors.values())


@pytest.fixture(autouse=True)
def usual(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = "BF16", W.astype(ml_dtypes.bfloat16)
    checkpoint({"x": ("F32", W.T), NAME: weights, "lm_head.weight": weights})


@pytest.mark.parametrize(
    ("kind", "held"),
    [
        *{"F64": "f8", "F16": "f2", "I8": "i1", "I64": "i8", "BF16": "bfloat16"}.items(),
        *{"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2"}.items(),
    ],
)
def test_a_tensor_of_a_checkpoint_past_the_limit_on_files(kind, held):
    checkpoint({"w": (kind, (4 * W).astype(held))}, gap=2**33)
    for name in "m.safetensors:w", "m.safetensors":
        np.testing.assert_array_equal(read_array(name).values.astype(np.float32), 4 * W)


def test_every_command_takes_a_tensor(cli):
    operands = f"m.safetensors:{NAME}", "m.safetensors:x"
    assert cli("gemm", *operands, "--dtype", "bf16", "-o", "d.npy", *MODEL).status == 0
    np.testing.assert_array_equal(np.load("d.npy"), W @ W.T)
    assert cli("tune", *operands).status == 0
    for study in dstc.compare, dstc.sweep:
        [point] = study(*operands, engine="decoupled", backend="model", area=False).points
        assert point.run.useful_macs == ((W != 0).astype(int) @ (W.T != 0)).sum()
    Path("link.npy").symlink_to("m.safetensors")
    assert cli("gemm", *operands, "-o", "link.npy").refused("m.safetensors, an input")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("m.safetensors:lm_haed.weight", "nearest are lm_head.weight"),
        ("m.safetensors:up", f"nearest are {NAME}"),
        ("m.safetensors:0.weight", f"nearest are {NAME}"),
        ("m.safetensors", "3 tensors; name one, as in m.safetensors:x"),
        ("n.safetensors:x", "n.safetensors: no such file"),
    ],
)
def test_a_wrong_name_gets_the_nearest(cli, given, words):
    assert cli("gemm", given, "m.safetensors:x").refused(words)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dtype": "F4"}, "of type F4"),
        ({"shape": [3, 3]}, "are no 3x3 of F32"),
        ({"shape": [-2, -3]}, "claims to be"),
        ({"shape": "ab"}, "cannot be read"),
        ({"data_offsets": [-8, 16]}, "bytes -8 to 16"),
        ({"data_offsets": [8, 32]}, "ends before w"),
        ({"shape": [2**16, 2**16], "data_offsets": [0, 2**34]}, "limit"),
    ],
)
def test_a_header_that_lies_is_refused(changes, cause):
    checkpoint({"w": ("F32", W)}, **changes)
    with pytest.raises(dstc.InputError, match=f"m.safetensors.*{cause}"):
        read_array("m.safetensors:w")


def test_a_truncated_checkpoint_is_refused():
    whole = Path("m.safetensors").read_bytes()
    for length in range(0, len(whole), 5):
        Path("m.safetensors").write_bytes(whole[:length])
        with pytest.raises(dstc.InputError, match=r"m\.safetensors"):
            read_array("m.safetensors:lm_head.weight")


INDEX = "model.safetensors.index.json"


def sharded(**weight_map):
    Path(INDEX).write_text(json.dumps({"metadata": {"total_size": 0}, "weight_map": weight_map}))


def test_a_checkpoint_in_shards(cli):
    checkpoint({"w": ("F32", 2 * W)}, "second.safetensors")
    sharded(x="m.safetensors", w="second.safetensors", other="absent.safetensors")
    operands = f"{INDEX}:w", f"{INDEX}:x"
    assert cli("gemm", *operands, "-o", "d.npy", *MODEL).status == 0
    np.testing.assert_array_equal(np.load("d.npy"), 2 * W @ W.T)
    assert cli("compare", *operands, "--engine", "dense", "--no-area", *MODEL).status == 0
    Path("link.npy").symlink_to("second.safetensors")
    assert cli("gemm", *operands, "-o", "link.npy").refused("second.safetensors, an input")


@pytest.mark.parametrize(
    ("weight_map", "words"),
    [
        ({"xx": "m.safetensors"}, "nearest are xx"),
        ({"x": "absent.safetensors"}, "absent.safetensors, which is missing"),
        ({"x": "../m.safetensors"}, "no file of its folder"),
        ({"x": "/m.safetensors"}, "no file of its folder"),
        ({"x": 1}, "cannot be read"),
        ({"x": INDEX}, "cannot be read as a safetensors file"),
    ],
)
def test_a_wrong_index_is_refused(cli, weight_map, words):
    sharded(**weight_map)
    assert cli("gemm", f"{INDEX}:x", "m.safetensors:x").refused(INDEX, words)


def test_numpys_file_of_bfloat16_is_refused_with_a_remedy(cli):
    np.save("w.npy", W.astype(ml_dtypes.bfloat16))
    assert cli("gemm", "w.npy", "m.safetensors:x").refused("w.npy", "as float32")
