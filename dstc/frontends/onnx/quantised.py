"""ONNX's ways to store real numbers as small integers."""

from typing import Any, NamedTuple, Self

import ml_dtypes
import numpy as np

from dstc_model.errors import Unsuitable
from dstc_model.workloads import Array

from .graph import Node, OnnxGraph, Values, attributes


class Quantised(NamedTuple):
    """The real numbers `whole * scale`, so that a real zero is a whole one."""

    whole: Array
    scale: Array

    @classmethod
    def of(cls, stored: Array, scale: Array | None, zero: Array | None, axis: int) -> Self:
        """A vector of scales or zero points runs along `axis`."""

        def along_axis(values: Array) -> Array:
            if values.size == 1 or values.ndim > 1:
                return values.reshape(()) if values.size == 1 else values
            return values.reshape(-1, *[1] * (stored.ndim - 1 - axis % stored.ndim))

        whole = stored.astype(np.int16)
        if zero is not None:
            whole -= along_axis(zero).astype(np.int16)
        return cls(whole, np.ones((), np.float32) if scale is None else along_axis(scale))


class Dequantiser(NamedTuple):
    """The DequantizeLinear that made a value, and the Transposes after it, in order."""

    node: Node
    transposes: list[Node]


def source(graph: OnnxGraph, name: str) -> Dequantiser | None:
    transposes: list[Node] = []
    while (node := graph.makers.get(name)) and node.input and node not in transposes:
        if node.op_type != "Transpose":
            return Dequantiser(node, transposes) if node.op_type == "DequantizeLinear" else None
        transposes.insert(0, node)
        name = node.input[0]
    return None


def behind(graph: OnnxGraph, name: str, values: Values) -> Quantised | None:
    """The small integers that a float value was made from, unless they are scaled by blocks."""
    if not (found := source(graph, name)):
        return None
    stored, scale, zero = [*(values.get(each) for each in found.node.input), None][:3]
    settings = attributes(found.node)
    if stored is None or not is_narrow(stored.dtype) or settings.get("block_size"):
        return None
    whole, scale = Quantised.of(stored, scale, zero, settings.get("axis", 1))
    scale = np.broadcast_to(scale, whole.shape)
    for node in found.transposes:
        order = attributes(node).get("perm")
        whole, scale = whole.transpose(order), scale.transpose(order)
    return Quantised(whole, scale)


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """Whether this is an integer of at most 8 bits."""
    try:
        return ml_dtypes.iinfo(dtype).bits <= 8
    except ValueError:
        return False


def quantise(real: Array, scale: Array, zero: Array) -> Array:
    limits = np.iinfo(zero.dtype)
    steps = np.rint(real / scale.astype(real.dtype)) + zero
    return np.asarray(np.clip(steps, limits.min, limits.max), zero.dtype)


def dynamically(a: Array) -> dict[str, Array]:
    """DynamicQuantizeLinear: uint8 over the values' own range, widened to hold zero."""
    low, high = a.min(initial=0), a.max(initial=0)
    scale = np.asarray((high - low) / np.float32(255) if high > low else 1, np.float32)
    zero = quantise(np.asarray(-low), scale, np.zeros((), np.uint8))
    return {"a": quantise(a, scale, zero), "a_scale": scale, "a_zero": zero}


def unpack(given: dict[str, Array], settings: dict[str, Any]) -> Array:
    """MatMulNBits' weights as a real K x N matrix. A column has a scale for each block of k."""
    k, n, bits = settings["K"], settings["N"], settings.get("bits", 4)
    if 8 % bits or settings.get("weight_prepacked") or not given["b"].size:
        raise Unsuitable("its weights are not packed in the usual way")

    def fields(packed: Array) -> Array:
        shifted = packed.reshape(n, -1, 1) >> np.arange(0, 8, bits, dtype=np.uint8)
        return np.reshape(shifted & (2**bits - 1), (n, -1))

    block = given["blocks"][:k] if "blocks" in given else np.arange(k) // settings["block_size"]
    zero: Any = 2 ** (bits - 1)
    if (stored := given.get("b_zero")) is not None:
        zero = (fields(stored) if stored.dtype == np.uint8 else stored.reshape(n, -1))[:, block]
    whole = fields(given["b"])[:, :k].astype(np.float32) - zero
    return np.transpose(whole * given["b_scale"].reshape(n, -1)[:, block])
