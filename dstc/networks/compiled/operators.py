"""The operators that the accelerator takes. Each makes a view, or raises `Unsuitable`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, prod
from typing import Any, NamedTuple, cast

import ml_dtypes
import numpy as np

from dstc.frontends.onnx.graph import Node
from dstc.frontends.onnx.lowering import Operands, Unsuitable, lower
from dstc.frontends.onnx.products import FORMS
from dstc_model.config.operand_types import DType
from dstc_model.network import Geometry, Pooling, Shape
from dstc_model.pruning import prune
from dstc_model.workloads import Array, Conv, Gemm

from .drafts import Draft, RealTerm, View, as_map
from .sites import Site


def _conv(site: Site) -> View:
    view, (w, steps) = site.view("a"), site.weights("b", axis=0)
    conv = _lowered(view, w, site.settings)
    if site.pruning is not None:
        conv = cast(Conv, prune(conv, site.pruning))
    source = site.drafts.source(site.drafts.shaped(view, as_map(view.shape)))
    term = RealTerm(source, conv.w, _geometry(conv), conv.groups, True, _by_filter(steps))
    shape = cast(Shape, conv.output_shape)
    draft = Draft(shape, site.drafts[source].part, (term,), _bias(site, term))
    return site.drafts.add(draft, _with_sides(view, shape))


def _matmul(site: Site) -> View:
    """A flattened map is convolved with a kernel of its own size."""
    view, settings = site.view("a"), site.settings
    b, steps = site.weights("b", axis=0 if settings.get("transB") else -1)
    if b.ndim != 2 or settings.get("transA"):
        raise Unsuitable("it is not a product of rows with one matrix of weights")
    if settings.get("transB"):
        b, steps = b.T, None if steps is None else steps.T
    rows, depth = prod(view.shape[:-1]), view.shape[-1]
    gemm = Gemm(np.broadcast_to(0, (rows, depth)), b)
    if site.pruning is not None:
        b = np.asarray(prune(gemm, site.pruning).operands[1])
    if (own := site.drafts[view.draft]).given or own.shape[0] != rows:
        view = site.drafts.shaped(view, (rows, depth, 1, 1))
    _, channels, height, width = site.drafts[view.draft].shape
    geometry = Geometry((height, width), stride=(height, width) if rows > 1 else (1, 1))
    alpha, steps = settings.get("alpha", 1), _by_filter(None if steps is None else steps.T)
    w = alpha * b.T.reshape(-1, channels, height, width)
    steps = None if steps is None else abs(alpha) * steps
    term = RealTerm(site.drafts.source(view), w, geometry, 1, True, steps)
    draft = Draft((rows, len(w), 1, 1), own.part, (term,), _bias(site, term))
    return site.drafts.add(draft, view._replace(shape=(*view.shape[:-1], len(w))))


def _bias(site: Site, term: RealTerm) -> Array | float:
    if "whole_bias" in site.names:
        unit = site.constant("a_scale").item() * site.constant("b_scale").astype(np.float64).ravel()
        bias = site.constant("whole_bias") * unit * site.settings.get("alpha", 1)
    elif "bias" in site.names:
        bias = site.constant("bias").astype(np.float64) * site.settings.get("beta", 1)
    else:
        return 0.0
    if bias.size > 1 and bias.shape not in [(len(term.w),), (1, len(term.w))]:
        raise Unsuitable("its C differs from row to row")
    return np.ravel(bias)


def _by_filter(steps: Array | None) -> Array | None:
    if steps is None:
        return None
    steps = steps.reshape(len(steps), -1)
    return steps[:, 0] if (steps == steps[:, :1]).all() else None


def _lowered(view: View, w: Array, settings: dict[str, Any]) -> Conv:
    x = np.broadcast_to(0, view.shape)
    return cast(Conv, lower("Conv", Operands(x, w), settings).workloads[""])


def _geometry(conv: Conv) -> Geometry:
    return Geometry((conv.w.shape[2], conv.w.shape[3]), conv.stride, conv.padding, conv.dilation)


def _with_sides(view: View, shape: Shape) -> View:
    return view._replace(shape=(*shape[:2], *shape[2:][4 - len(view.shape) :]))


def _pool(site: Site, largest: bool) -> View:
    """Without a kernel, it is global."""
    view, settings, drafts = site.view("a", may_be_coded=largest), site.settings, site.drafts
    if settings.get("channels_last") or view.shape[2:] == ():
        raise Unsuitable("its input is not in NCHW")
    kernel = settings.get("kernel_shape", view.shape[2:])
    taps = np.broadcast_to(1, (view.shape[1], 1, *kernel))
    conv = _lowered(view, taps, settings | {"group": len(taps)})
    (rows, bottom), (columns, right) = (_pooled_axis(conv, axis, settings) for axis in (0, 1))
    geometry = _geometry(conv)._replace(padding=(*conv.padding[:2], bottom, right))
    if not (counts := np.outer(rows, columns)).all():
        raise Unsuitable("some of its windows hold nothing but padding")
    if not (largest or drafts.integer or _holds(drafts.dtype, 1 / counts)):
        raise Unsuitable(f"1/{counts.max()} is too small a weight for {drafts.dtype}")
    source = drafts.source(drafts.shaped(view, as_map(view.shape)))
    own, shape = drafts[source], (*as_map(view.shape)[:2], len(rows), len(columns))
    draft = Draft(
        shape, own.part, pooling=Pooling(source, geometry, None if largest else 1 / counts)
    )
    if largest and own.step:
        draft = replace(draft, bounds=own.bounds, step=own.step)
    return drafts.add(draft, _with_sides(view, shape))


def _holds(dtype: DType, weights: Array) -> bool:
    """As well as it holds any number, or to eight bits."""
    precision = max(float(ml_dtypes.finfo(dtype.weight).eps) / 2, 2**-8)
    return np.allclose(weights.astype(dtype.weight).astype(float), weights, precision, 0)


def _pooled_axis(conv: Conv, axis: int, settings: dict[str, Any]) -> tuple[Array, int]:
    """How many pixels each window counts, and the padding after them that holds the last one."""
    size, stride, (before, after) = conv.x.shape[2 + axis], conv.stride[axis], conv.padding[axis::2]
    taps = np.arange(conv.w.shape[2 + axis]) * conv.dilation[axis]
    starts = np.arange(conv.output_shape[2 + axis]) * stride - before
    left_over = starts[-1] + taps[-1] + 1 < size + after
    if settings.get("ceil_mode") and left_over and starts[-1] + stride < size:
        starts = np.append(starts, starts[-1] + stride)
    seen = starts[:, None] + taps
    counted = (
        seen < size + after if settings.get("count_include_pad") else np.isin(seen, range(size))
    )
    return counted.sum(axis=1), max(after, int(seen.max()) + 1 - size)


def _mean(site: Site) -> View:
    view, axes = site.view("a"), site.constant("axes", ())
    rank = len(view.shape)
    if not len(axes) or sorted(axis % rank for axis in axes) != [*range(2, rank)]:
        raise Unsuitable("it does not average over each whole map")
    pooled = _pool(site, largest=False)
    return pooled if site.settings.get("keepdims", 1) else pooled._replace(shape=view.shape[:2])


def _by_channel(site: Site, view: View, *constants: Array) -> tuple[View, list[Array]]:
    """Constants that broadcast to the view, as a number for each of its draft's channels."""
    if any(np.broadcast_shapes(each.shape, view.shape) != view.shape for each in constants):
        raise Unsuitable("it broadcasts its input")
    if site.drafts[view.draft].given:
        view = site.drafts.shaped(view, as_map(view.shape))
    shape = site.drafts[view.draft].shape
    maps = [np.broadcast_to(each, view.shape).reshape(shape) for each in constants]
    if any((each != each[:1, :, :1, :1]).any() for each in maps):
        raise Unsuitable("its constant differs within a channel")
    return view, [each[0, :, 0, 0] for each in maps]


