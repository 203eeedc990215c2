"""Codecs, from which each kind of operation declares how it is stored: as JSON, beside arrays."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np


class Codec(NamedTuple):
    """Both directions also get the bytes of the arrays, which lie one after another."""

    write: Callable[[Any, bytearray], Any]
    read: Callable[[Any, bytes], Any]


Schema: TypeAlias = Mapping[str, Codec]
"""The attributes that are stored, each under its own name."""


def _write_array(values: Any, arrays: bytearray) -> list[Any]:
    arrays += values.tobytes()
    return [len(arrays) - values.nbytes, values.dtype.name, values.shape]


def _read_array(entry: list[Any], arrays: bytes) -> Any:
    start, dtype, shape = entry
    return np.frombuffer(arrays, dtype, prod(shape), start).reshape(shape).copy()


PLAIN = Codec(lambda value, _: value, lambda stored, _: stored)
REAL = Codec(lambda value, _: repr(float(value)), lambda stored, _: float(stored))
"""As text, since JSON has no infinity."""
ARRAY = Codec(_write_array, _read_array)
"""Little-endian. The JSON has its offset, type and shape."""


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value, arrays: None if value is None else codec.write(value, arrays),
        lambda stored, arrays: None if stored is None else codec.read(stored, arrays),
    )


def tuple_of(codec: Codec) -> Codec:
    return Codec(
        lambda values, arrays: [codec.write(each, arrays) for each in values],
        lambda stored, arrays: tuple(codec.read(each, arrays) for each in stored),
    )


def record(make: Callable[..., Any], schema: Schema) -> Codec:
    """A JSON object, from which `make` gets keyword arguments."""
    fields = schema.items()
    return Codec(
        lambda value, arrays: {k: codec.write(getattr(value, k), arrays) for k, codec in fields},
        lambda stored, arrays: make(**{k: codec.read(stored[k], arrays) for k, codec in fields}),
    )


INTEGERS = tuple_of(PLAIN)
