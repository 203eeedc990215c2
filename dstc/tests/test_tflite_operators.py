"""Each translated operator computes what LiteRT's interpreter does, in either order of axes."""

from itertools import product

import numpy as np
import pytest
from tflite import opcode2name

import dstc
from dstc.frontends.models import load_model
from dstc.frontends.onnx.host import Host
from dstc.frontends.tflite.operators import TRANSLATIONS
from dstc.running.notes import Notes
from dstc.tests.tflite_models import FUSED, SAME, VALID, Net, assert_agree, in_litert

SHAPE = 2, 6, 7, 4
OTHER, WIDE, SHARES, SIGNED = (0.05, 11), (0.3, -20), (1 / 256, -128), (1 / 128, 0)
FLOAT, NO_UINT8, ALL = ["float32"], ["float32", "int8"], ["float32", "int8", "uint8"]


def simple(kind, *constants, **options):
    return lambda net, x: net.op(kind, x, *constants, **options)


def conv(*shape, **options):
    return lambda net, x: net.conv(x, *shape, **options)


def with_constant(kind, *shape, **options):
    return lambda net, x: net.op(kind, x, net.constant(*shape), **options)


def with_input(kind, *shape, **options):
    return lambda net, x: net.op(kind, x, net.input(*shape, coding=OTHER), **options)


def of_magnitudes(kind):
    return lambda net, x: net.op(kind, net.op("ABS", x))


def transposed(height, width, kernel, stride, padding):
    def build(net, x):
        w = net.weights(5, *kernel, 4)
        options = {"strideH": stride[0], "strideW": stride[1], "padding": padding, "coding": OTHER}
        return net.op("TRANSPOSE_CONV", [2, height, width, 5], w, x, net.bias(x, w, 5), **options)

    return build


def cut(begin, end, steps, **masks):
    return simple("STRIDED_SLICE", begin, end, steps, **{"beginMask": 0, **masks})


def resized(method, *sides, **options):
    return simple(f"RESIZE_{method}", sides, **{"alignCorners": False, **options})


def flattened_as_keras_does(net, x):
    sides, whole = net.op("SHAPE", x, dtype="int32", outType=2), {"dtype": "int32"}
    sides.quantization = sides.coding = None
    batch = net.op("STRIDED_SLICE", sides, [0], [1], [1], shrinkAxisMask=1, **whole)
    return net.op("RESHAPE", x, net.op("PACK", batch, -1, valuesCount=2, **whole))


def conv_1d(net, x):
    rows = net.op("EXPAND_DIMS", net.op("RESHAPE", x, [2, 42, 4]), -3)
    return net.op("SQUEEZE", net.conv(rows, 5, 1, 3, 4), squeezeDims=[-3])


def requantised(net, x):
    real = net.op("DEQUANTIZE", x, dtype="float32") if x.dtype.kind != "f" else x
    signed = net.op("QUANTIZE", real, dtype="int8", coding=OTHER)
    return net.op("QUANTIZE", signed, dtype="uint8")


def dequantised_weights(dtype):
    def build(net, x):
        stored = net.weights(1, 3, 3, 4, axis=3, dtype=dtype)
        return net.conv(x, 1, 3, 3, 4, w=net.op("DEQUANTIZE", stored), depthMultiplier=1)

    return build


def matmul(net, x):
    w = net.weights(5, 7, axis=None)
    return net.op("BATCH_MATMUL", x, w, adjX=True, adjY=True, coding=OTHER)


