"""Layer files: one product or convolution, with its operands, in a NumPy .npz archive."""

from pathlib import Path
from typing import Any

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.errors import InputError
from dstc_model.operands import CONVERSIONS
from dstc_model.workloads import Array, Conv, Gemm, Workload

from .output import StrPath, replacing
from .reading import parsing, read_archive

VERSION = 1

_OPERANDS = {Gemm: ("a", "b"), Conv: ("x", "w")}
_SUMS = {Gemm: "c", Conv: "bias"}
_SETTINGS = {Gemm: {}, Conv: {"stride": 2, "padding": 4, "dilation": 2, "groups": 1}}
"""How many numbers each setting has when written in full."""


def read_layer(path: StrPath, dtype: DType) -> Workload:
    path = Path(path)
    with parsing(path, "a layer file"):
        arrays = read_archive(path)
    try:
        kind, arrays = _classify(arrays)
        fields: dict[str, Any] = {
            key: _setting(key, arrays[key], count)
            for key, count in _SETTINGS[kind].items()
            if key in arrays
        }
        fields |= {key: arrays[key] for key in (*_OPERANDS[kind], _SUMS[kind]) if key in arrays}
        kind(**fields)  # the sizes are checked before any copy is made
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    for key in (*_OPERANDS[kind], _SUMS[kind]):
        if key in arrays:
            fields[key] = CONVERSIONS[key](arrays[key], dtype, f"{path} ({key})")
    return kind(**fields)


def write_layer(path: StrPath, workload: Workload) -> None:
    """Write a workload whose operands are dense."""
    fields = {key: value for key, value in vars(workload).items() if value is not None}
    if any(np.asarray(value).dtype.hasobject for value in fields.values()):  # NumPy would pickle it
        raise InputError(f"{path}: a layer file holds only dense arrays; make the operands dense")
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, version=VERSION, **fields)


def _classify(stored: dict[str, Array]) -> tuple[type[Workload], dict[str, Array]]:
    """The kind of layer, and its arrays under lower-case names."""
    arrays = {key.lower(): value for key, value in stored.items()}
    if (version := arrays.get("version", np.array(1))).tolist() not in range(1, VERSION + 1):
        raise InputError(f"is of version {version}, and this dstc reads {VERSION}; upgrade dstc")
    for kind, operands in _OPERANDS.items():
        if arrays.keys() >= set(operands) and len(arrays) == len(stored):
            known = [*operands, _SUMS[kind], *_SETTINGS[kind], "version", "weight_sparsity"]
            # A misspelt `strides` must not run as stride 1.
            if unknown := sorted(arrays.keys() - set(known)):
                raise InputError(f"has the unknown key {unknown[0]!r}; use {', '.join(known)}")
            return kind, arrays
    raise InputError(
        f"holds {', '.join(stored)[:80] or 'nothing'}; a layer file needs a and b, or x and w "
        "(give a lone matrix to `dstc gemm`)"
    )


def _setting(key: str, stored: Array, count: int) -> int | tuple[int, ...]:
    values = stored.ravel()[: count + 1].tolist()
    whole = stored.dtype.kind in "iuf" and all(float(value).is_integer() for value in values)
    if not whole or not values or count % len(values):
        counts = " or ".join(str(each) for each in (1, 2, 4) if each <= count)
        raise InputError(f"{key} is {values}; give {counts} whole number(s)")
    return int(values[0]) if count == 1 else tuple(map(int, values)) * (count // len(values))
