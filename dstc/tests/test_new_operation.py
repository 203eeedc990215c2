"""A new kind of operation is one class, one lowering and one reference, with no other edit."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import dstc
from dstc.frontends.onnx.operators import OPERATORS, Operator
from dstc.tests.onnx_models import in_onnxruntime, model_of, whole
from dstc.tests.test_compile import FLOAT, error
from dstc_model.compiler.buffers import PLANES
from dstc_model.compiler.lowering import LOWERINGS
from dstc_model.compiler.lowering.base import Lowering
from dstc_model.golden.graph import REFERENCES
from dstc_model.golden.reference import Reference
from dstc_model.graph.operations import Operation
from dstc_model.graph.schema import PLAIN
from dstc_model.isa.instructions import Pool


@dataclass(frozen=True, eq=False, kw_only=True)
class Maximum(Operation):
    """The largest of `count` tensors, element by element."""

    kind = "maximum"
    schema: ClassVar = {**Operation.schema, "count": PLAIN}

    count: int


class MaximumLowering(Lowering):
    """Each source's tile passes through an identity, and a POOL keeps the larger sums."""

    def reads(self):
        return dict.fromkeys(range(self.operation.count), PLANES)

    def emit(self, emitter, buffers, target):
        ((_, b),) = emitter.constants.weights(
            [("identity", np.eye(self.config.tile, dtype=np.float16))]
        )
        for strip, run in enumerate(buffers[0].runs(range(self.operation.shape[1]))):
            for word in range(target.layout.words):
                for place, source in buffers.items():
                    emitter.add(*[Pool()] * (place > 0))
                    emitter.add(b.times(source.slab(run, word), 0, transpose=not target.by_pixel))
                emitter.end_tile(self.operation, target, strip, word)


def maximum_reference(operation, operands, dtype):
    return Reference(np.max(operands, axis=0) + 0.0, products=0)


def read_max(node):
    views = node.views()
    sources = tuple(map(node.builder.source, views))
    maximum = Maximum(shape=views[0].shape, sources=sources, count=len(sources))
    return node.builder.add(maximum, views[0])


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setitem(LOWERINGS, Maximum, MaximumLowering)
    monkeypatch.setitem(REFERENCES, Maximum, maximum_reference)
    monkeypatch.setitem(OPERATORS, "Max", Operator(read_max, "", "#"))  # so that ONNX reaches it
    nodes = [
        make_node("Conv", ["x", "w"], ["a"]),
        make_node("Conv", ["x", "v"], ["b"]),
        make_node("Max", ["a", "b"], ["c"], name="maxout"),
        make_node("Relu", ["c"], ["d"]),
        make_node("Conv", ["d", "u"], ["y"], strides=[2, 2]),
    ]
    weights = {"w": whole(9, 3, 1, 1), "v": -whole(9, 3, 1, 1)[::-1], "u": whole(2, 9, 2, 2)}
    onnx.save(made := model_of(nodes, {"x": whole(1, 3, 4, 5)}, weights), tmp_path / "model.onnx")
    return made


def test_it_is_compiled_stored_verified_and_profiled(model, tmp_path):
    facts = dstc.compile(tmp_path / "model.onnx", tmp_path / "out", **FLOAT)
    assert len(facts["parts"]) == 1 and not facts["host_nodes"]
    run = dstc.run(tmp_path / "out", x := whole(1, 3, 4, 5))
    assert run.verified and error(run.output, in_onnxruntime(model, {"x": x})) < 0.001
    assert {row.name: row.cycles for row in run.layers}["maxout"] > 0


def test_its_reference_checks_it(model, tmp_path, monkeypatch):
    monkeypatch.setitem(REFERENCES, Maximum, lambda _, x, dtype: Reference(np.min(x, axis=0), 0))
    with pytest.raises(dstc.VerificationError, match="differs from the reference"):
        dstc.run(tmp_path / "model.onnx", whole(1, 3, 4, 5), backend="golden", **FLOAT)