CASES = {
    "conv": (ALL, conv(5, 3, 2, 4, fused=FUSED.RELU)),
    "conv, strided": (ALL, conv(5, 3, 4, 4, stride=(2, 3), fused=FUSED.RELU_N1_TO_1)),
    "conv, dilated": (ALL, conv(5, 2, 3, 4, dilation=(3, 2), stride=(1, 2))),
    "conv, valid": (ALL, conv(5, 3, 2, 4, padding=VALID, stride=(2, 9))),
    "conv, grouped": (NO_UINT8, conv(6, 3, 3, 2)),
    "conv, 1-D": (ALL, conv_1d),
    "conv, 16 bits": (["int16"], conv(5, 3, 2, 4)),
    "depthwise": (ALL, conv(1, 3, 2, 12, depthMultiplier=3, stride=(2, 1), dilation=(1, 2))),
    "float16 weights": (FLOAT, dequantised_weights("float16")),
    "int8 weights": (FLOAT, dequantised_weights("int8")),
    "transposed, same": (NO_UINT8, transposed(12, 14, (3, 4), (2, 2), SAME)),
    "transposed, odd": (NO_UINT8, transposed(11, 21, (4, 2), (2, 3), SAME)),
    "transposed, valid": (NO_UINT8, transposed(14, 9, (3, 3), (2, 1), VALID)),
    "dense": (ALL, lambda net, x: net.dense(x, 9, 168, fused=FUSED.RELU6, coding=(0.01, -128))),
    "dense, by rows": (NO_UINT8, lambda net, x: net.dense(x, 9, 4, net.weights(9, 4))),
    "dense, kept axes": (ALL, lambda net, x: net.dense(x, 9, 4, keepNumDims=True)),
    "dense, no bias": (
        FLOAT,
        lambda net, x: net.op("FULLY_CONNECTED", x, net.weights(3, 28), None),
    ),
    "matmul": (NO_UINT8, matmul),
    "matmul of inputs": (NO_UINT8, with_input("BATCH_MATMUL", 6, 4, 3, adjX=False, coding=WIDE)),
    "average": (ALL, lambda net, x: net.pool("AVERAGE", x, 3, 4, (2, 1), SAME)),
    "largest": (
        ALL,
        lambda net, x: net.pool("MAX", x, 2, 3, (1, 2), SAME, fusedActivationFunction=2),
    ),
    "add": (ALL, with_input("ADD", *SHAPE, fusedActivationFunction=FUSED.RELU6, coding=OTHER)),
    "sub": (ALL, with_constant("SUB", 4, coding=OTHER)),
    "mul": (ALL, with_input("MUL", 7, 1, coding=WIDE)),
    "div": (FLOAT, with_constant("DIV", 6, 1, 4)),
    "pow": (FLOAT, lambda net, x: net.op("POW", net.op("EXP", x), net.constant())),
    "prelu": (ALL, with_constant("PRELU", 1, 1, 4, coding=WIDE)),
    "difference": (NO_UINT8, with_input("SQUARED_DIFFERENCE", 2, 1, 1, 4, coding=WIDE)),
    **{kind: (ALL, with_constant(kind, 4)) for kind in ("MAXIMUM", "MINIMUM")},
    **{
        kind: (ALL, simple(kind, coding=(0.02, -30)))
        for kind in ("RELU", "RELU_N1_TO_1", "RELU_0_TO_1", "RELU6", "HARD_SWISH")
    },
    **{kind: (NO_UINT8, simple(kind, coding=OTHER)) for kind in ("ABS", "ELU", "EXP", "GELU")},
    **{kind: (FLOAT, simple(kind)) for kind in ("NEG", "SQUARE")},
    **{kind: (FLOAT, of_magnitudes(kind)) for kind in ("LOG", "SQRT", "RSQRT")},
    "gelu by tanh": (FLOAT, simple("GELU", approximate=True)),
    "leaky": (ALL, simple("LEAKY_RELU", alpha=0.3, coding=OTHER)),
    "logistic": (ALL, simple("LOGISTIC", coding=SHARES)),
    "tanh": (ALL, simple("TANH", coding=SIGNED)),
    "softmax": (ALL, simple("SOFTMAX", beta=0.5, coding=SHARES)),
    "log softmax": (ALL, simple("LOG_SOFTMAX", coding=(1 / 16, 127))),
    "l2": (ALL, simple("L2_NORMALIZATION", coding=SIGNED)),
    "mean": (ALL, simple("MEAN", [1, 2], keepDims=False, coding=SIGNED)),
    "mean of rows": (ALL, simple("MEAN", [-3], keepDims=False)),
    "sum": (NO_UINT8, simple("SUM", [3, 0], keepDims=True, coding=WIDE)),
    **{kind: (ALL, simple(kind, 2, keepDims=False)) for kind in ("REDUCE_MAX", "REDUCE_MIN")},
    "arg max": (ALL, simple("ARG_MAX", -1, dtype="int64", outputType=4)),
    "arg min": (ALL, simple("ARG_MIN", [1], dtype="int32", outputType=2)),
    "quantise": (ALL, requantised),
    "cast": (["int8", "uint8"], simple("CAST", dtype="float32")),
    "reshape": (ALL, simple("RESHAPE", [4, -1, 2])),
    "reshape of old": (ALL, simple("RESHAPE", newShape=[2, 3, 14, 4])),
    "reshape by shape": (ALL, flattened_as_keras_does),
    "squeeze": (ALL, lambda net, x: net.op("SQUEEZE", net.pool("MAX", x, 6, 7), squeezeDims=[])),
    "transpose": (ALL, simple("TRANSPOSE", [2, 0, 3, 1])),
    "concatenation": (
        ALL,
        lambda net, x: net.op("CONCATENATION", x, net.input(2, 6, 7, 3), axis=-1),
    ),
    "pack": (ALL, lambda net, x: net.op("PACK", x, net.input(*SHAPE), axis=2, valuesCount=2)),
    "unpack": (ALL, simple("UNPACK", axis=-1, num=4, count=4)),
    "split": (ALL, lambda net, x: net.op("SPLIT", 3, x, numSplits=2, count=2)),
    "split by sizes": (ALL, simple("SPLIT_V", [2, -1, 1], -2, numSplits=3, count=3)),
    "slice": (ALL, simple("SLICE", [0, 1, 0, 2], [-1, 3, 7, -1])),
    "strided": (ALL, cut([1, 1, -2, 0], [0, 99, -99, 3], [1, 2, -2, 1], beginMask=1, endMask=1)),
    "shrunk": (ALL, cut([0, -1, 2, 0], [2, 0, 5, 4], [1] * 4, shrinkAxisMask=2)),
    "gather": (ALL, simple("GATHER", [[3, 0], [1, 1]], axis=-2)),
    "pad": (ALL, simple("PAD", [[0, 0], [0, 1], [2, 3], [1, 0]])),
    "pad with a value": (
        ALL,
        lambda net, x: net.op("PADV2", x, [[0, 0], [1, 2], [0, 1], [0, 0]], net.constant(1)),
    ),
    "mirror": (ALL, simple("MIRROR_PAD", [[0, 0], [2, 1], [0, 3], [0, 0]], mode=0)),
    **{
        f"{method} to {sides}, {option}": (
            ALL,
            resized(method, *sides, **{option: True} if option else {}),
        )
        for method in ("BILINEAR", "NEAREST_NEIGHBOR")
        for sides in ((12, 21), (9, 5))
        for option in ("", "alignCorners", "halfPixelCenters")
    },
    "depth to space": (
        ALL,
        lambda net, x: net.op("DEPTH_TO_SPACE", net.conv(x, 12, 1, 1, 4), blockSize=2),
    ),
    "space to depth": (
        ALL,
        lambda net, x: net.op("SPACE_TO_DEPTH", net.pool("MAX", x, 1, 2), blockSize=3),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_operator_computes_what_the_interpreter_does(name, tmp_path):
    dtypes, build = CASES[name]
    steps = 2 if "BILINEAR" in name else 1  # the interpreter's int8 kernel has shares of 10 bits
    for dtype in dtypes:
        for after_a_layer in False, True:
            net = Net(dtype)
            x = net.input(*SHAPE)
            made = build(net, net.pool("MAX", x, 1, 1) if after_a_layer else x)
            path = net.save(tmp_path / "model.tflite", *made if isinstance(made, list) else [made])
            graph = load_model(path)
            values = graph.weights | dict(zip(graph.inputs, net.inputs, strict=True))
            got = Host(graph, Notes()).run(graph.nodes, values, graph.outputs)
            assert_agree(got, in_litert(path, net.inputs), steps)


def assert_one_part(net, outputs, folder):
    facts = dstc.compile(path := net.save(folder / "model.tflite", *outputs), folder / "out")
    assert len(facts["parts"]) == 1 and not facts["host_nodes"], facts["notes"]
    run = dstc.run(folder / "out", net.inputs, backend="golden")
    assert_agree(run.outputs, in_litert(path, net.inputs), share=0.003)


IN_ONE_PART = (
    *("transposed, same", "transposed, odd", "transposed, valid", "dense, kept axes"),
    *("average", "largest", "add", "sub", "prelu", "leaky", "mean", "concatenation", "split"),
    *("pad", "NEAREST_NEIGHBOR to (12, 21), ", "NEAREST_NEIGHBOR to (12, 21), halfPixelCenters"),
)
BY_TABLE = "logistic", "tanh", "HARD_SWISH", "GELU", "ELU"


@pytest.mark.parametrize(
    ("name", "dtype"),
    [*product(IN_ONE_PART, ["float32"]), *product(IN_ONE_PART + BY_TABLE, ["int8"])],
)
def test_an_ordinary_operator_between_layers_is_compiled(name, dtype, tmp_path):
    net = Net(dtype)
    made = CASES[name][1](net, net.pool("MAX", net.input(*SHAPE), 1, 1))
    ends = [
        x if name == "mean" else net.op("MEAN", x, [1], keepDims=True)
        for x in (made if isinstance(made, list) else [made])
    ]
    assert_one_part(net, ends, tmp_path)


@pytest.mark.parametrize("dtype", NO_UINT8)
def test_keras_layers_of_one_dimension_are_one_part(dtype, tmp_path):
    """Its convolutions take a row of pixels, and its pools a column."""
    net = Net(dtype)
    x = net.conv(net.op("EXPAND_DIMS", net.input(1, 12, 3), -3), 5, 1, 3, 3)
    x = net.pool("MAX", net.op("RESHAPE", x, [1, 12, 1, 5]), 2, 1, (2, 1))
    x = net.conv(net.op("RESHAPE", x, [1, 1, 6, 5]), 4, 1, 2, 5)
    assert_one_part(net, [net.dense(net.op("RESHAPE", x, [-1, 24]), 7, 24)], tmp_path)


def test_every_operator_has_a_case_and_is_in_the_manual(request):
    used = set()
    for dtypes, build in CASES.values():
        build(net := Net(dtypes[-1]), net.input(*SHAPE))
        used |= {opcode2name(each.builtinCode) for each in net.model.operatorCodes}
    assert used == TRANSLATIONS.keys()
    manual = (request.config.rootpath / "docs" / "tflite.md").read_text()
    assert [kind for kind in TRANSLATIONS if f"`{kind}`" not in manual] == []


def test_maps_stay_in_nchw_between_layers(tmp_path):
    net = Net(np.int8)
    x = net.conv(net.input(*SHAPE), 4, 3, 3, 4)
    x = net.op("ADD", net.op("PAD", x, [[0, 0]] * 4), net.op("MUL", x, net.constant(4)))
    x = net.op("CONCATENATION", *net.op("SPLIT", 3, x, numSplits=2, count=2)[::-1], axis=3)
    graph = load_model(net.save(tmp_path / "model.tflite", conv_1d(net, net.op("RELU", x))))
    assert [n for n, node in enumerate(graph.nodes) if node.op_type == "Transpose"] == [
        1,
        len(graph.nodes) - 1,
    ]
