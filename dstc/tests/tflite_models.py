"""Making small TFLite files, and running them on LiteRT's interpreter."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
FUSED = schema.ActivationFunctionType
STEP = 1 / 32
"""Of an input, whose values lie within about 4."""

_OPTIONS = {
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "BATCH_MATMUL": "BatchMatMul",
    "L2_NORMALIZATION": "L2Norm",
    **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D"), "Pool2D"),
    **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"), "Reducer"),
}
"""Where the name of an operator's options is not its own."""


class Net:
    """A model whose activations have one type. A `coding` is a scale and an int8 zero point."""

    def __init__(self, dtype):
        self.dtype, self.random = np.dtype(dtype), np.random.default_rng(0)
        self.graph = schema.SubGraphT(tensors=[], inputs=[], operators=[])
        self.model = schema.ModelT(3, [], [self.graph], buffers=[schema.BufferT()])
        self.inputs = []

    def tensor(self, dtype, shape=(), coding=None, axis=0, data=None, name=None):
        dtype, number = np.dtype(dtype), len(self.graph.tensors)
        kind = getattr(schema.TensorType, dtype.name.upper())
        tensor = schema.TensorT([*shape], kind, name=name or f"t{number}")
        if coding and dtype.kind != "f":
            scale = np.ravel(coding[0]).tolist()
            zero = {"uint8": coding[1] + 128, "int8": coding[1]}.get(dtype.name, 0)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scale, zeroPoint=[zero] * len(scale), quantizedDimension=axis
            )
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT(np.frombuffer(data.tobytes(), np.uint8)))
        tensor.number, tensor.dtype, tensor.coding = number, dtype, coding
        self.graph.tensors.append(tensor)
        return tensor

    def values(self, shape, dtype):
        if np.dtype(dtype).kind == "f":
            return self.random.uniform(-4, 4, shape).astype(dtype)
        low = 0 if dtype == np.uint8 else -127
        return self.random.integers(low, low + 255, shape).astype(dtype)

    def input(self, *shape, coding=(STEP, -9), dtype=None, values=None, name=None):
        """A batch of -1 is open."""
        signature, shape = shape, [*map(abs, shape)]
        tensor = self.tensor(dtype or self.dtype, shape, coding, name=name)
        tensor.shapeSignature = signature
        self.graph.inputs.append(tensor.number)
        self.inputs.append(self.values(shape, tensor.dtype) if values is None else values)
        return tensor

    def constant(self, *shape, coding=(STEP, -9)):
        return self.tensor(self.dtype, shape, coding, data=self.values(shape, self.dtype))

    def weights(self, *shape, axis=0, dtype=None):
        """int8 ones have a scale for each place along `axis`, unless it is None."""
        dtype = np.dtype(dtype or (np.int8 if self.dtype == np.int16 else self.dtype))
        data = self.values(shape, dtype)
        size = 0.4 / np.sqrt(data.size / shape[axis or 0])
        if dtype.kind == "f":
            return self.tensor(dtype, shape, data=(data * size).astype(dtype))
        if dtype == np.uint8 or axis is None:
            return self.tensor(dtype, shape, (size * STEP, -7 * (dtype == np.uint8)), data=data)
        scales = size * STEP * self.random.uniform(0.5, 1, shape[axis])
        return self.tensor(dtype, shape, (scales, 0), axis, data)

    def bias(self, x, w, filters):
        real = self.random.uniform(-1, 1, filters)
        if x.dtype.kind == "f":
            return self.tensor(np.float32, [filters], data=real.astype(np.float32))
        unit = x.coding[0] * np.asarray(w.coding[0])
        whole = (real / unit).astype(np.int64 if x.dtype == np.int16 else np.int32)
        return self.tensor(whole.dtype, [filters], (unit, 0), data=whole)

    def op(self, kind, *inputs, coding=None, dtype=None, count=1, name=None, **options):
        """Its result is by default coded as its first activation. Numbers become constants."""
        coding = coding or next((x.coding for x in inputs if getattr(x, "coding", None)), None)
        made = [self.tensor(dtype or self.dtype, coding=coding, name=name) for _ in range(count)]
        code = getattr(schema.BuiltinOperator, kind)
        self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), builtinCode=code))
        operator = schema.OperatorT(len(self.graph.operators), [*map(self._number, inputs)])
        operator.outputs = [each.number for each in made]
        if options:
            table = _OPTIONS.get(kind, kind.title().replace("_", "")) + "Options"
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, f"{table}T")(**options)
        self.graph.operators.append(operator)
        return made[0] if count == 1 else made

    def conv(self, x, *shape, w=None, stride=(1, 1), dilation=(1, 1), fused=0, **options):
        """The weights are OHWI, or 1HWO with a `depthMultiplier`."""
        depthwise = "depthMultiplier" in options
        w = w or self.weights(*shape, axis=3 * depthwise)
        options = {"padding": SAME, "coding": (0.04, 5), **options}
        options |= {"strideH": stride[0], "strideW": stride[1], "fusedActivationFunction": fused}
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        bias = self.bias(x, w, shape[3 * depthwise])
        return self.op("DEPTHWISE_" * depthwise + "CONV_2D", x, w, bias, **options)

    def dense(self, x, filters, depth, w=None, fused=0, **options):
        w = w or self.weights(filters, depth, axis=None)
        options = {"coding": (0.05, -3), "fusedActivationFunction": fused, **options}
        return self.op("FULLY_CONNECTED", x, w, self.bias(x, w, filters), **options)

    def pool(self, kind, x, height, width, stride=(1, 1), padding=VALID, **options):
        options |= {"filterHeight": height, "filterWidth": width, "padding": padding}
        return self.op(f"{kind}_POOL_2D", x, strideH=stride[0], strideW=stride[1], **options)

    def save(self, path, *outputs):
        self.graph.outputs = [each.number for each in outputs]
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path

    def _number(self, given):
        if given is None:
            return -1
        if not isinstance(given, schema.TensorT):
            given = self.tensor(np.int32, np.shape(given), data=np.array(given, np.int32))
        return given.number


def in_litert(path, inputs):
    """Each output by name, from the reference kernels."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    given = [*zip(interpreter.get_input_details(), inputs, strict=True)]
    for port, values in given:
        interpreter.resize_tensor_input(port["index"], values.shape)
    interpreter.allocate_tensors()
    for port, values in given:
        interpreter.set_tensor(port["index"], values)
    interpreter.invoke()
    ports = interpreter.get_output_details()
    return {port["name"]: interpreter.get_tensor(port["index"]) for port in ports}


def assert_agree(got, wanted, steps=1, share=1e-5):
    """Quantised outputs within `steps`, and float ones within a `share` of the largest."""
    assert got.keys() == wanted.keys()
    for name, values in wanted.items():
        assert (got[name].shape, got[name].dtype) == (values.shape, values.dtype)
        assert np.ptp(values.astype(float)) > 0, "the case shows nothing"
        tolerance = steps * (values.itemsize <= 2)
        if values.dtype.kind == "f":
            tolerance = share * np.abs(values).max()
        np.testing.assert_allclose(got[name].astype(float), values, rtol=0, atol=tolerance)