def _normalise(site: Site) -> View:
    view = site.view("a")
    gain, bias, mean, variance = (site.weights(role).real for role in _STATISTICS.split())
    if site.settings.get("training_mode") or gain.ndim > 1:
        raise Unsuitable("it does not use stored statistics of each channel")
    factor = gain / np.sqrt(variance + site.settings.get("epsilon", 1e-5))
    along = -1, *[1] * (len(view.shape) - 2)
    view, line = _by_channel(
        site, view, factor.reshape(along), (bias - mean * factor).reshape(along)
    )
    return site.drafts.scaled(view, *line)


_LINES: dict[tuple[str, str], Callable[[Any], tuple[Any, Any]]] = {
    **{("Add", role): lambda c: (1, c) for role in "ab"},
    **{("Mul", role): lambda c: (c, 0) for role in "ab"},
    ("Sub", "a"): lambda c: (-1, c),
    ("Sub", "b"): lambda c: (1, -c),
    ("Div", "b"): lambda c: (1 / c, 0),
}
"""By the operator and the role of its constant: the factor and the offset of its other operand."""


def _arithmetic(site: Site, operator: str) -> View:
    if "axis" in site.settings:
        raise Unsuitable("it broadcasts as before opset 7")
    for fixed, other in "ab", "ba":
        if site.is_constant(fixed) and (line := _LINES.get((operator, fixed))):
            view, (constant,) = _by_channel(site, site.view(other), site.weights(fixed).real)
            if operator == "Div" and not constant.all():
                raise Unsuitable("it divides by zero")
            return site.drafts.scaled(view, *line(constant))
    if operator != "Add":
        raise Unsuitable("it takes more than a constant for each channel")
    return _sum(site)


