"""A node's operands, as weights in real numbers or as views."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from dstc_model.errors import Unsuitable
from dstc_model.graph.builder import GraphBuilder
from dstc_model.graph.views import Coding, View
from dstc_model.workloads import Array

from . import quantised
from .graph import Node, OnnxGraph, Values, attributes, writes
from .host import Host


class RealWeights(NamedTuple):
    real: Array
    steps: Array | None
    """Of each weight, if they are quantised."""


@dataclass(frozen=True)
class NodeContext:
    """Operands go by roles, as `a` and `b`. One with an `a_scale` is dequantised first."""

    graph: OnnxGraph
    node: Node
    names: dict[str, str]
    values: Values
    constants: set[str]
    """Of any other value, only the shape and the type have a meaning."""
    builder: GraphBuilder
    view_of: Callable[[str, Coding | None], View]
    host: Host

    @cached_property
    def settings(self) -> dict[str, Any]:
        return attributes(self.node)

    def evaluate(self, **given: Array) -> list[Array]:
        """The node's outputs on the host, with these operands in place of its own."""
        values = self.values | {self.names[role]: each for role, each in given.items()}
        return [*self.host.run([self.node], values, writes(self.node)).values()]

    def is_constant(self, role: str) -> bool:
        return self.names[role] in self.constants

    def constant(self, role: str, default: Any = None) -> Any:
        """A constant operand, which older operator sets may give as an attribute."""
        if role not in self.names:
            return self.settings.get(role, default)
        if not self.is_constant(role):
            raise Unsuitable(f"{self.names[role]!r} depends on the model's input")
        return self.values[self.names[role]]

    def weights(self, role: str, axis: int = -1) -> RealWeights:
        stored = self.constant(role)
        if f"{role}_scale" in self.names:
            scale, zero = (self.constant(f"{role}_{each}") for each in ("scale", "zero"))
            found: quantised.Quantised | None = quantised.Quantised.of(stored, scale, zero, axis)
        else:
            found = quantised.behind(self.graph, self.names[role], self.values)
        if not found:
            return RealWeights(stored.astype(np.float64), None)
        steps = np.broadcast_to(found.scale.astype(np.float64), stored.shape)
        return RealWeights(found.whole * steps, steps)

    def view(self, role: str, may_be_coded: bool = False, only_moved: bool = False) -> View:
        """Integers that are `only_moved` need no coding, as an input's before it is dequantised."""
        if self.is_constant(role):
            raise Unsuitable(f"its constant {self.names[role]!r} stands where an activation must")
        if f"{role}_scale" not in self.names:
            view = self.view_of(self.names[role], None)
            if view.dtype.kind in "iu" and not (only_moved or (may_be_coded and view.coding)):
                raise Unsuitable(f"it computes with {view.dtype} values")
            return view
        coding = self.coding(role, self.values[self.names[role]].dtype)
        if (view := self.view_of(self.names[role], coding)).coding != coding:
            raise Unsuitable("its input was quantised with another scale")
        return view._replace(dtype=self.constant(f"{role}_scale").dtype, coding=None)

    def views(self, may_be_coded: bool = False) -> list[View]:
        roles = (role for role in self.names if not role.endswith(("_scale", "_zero")))
        return [self.view(role, may_be_coded) for role in roles]

    def along(self, view: View, axis: int, change: Callable[[View], View]) -> View:
        """Change a tensor as one whose channels come second, where it has them on this axis."""
        axis %= len(view.shape)
        return self.builder.moved(change(self.builder.moved(view, axis, 1)), 1, axis)

    def output(self, view: View) -> View:
        """The node's result, which is quantised if the node has a `y_scale`."""
        if "y_scale" not in self.names:
            return view
        coding = self.coding("y")
        view = self.builder.clipped(view, *coding.bounds, coding.scale)
        return view._replace(dtype=np.dtype(coding.dtype), coding=coding)

    def coding(self, role: str, dtype: np.dtype[Any] | None = None) -> Coding:
        scale, zero = (self.constant(f"{role}_{each}") for each in ("scale", "zero"))
        if zero is None and self.node.op_type == "QuantizeLinear":
            kind = self.settings.get("output_dtype") or TensorProto.UINT8
            zero = np.zeros((), helper.tensor_dtype_to_np_dtype(kind))
        elif zero is None:
            zero = np.zeros((), self.evaluate()[0].dtype if dtype is None else dtype)
        if scale.size > 1 or not 0 < scale.item() < np.inf:
            raise Unsuitable("its activations do not have one positive scale")
        if zero.dtype not in (np.int8, np.uint8):
            raise Unsuitable(f"its activations are quantised to {zero.dtype}")
        return Coding(float(scale.item()), int(zero.item()), zero.dtype.name)
