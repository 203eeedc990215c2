"""Layer files: one product or convolution, with its operands, in a NumPy .npz archive."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dstc_model.config import choose
from dstc_model.config.operand_types import DTYPES, FP16, DType
from dstc_model.errors import InputError
from dstc_model.operands import CONVERSIONS
from dstc_model.workloads import Array, Conv, Gemm, Workload

from .output import StrPath, replacing
from .reading import check_version, naming, parsing, read_archive

VERSION = 2
"""It adds the labels to version 1."""

_OPERANDS = {Gemm: ("a", "b"), Conv: ("x", "w")}
_SUMS = {Gemm: "c", Conv: "bias"}
_SETTINGS = {Gemm: {}, Conv: {"stride": 2, "padding": 4, "dilation": 2, "groups": 1}}
"""How many numbers each setting has when written in full."""


class Labels(NamedTuple):
    """What a file says of its layer, beside the workload."""

    name: str
    dtype: DType = FP16
    has_weights: bool = True
    """False for a product of two activations, which pruning a network passes over."""


def read_labels(path: StrPath) -> Labels:
    """Read a layer file's labels, without its operands."""
    with _opened(path, "version", *Labels._fields) as arrays:
        return _labels(path, arrays)


def read_layer(path: StrPath, dtype: DType) -> Workload:
    with _opened(path) as arrays:
        kind, own = _kind(arrays), _labels(path, arrays).dtype
        fields: dict[str, Any] = {
            key: _setting(key, arrays[key], count)
            for key, count in _SETTINGS[kind].items()
            if key in arrays
        }
        for key, side in zip(_OPERANDS[kind], own.sides, strict=True):
            fields[key] = _typed(key, arrays[key], side if "dtype" in arrays else None)
        fields[_SUMS[kind]] = arrays.get(_SUMS[kind])
        kind(**fields)  # the sizes are checked before any copy is made
    for key in (*_OPERANDS[kind], _SUMS[kind]):
        if key in arrays:
            fields[key] = CONVERSIONS[key](fields[key], dtype, f"{path} ({key})")
    return kind(**fields)


def write_layer(path: StrPath, workload: Workload, **labels: str | bool) -> None:
    """Write a workload whose operands are dense, in the oldest version that holds it."""
    fields = {key: value for key, value in vars(workload).items() if value is not None}
    if any(np.asarray(value).dtype.hasobject for value in fields.values()):  # NumPy would pickle it
        raise InputError(f"{path}: a layer file holds only dense arrays; make the operands dense")
    sides = tuple(operand.dtype for operand in workload.operands)
    if (own := next((each for each in DTYPES if each.sides == sides), FP16)) is not FP16:
        labels["dtype"] = str(own)
    for key in _OPERANDS[type(workload)]:
        if fields[key].dtype.isbuiltin == 2:  # a type of ml_dtypes, which NumPy's format lacks
            fields[key] = fields[key].view(f"V{fields[key].itemsize}")
    fields |= labels
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, version=VERSION if labels else 1, **fields)


def layer_files(folder: Path) -> list[Path]:
    """A folder's layer files, but for hidden ones, in natural order: 2 comes before 10."""

    def place(file: Path) -> list[int | str]:
        return [int(each) if each.isdecimal() else each for each in re.split(r"(\d+)", file.name)]

    files = (file for file in folder.iterdir() if file.suffix.lower() == ".npz")
    if not (found := sorted(file for file in files if not file.name.startswith("."))):
        raise InputError(f"{folder}: holds no layer files (.npz); give a folder that does")
    return sorted(found, key=place)


def own_dtype(files: Sequence[StrPath]) -> DType | None:
    """The operand type that these layer files share, if there are any."""
    firsts = {read_labels(file).dtype: file for file in reversed(files)}
    if len(firsts) > 1:
        types = " and ".join(f"{file} is {dtype}" for dtype, file in firsts.items())
        raise InputError(f"{types}; run them apart, or choose one core with --dtype")
    return next(iter(firsts), None)


@contextmanager
def _opened(path: StrPath, *only: str) -> Iterator[dict[str, Array]]:
    """The arrays under lower-case names. What is then found wrong with them names the file."""
    with parsing(Path(path), "a layer file"):
        stored = read_archive(Path(path), only)
    arrays = {key.lower(): value for key, value in stored.items()}
    check_version(path, arrays.get("version", np.array(1)).tolist(), VERSION)
    with naming(path):
        if len(arrays) < len(stored):
            raise InputError("has two keys that differ only in case; remove one")
        yield arrays


def _kind(arrays: dict[str, Array]) -> type[Workload]:
    for kind, operands in _OPERANDS.items():
        if arrays.keys() >= set(operands):
            known = [*operands, _SUMS[kind], *_SETTINGS[kind], *Labels._fields]
            known += "version", "weight_sparsity"
            # A misspelt `strides` must not run as stride 1.
            if unknown := sorted(arrays.keys() - set(known)):
                raise InputError(f"has the unknown key {unknown[0]!r}; use {', '.join(known)}")
            return kind
    raise InputError(
        f"holds {', '.join(arrays)[:80] or 'nothing'}; a layer file needs a and b, or x and w "
        "(give a lone matrix to `dstc gemm`)"
    )


def _labels(path: StrPath, arrays: dict[str, Array]) -> Labels:
    def label(key: str, default: str | bool) -> Any:
        stored, wanted = arrays.get(key, np.array(default)), type(default)
        if stored.size != 1 or type(stored.item()) is not wanted:
            raise InputError(f"{key} is {str(stored)[:40]}; give one {wanted.__name__}")
        return stored.item()

    dtype = choose(DTYPES, label("dtype", str(FP16)), "dtype")
    return Labels(label("name", Path(path).stem), dtype, label("has_weights", True))


def _typed(key: str, stored: Array, own: np.dtype[Any] | None) -> Array:
    """NumPy's format holds bfloat16 and FP8 as bytes of no type."""
    if stored.dtype.kind != "V" or stored.dtype.names:
        return stored
    if own is None:
        raise InputError(f"{key} holds bytes of no type; add the key dtype, as in dtype='bf16'")
    if stored.itemsize != own.itemsize:
        raise InputError(
            f"{key} has {stored.itemsize} byte(s) a value, unlike {own}; correct dtype"
        )
    return stored.view(own)


def _setting(key: str, stored: Array, count: int) -> int | tuple[int, ...]:
    values = stored.ravel()[: count + 1].tolist()
    whole = stored.dtype.kind in "iuf" and all(float(value).is_integer() for value in values)
    if not whole or not values or count % len(values):
        counts = " or ".join(str(each) for each in (1, 2, 4) if each <= count)
        raise InputError(f"{key} is {values}; give {counts} whole number(s)")
    return int(values[0]) if count == 1 else tuple(map(int, values)) * (count // len(values))