def _sum(site: Site) -> View:
    views = site.views()
    if len({view.shape for view in views}) > 1:
        raise Unsuitable("it broadcasts its input")
    return site.drafts.summed(views)


def _concat(site: Site) -> View:
    views, drafts = site.views(), site.drafts
    if len(views[0].shape) < 2 or site.settings.get("axis", 1) % len(views[0].shape) != 1:
        raise Unsuitable("it does not join channels")
    views = [drafts.shaped(view, as_map(view.shape)) for view in views]
    *starts, channels = np.cumsum([0, *(view.shape[1] for view in views)]).tolist()
    moves = (np.eye(channels, v.shape[1], -start) for v, start in zip(views, starts, strict=True))
    terms = tuple(
        RealTerm(drafts.source(view), move[:, :, None, None], Geometry(), 1, False)
        for view, move in zip(views, moves, strict=True)
    )
    shape = views[0].shape[0], channels, *views[0].shape[2:]
    draft = Draft(as_map(shape), drafts[views[0].draft].part, terms)
    return drafts.add(draft, views[0]._replace(shape=shape))


def _clip(site: Site, low: float = -inf) -> View:
    limits = (site.constant("min", low), site.constant("max", inf))
    low, high = (float(np.asarray(each).item()) for each in limits)
    if not (low < inf and high > -inf):
        raise Unsuitable("its bounds hold no number")
    return site.drafts.clipped(site.view("a"), low, high)


def _reshape(site: Site) -> View:
    if site.constant("training", False):
        raise Unsuitable("it is in training mode")
    return site.view("a", may_be_coded=True)._replace(shape=site.evaluate().shape)


def _same(site: Site) -> View:
    return site.view("a")


class Operator(NamedTuple):
    read: Callable[[Site], View]
    roles: str = "a"
    """Of its inputs."""
    others: str = ""
    """The roles of any number of further inputs, with # for a number."""

    def names(self, node: Node) -> dict[str, str]:
        numbered = (self.others.replace("#", str(n)) for n in range(len(node.input)))
        roles = zip(" ".join([self.roles, *numbered]).split(), node.input, strict=False)
        return {role: name for role, name in roles if name}


_STATISTICS = "gain bias mean variance"
_A, _B, _Y = "a a_scale a_zero", "b b_scale b_zero", "y_scale y_zero"
_AVERAGE, _LARGEST = (partial(_pool, largest=each) for each in (False, True))
OPERATORS = {
    **{name: Operator(_conv, FORMS[name].inputs) for name in ("Conv", "QLinearConv")},
    **{
        name: Operator(_matmul, FORMS[name].inputs)
        for name in ("Gemm", "MatMul", "QLinearMatMul", "com.microsoft.QGemm")
    },
    **dict.fromkeys(("MaxPool", "GlobalMaxPool"), Operator(_LARGEST)),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool"), Operator(_AVERAGE)),
    **{
        f"com.microsoft.QLinear{name}AveragePool": Operator(_AVERAGE, f"{_A} {_Y}")
        for name in ("", "Global")
    },
    "ReduceMean": Operator(_mean, "a axes"),
    "BatchNormalization": Operator(_normalise, f"a {_STATISTICS}"),
    **{name: Operator(partial(_arithmetic, operator=name), "a b") for name, _ in _LINES},
    "com.microsoft.QLinearAdd": Operator(partial(_arithmetic, operator="Add"), f"{_A} {_B} {_Y}"),
    "Sum": Operator(_sum, "", "#"),
    "Concat": Operator(_concat, "", "#"),
    "com.microsoft.QLinearConcat": Operator(_concat, _Y, "# #_scale #_zero"),
    "Relu": Operator(partial(_clip, low=0.0)),
    "Clip": Operator(_clip, "a min max"),
    **dict.fromkeys(("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), Operator(_reshape)),
    "Dropout": Operator(_reshape, "a ratio training"),
    "QuantizeLinear": Operator(_same, f"a {_Y}"),
    "DequantizeLinear": Operator(_same, _A),
}
