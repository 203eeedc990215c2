"""The operators that reshape, cut, join, pad and resize."""

from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
import tflite

from dstc_model.errors import Unsuitable
from dstc_model.workloads import Array

from .context import OperatorContext
from .writer import NCHW, OrderedValue, check_sides, in_order, plain


def reshape(op: OperatorContext) -> OrderedValue:
    """Early files have the new shape among the options."""
    x = op.real(0)
    as_input = op.has(1) and op.real(1).rank == 1
    sides = op.integers(1) if as_input else op.option("NewShapeAsNumpy").tolist()
    rest = prod(x.shape) // prod(side for side in sides if side != -1)
    return op.writer.reshaped(x, tuple(rest if side == -1 else side for side in sides), main=True)


def squeeze(op: OperatorContext) -> OrderedValue:
    x, options = op.real(0), op.operator.options
    axes = [axis for axis, side in enumerate(x.shape) if side == 1]
    if options.get("SqueezeDimsLength"):
        axes = [range(x.rank)[axis] for axis in options["SqueezeDimsAsNumpy"]]
    return _without_axes(op, x, axes)


def expand_dims(op: OperatorContext) -> OrderedValue:
    [axis] = op.integers(1)
    return _with_axis(op, op.real(0), axis)


def transpose(op: OperatorContext) -> OrderedValue:
    """A transpose needs no ONNX node, as it only renumbers the value's axes."""
    x = op.real(0)
    axes = [range(x.rank)[axis] for axis in op.integers(1)]
    if sorted(axes) != [*range(x.rank)]:
        raise ValueError(f"{axes} is no order of {x.rank} axes")
    return x._replace(shape=in_order(x.shape, axes), order=tuple(map(axes.index, x.order)))


def shape(op: OperatorContext) -> OrderedValue:
    return op.writer.constant(np.array(op.real(0).shape, op.operator.outputs[0].dtype))


def concatenation(op: OperatorContext) -> OrderedValue:
    parts = op.aligned(*range(len(op.operator.inputs)))
    return op.node("Concat", *parts, axis=parts[0].axis(op.option("Axis")))


def pack(op: OperatorContext) -> OrderedValue:
    axis = op.option("Axis")
    parts = [_with_axis(op, op.real(place), axis) for place in range(len(op.operator.inputs))]
    parts = [op.writer.ordered(part, parts[0].order) for part in parts]
    return op.node("Concat", *parts, axis=parts[0].axis(axis))


def unpack(op: OperatorContext) -> list[OrderedValue]:
    x = op.real(0)
    axis = range(x.rank)[op.option("Axis")]
    parts = _pieces(op, x, axis, [1] * len(op.operator.outputs))
    return [_without_axes(op, part, [axis]) for part in parts]


