"""Making small ONNX models, and running them on dstc and on onnxruntime."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import helper, numpy_helper

import dstc

FAULTS = Path(__file__).parent / "faults"


def whole(*shape, dtype=np.float32, low=-4, high=4):
    """Whole numbers, with which FP16 operands give exact results."""
    return np.random.default_rng(shape).integers(low, high, shape, endpoint=True).astype(dtype)


def any_bytes(kind, *shape):
    return whole(*shape, dtype=kind, low=np.iinfo(kind).min, high=np.iinfo(kind).max)


def declared(name, values):
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    return helper.make_tensor_value_info(name, kind, values.shape)


def model_of(nodes, inputs, weights, opset=17):
    """Its output is `y`. Neither that nor any value between the nodes has a type."""
    stored = [numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items()]
    given = [declared(name, values) for name, values in inputs.items()]
    graph = helper.make_graph(nodes, "test", given, [onnx.ValueInfoProto(name="y")], stored)
    others = [helper.make_opsetid(each, 1) for each in {node.domain for node in nodes} if each]
    opsets = [helper.make_opsetid("", opset), *others]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run(model, inputs, **options):
    with TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, "model.onnx"))
        return dstc.run(path, input=inputs, **{"backend": "model"} | options)


def in_onnxruntime(model, inputs):
    """The first output of a plain session, or None if there is none."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return session.run(None, inputs)[0]
    except Exception:
        return None


def assert_within_fp16(got, wanted):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=2e-3 * np.abs(wanted).max(initial=1))
