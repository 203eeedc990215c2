"""One tensor of a safetensors checkpoint, named as `file.safetensors:name`.

A checkpoint in shards is named by its index, as `model.safetensors.index.json:name`.

The format's own library maps the whole file, and gives NumPy no FP8.
"""

import json
import os
import re
from difflib import get_close_matches
from math import prod
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import ml_dtypes
import numpy as np

from dstc_model.errors import InputError
from dstc_model.workloads import Array, dimensions

from .output import StrPath
from .reading import check_shape, check_size, parsing

MAX_HEADER_BYTES = 100_000_000
_ARGUMENT = re.compile(
    r"(.*?\.safetensors(?:\.index(?:\.\w+)?\.json)?)(?::(.*))?", re.IGNORECASE | re.DOTALL
)
_TYPES: dict[str, Any] = {
    "BOOL": np.bool_,
    **{f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"<f{bits // 8}" for bits in (16, 32, 64)},
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
}


class TensorName(NamedTuple):
    file: Path
    name: str | None
    """None stands for the file's only tensor."""


def tensor_name(given: StrPath) -> TensorName | None:
    """The NAME of `file.safetensors:NAME`, or None for any other path."""
    match = _ARGUMENT.fullmatch(os.fsdecode(given))
    return TensorName(Path(match[1]), match[2] or None) if match else None


def located(path: Path, name: str | None) -> TensorName:
    """The file that holds the tensor: `path` itself, or the shard that this index gives."""
    if path.suffix.lower() != ".json":
        return TensorName(path, name)
    with parsing(path, "the index of a checkpoint", limit=MAX_HEADER_BYTES):
        index = json.loads(path.read_bytes())
        if not isinstance(index, dict) or not isinstance(shards := index.get("weight_map"), dict):
            raise ValueError('it has no "weight_map"')
        name = _chosen(path, name, list(shards))
        shard = Path(shards[name])
        if shard.is_absolute() or ".." in shard.parts or not str(shard).isprintable():
            raise ValueError(f"{name!r} is in {str(shard)!r}, which is no file of its folder")
        if not (path.parent / shard).is_file():
            raise InputError(f"{path}: {name!r} is in {shard}, which is missing; put it beside it")
    return TensorName(path.parent / shard, name)


def read_tensor(path: Path, name: str | None) -> Array:
    """Only the header and that tensor are read, so the file may be of any size."""
    path, name = located(path, name)
    with parsing(path, "a safetensors file", limit=None), path.open("rb") as file:
        size = path.stat().st_size
        entries = _header(file, size)
        name = _chosen(path, name, list(entries))
        stored, shape = entries[name]["dtype"], tuple(entries[name]["shape"])
        start, end = entries[name]["data_offsets"]
        label = Path(f"{path}:{name}")
        if stored not in _TYPES:
            raise InputError(f"{label}: is of type {stored}; give one of {', '.join(_TYPES)}")
        kind = np.dtype(_TYPES[stored])
        check_shape(label, shape, least=0)
        if start < 0 or end - start != prod(shape) * kind.itemsize:
            raise ValueError(f"bytes {start} to {end} are no {dimensions(shape)} of {stored}")
        check_size(label, end - start)
        if file.tell() + end > size:
            raise ValueError(f"it ends before {name} does")
        return np.fromfile(file, kind, prod(shape), offset=start).reshape(shape)


def _header(file: BinaryIO, size: int) -> dict[str, Any]:
    """Each tensor's type, shape and place after the header."""
    length = int.from_bytes(file.read(8), "little")
    if length > min(size - 8, MAX_HEADER_BYTES):
        raise ValueError(f"it claims a header of {length:,} bytes")
    entries = json.loads(file.read(length))
    if not isinstance(entries, dict):
        raise ValueError("its header is no JSON object")
    entries.pop("__metadata__", None)
    return entries


def _chosen(path: Path, name: str | None, names: list[str]) -> str:
    if name is None and len(names) == 1:
        return names[0]
    if name is None:
        example = f", as in {path}:{names[0]}" if names else ""
        raise InputError(f"{path}: holds {len(names):,} tensors; name one{example}")
    if name not in names:
        # A name often only lacks parts, such as `model.` or the final `.weight`.
        within = [each for each in names if all(part in each for part in name.split("."))]
        nearest = get_close_matches(name, within or names, cutoff=0)
        raise InputError(f"{path}: has no tensor {name!r}; the nearest are {', '.join(nearest)}")
    return name