def split(op: OperatorContext) -> list[OrderedValue]:
    [axis], [x], count = op.integers(0), op.aligned(1), len(op.operator.outputs)
    return _pieces(op, x, axis, [x.shape[axis] // count] * count)


def split_v(op: OperatorContext) -> list[OrderedValue]:
    [x], sizes, [axis] = op.aligned(0), op.integers(1), op.integers(2)
    rest = x.shape[axis] - sum(size for size in sizes if size != -1)
    return _pieces(op, x, axis, [rest if size == -1 else size for size in sizes])


def slice_by_size(op: OperatorContext) -> OrderedValue:
    [x] = op.aligned(0)
    by_axis = zip(x.shape, op.integers(1), op.integers(2), strict=True)
    spans = [range(start, side if size == -1 else start + size) for side, start, size in by_axis]
    return _sliced(op, x, dict(enumerate(spans)))


def strided_slice(op: OperatorContext) -> OrderedValue:
    if any(map(op.option, ("EllipsisMask", "NewAxisMask", "Offset"))):
        raise Unsuitable("it has an ellipsis, new axes or ends that are offsets")
    [x], spans, shrunk = op.aligned(0), {}, []
    for axis, (begin, end, step) in enumerate(zip(*map(op.integers, (1, 2, 3)), strict=True)):
        no_begin, no_end, shrinks = (
            op.option(f"{mask}Mask") >> axis & 1 for mask in ("Begin", "End", "ShrinkAxis")
        )
        whole = range(x.shape[axis])
        spans[axis] = whole[None if no_begin else begin : None if no_end else end : step]
        if shrinks:
            spans[axis] = whole[0 if no_begin else begin :][:1]
            shrunk.append(axis)
    return _without_axes(op, _sliced(op, x, spans), shrunk)


def gather(op: OperatorContext) -> OrderedValue:
    if op.option("BatchDims"):
        raise Unsuitable("it has batch dimensions")
    x, indices = op.plain(0), op.plain(1)
    order = plain(x.rank + indices.rank - 1)
    return op.node("Gather", x, indices, axis=x.axis(op.option("Axis")), order=order)


def pad(op: OperatorContext) -> OrderedValue:
    [x] = op.aligned(0)
    filler = [op.writer.reshaped(op.real(2), ())] if op.has(2) else []
    return op.node("Pad", x, _pads(op, x), *filler)


def mirror_pad(op: OperatorContext) -> OrderedValue:
    if op.option("Mode") != tflite.MirrorPadMode.REFLECT:
        raise Unsuitable("its mode is not REFLECT")
    [x] = op.aligned(0)
    return op.node("Pad", x, _pads(op, x), mode="reflect")


def resize_bilinear(op: OperatorContext) -> OrderedValue:
    x, sizes, mode = _resizing(op)
    settings: dict[str, Any] = {"mode": "linear", "coordinate_transformation_mode": mode}
    return op.node("Resize", x, None, None, np.array(sizes[2:]), axes=[2, 3], **settings)


def resize_nearest(op: OperatorContext) -> OrderedValue:
    x, sizes, mode = _resizing(op)
    factors, left_over = np.divmod(sizes, in_order(x.shape, NCHW))
    if mode != "align_corners" and not left_over.any():
        settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return op.node("Resize", x, None, factors.astype(np.float32), mode="nearest", **settings)
    # Resize would break ties in another way, so the pixels are picked as the interpreter does.
    for axis, old, new in zip((2, 3), x.shape[1:3], sizes[2:], strict=True):
        corners = mode == "align_corners" and new > 1
        centres = np.arange(new, dtype=np.float32) + 0.5 * (mode == "half_pixel")
        places = centres * (np.float32(old - corners) / np.float32(new - corners)) + 0.5 * corners
        x = op.node("Gather", x, np.minimum(places.astype(np.int64), old - 1), axis=axis)
    return x


def blocks(op: OperatorContext, operator: str) -> OrderedValue:
    """DEPTH_TO_SPACE and SPACE_TO_DEPTH."""
    check_sides([size := op.option("BlockSize"), size])
    y = op.node(operator, x := op.real(0, NCHW), blocksize=size)
    if prod(y.shape) != prod(x.shape):
        raise ValueError(f"its input does not divide into blocks of {size}")
    return y


def _with_axis(op: OperatorContext, x: OrderedValue, axis: int) -> OrderedValue:
    place = range(x.rank + 1)[axis]
    return op.writer.reshaped(x, (*x.shape[:place], 1, *x.shape[place:]))


def _without_axes(op: OperatorContext, x: OrderedValue, axes: list[int]) -> OrderedValue:
    return op.writer.reshaped(x, tuple(side for n, side in enumerate(x.shape) if n not in axes))


def _pieces(
    op: OperatorContext, x: OrderedValue, axis: int, sizes: list[int]
) -> list[OrderedValue]:
    if sum(sizes) != x.shape[axis]:
        raise ValueError(f"its pieces do not add up to {x.shape[axis]}")
    return [_sliced(op, x, {axis: range(*ends)}) for ends in pairwise(accumulate([0, *sizes]))]


def _sliced(op: OperatorContext, x: OrderedValue, spans: dict[int, range]) -> OrderedValue:
    cuts = []
    for axis, span in spans.items():
        whole = range(x.shape[axis])
        if not (span and span[0] in whole and span[-1] in whole):
            raise ValueError("a slice is empty, or lies outside its input")
        if span != whole:  # a backward range ends at -1, which to ONNX is the last place
            stop = span.stop if span.stop >= 0 else -len(whole) - 1
            cuts.append((span.start, stop, x.axis(axis), span.step))
    return op.node("Slice", x, *np.array(cuts, np.int64).T) if cuts else x


def _pads(op: OperatorContext, x: OrderedValue) -> Array:
    pairs = np.array(op.integers(1), np.int64).reshape(x.rank, 2)
    if (pairs < 0).any():
        raise ValueError("its padding is negative")
    return pairs[[*x.order]].T.ravel()


def _resizing(op: OperatorContext) -> tuple[OrderedValue, list[int], str]:
    """The map, its new sides in NCHW, and ONNX's name for the way that its pixels line up."""
    x, (height, width) = op.real(0, NCHW), op.integers(1)
    check_sides(sizes := [x.shape[0], x.shape[3], height, width])
    corners, halves = map(op.operator.options.get, ("AlignCorners", "HalfPixelCenters"))
    if corners and halves:
        raise ValueError("it aligns both the corners and the centres")
    return x, sizes, "align_corners" if corners else "half_pixel" if halves else "asymmetric"
