"""ONNX's five multiplying operators, as the core's products and convolutions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from dstc_model.config.operand_types import FP16, INT8, DType
from dstc_model.workloads import Array, Conv, Gemm, Workload

OPERATORS = {
    "Conv": FP16,
    "Gemm": FP16,
    "MatMul": FP16,
    "ConvInteger": INT8,
    "MatMulInteger": INT8,
}

Multiply: TypeAlias = Callable[[Workload, str], Array]
"""Computes a workload whose values are still the model's. The text tells a batch's parts apart."""


@dataclass(frozen=True)
class Product:
    """One node of `OPERATORS`, with its inputs' values."""

    name: str
    operator: str
    attributes: dict[str, Any]
    first: Array
    second: Array
    bias: Array | None
    constant: tuple[bool, bool]
    """Whether each operand is the same for every input of the model, as weights are."""

    @property
    def dtype(self) -> DType:
        return OPERATORS[self.operator]

    @property
    def is_convolution(self) -> bool:
        return self.operator.startswith("Conv")

    @property
    def has_weights(self) -> bool:
        return self.constant[1] if self.is_convolution else any(self.constant)

    @property
    def obstacle(self) -> str | None:
        """Why the core cannot compute this, if it cannot."""
        if self.is_convolution and self.first.ndim > 4:
            return f"it convolves in {self.first.ndim - 2} dimensions"
        if self.dtype.floating and self.first.dtype.kind in "iu":
            return f"it multiplies {self.first.dtype} values"
        if not (self.first.size and self.second.size):
            return "an operand is empty"
        return None

    def compute(self, multiply: Multiply) -> Array:
        if self.is_convolution:
            result = self._convolve(multiply)
        elif self.operator == "Gemm":
            result = self._gemm(multiply)
        else:
            result = self._matmul(self.first, self.second, None, multiply)
        with np.errstate(over="ignore"):
            return result.astype(self.first.dtype, copy=False)

    def _convolve(self, multiply: Multiply) -> Array:
        x, w = self.first, self.second
        axes = x.ndim - 2
        stride = self.attributes.get("strides", [1] * axes)
        dilation = self.attributes.get("dilations", [1] * axes)
        pads = self._pads(stride, dilation)
        if axes == 1:  # a picture of one row
            x, w = x[:, :, None], w[:, :, None]
            stride, dilation, pads = [1, *stride], [1, *dilation], [0, pads[0], 0, pads[1]]
        top, left, bottom, right = pads
        groups = self.attributes.get("group", 1)
        conv = Conv(
            x, w, self.bias, tuple(stride), (top, left, bottom, right), tuple(dilation), groups
        )
        y = multiply(conv, "")
        return y[:, :, 0] if axes == 1 else y

    def _pads(self, stride: list[int], dilation: list[int]) -> list[int]:
        """The padding before each axis, then after each."""
        mode = self.attributes.get("auto_pad", b"NOTSET")
        if mode == b"VALID":
            return [0, 0] * len(stride)
        if mode not in (b"SAME_UPPER", b"SAME_LOWER"):
            return list(self.attributes.get("pads", [0, 0] * len(stride)))
        size, kernel = np.array(self.first.shape[2:]), np.array(self.second.shape[2:])
        total = np.maximum(0, (size - 1) // stride * stride + (kernel - 1) * dilation + 1 - size)
        before = (total + (mode == b"SAME_LOWER")) // 2
        return [*before.tolist(), *(total - before).tolist()]

    def _gemm(self, multiply: Multiply) -> Array:
        a, b = self.first, self.second
        if self.attributes.get("transA") and a.ndim > 1:
            a = a.mT
        if self.attributes.get("transB"):
            b = b.mT
        alpha, beta = (np.float32(self.attributes.get(key, 1)) for key in ("alpha", "beta"))
        c = None if self.bias is None or beta == 0 else beta * self.bias
        if alpha == 1:
            return self._matmul(a, b, c, multiply)
        # Scaling an operand instead would round it a second time.
        scaled: Array = alpha * self._matmul(a, b, None, multiply)
        return scaled if c is None else scaled + c

    def _matmul(self, a: Array, b: Array, c: Array | None, multiply: Multiply) -> Array:
        """NumPy's `c + a @ b`."""
        vector_axes = (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)
        a, b = np.atleast_2d(a), b[:, None] if b.ndim == 1 else b
        if c is not None:
            c = np.broadcast_to(c, (*a.shape[:-1], b.shape[-1]))
        if self.constant == (True, False):
            # Weights belong in B, where they are pruned. Transposing keeps the order of k.
            d = _batched(b.mT, a.mT, None if c is None else c.mT, multiply).mT
        else:
            d = _batched(a, b, c, multiply)
        return d.squeeze(vector_axes)


def subtract_zero_points(operator: str, inputs: list[Any]) -> list[Any]:
    """The operands of an integer operator as the 32-bit numbers that they stand for."""
    first, second = inputs[:2]
    first_zero, second_zero = [*inputs[2:], None, None][:2]
    if first_zero is not None and first_zero.ndim == 1 and first.ndim > 1:
        first_zero = first_zero[:, None]  # one for each row
    if second_zero is not None and operator == "ConvInteger":
        second_zero = second_zero.reshape(-1, *[1] * (second.ndim - 1))  # one for each filter
    return [
        values.astype(np.int32) - (0 if zero is None else zero)
        for values, zero in ((first, first_zero), (second, second_zero))
    ]


def _batched(a: Array, b: Array, c: Array | None, multiply: Multiply) -> Array:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (m, k), n = a.shape[-2:], b.shape[-1]
    if b.size == k * n:  # with one B, the batch is only more rows
        rows = Gemm(a.reshape(-1, k), b.reshape(k, n), None if c is None else c.reshape(-1, n))
        return multiply(rows, "").reshape(*batch, m, n)
    a, b = np.broadcast_to(a, (*batch, m, k)), np.broadcast_to(b, (*batch, k, n))
    parts = [multiply(Gemm(a[index], b[index]), str(list(index))) for index in np.ndindex(batch)]
    return np.reshape(parts, (*batch, m, n))
