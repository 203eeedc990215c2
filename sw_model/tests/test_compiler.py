"""Graphs in the hardware's numbers, compiled, on the golden executor and against the reference."""

import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from dstc_model.compiler import Job, compile_graph
from dstc_model.config import Config
from dstc_model.golden.graph import evaluate_graph
from dstc_model.graph.operations import (
    AveragePool,
    Convolution,
    Geometry,
    Input,
    Lookup,
    MaxPool,
    Scaling,
    Term,
)
from dstc_model.isa import instructions as isa
from dstc_model.isa.executor import effects

SMALL = {"top": "accelerator", "array": "2x2", "tile": 8, "scratchpad": 4}


class Drawer:
    """Builds a graph with random numbers, in which integer tensors have zeros other than 0."""

    def __init__(self, shape, seed=0, **design):
        self.config, self.random = Config.of(**SMALL | design), np.random.default_rng(seed)
        self.dtype = self.config.dtype
        self.graph = [Input(shape=shape, zero=self.zero())]

    def zero(self):
        return 0 if self.dtype.floating else int(self.random.choice([0, 0, 3, 100]))

    def values(self, shape, density=0.7):
        return self.random.integers(-3, 4, shape) * (self.random.random(shape) < density)

    def add(self, kind, shape, uniform=False, **fields):
        channels = 1 if uniform else shape[1]
        multiplier = self.random.integers(1, 2 if self.dtype.floating else 8, channels)
        shift = self.random.integers(3, 6, channels)
        scaling = Scaling(*(np.resize(each, shape[1]) for each in (multiplier, shift)))
        bounds = (-5, 90) if self.dtype.floating else (1, 120)
        finish = {"scaling": scaling, "zero": self.zero(), "bounds": bounds}
        self.graph.append(kind(shape=shape, **finish | fields))
        return len(self.graph) - 1

    def conv(self, source, filters, geometry=Geometry(), groups=1, first=0, density=0.7, **fields):  # noqa: B008
        shape = filters, (self.graph[source].shape[1] - first) // groups, *geometry.kernel
        w = self.values(shape, density).astype(self.dtype.weight)
        term = Term(w, geometry, groups, first_channel=first)
        shape = term.on(np.zeros(self.graph[source].shape)).output_shape
        bias = self.values(filters).astype(self.dtype.sum)
        return self.add(Convolution, shape, sources=(source,), terms=(term,), bias=bias, **fields)

    def dense(self, source, filters, **fields):
        return self.conv(source, filters, Geometry(self.graph[source].shape[2:]), **fields)

    def pool(self, source, largest):
        images, channels, height, width = self.graph[source].shape
        shape = images, channels, -(-height // 2), -(-width // 2)
        fields = {"sources": (source,), "geometry": Geometry((2, 2), (2, 2), (0, 0, 1, 1))}
        if largest:
            return self.add(MaxPool, shape, **fields)
        weights = self.random.integers(1, 4, shape[2:]).astype(self.dtype.weight)
        return self.add(AveragePool, shape, weights=weights, **fields)

    def any_layer(self, source):
        channels, pick = self.graph[source].shape[1], self.random.integers
        kernel, stride, dilation, spacing = (tuple(pick(1, n, 2).tolist()) for n in (4, 4, 3, 3))
        spacing = spacing if pick(4) == 0 else (1, 1)
        padding = tuple(((k - 1) * d + 1) // 2 for k, d in zip(kernel, dilation, strict=True)) * 2
        geometry, filters = Geometry(kernel, stride, padding, dilation, spacing), int(pick(1, 30))
        match pick(6):
            case 0:
                return self.pool(source, largest=pick(2))
            case 1:
                return self.conv(source, channels, geometry, groups=channels)
            case 2:
                return self.dense(source, filters * int(pick(1, 4)), uniform=pick(2))
        return self.conv(source, filters, geometry, first=int(pick(channels)) * int(pick(2)))

    def run(self, **options):
        """Check every output. Return the program, and the effects of its instructions."""
        sums = {0: (self.values(self.graph[0].shape) + self.graph[0].zero).astype(self.dtype.sum)}
        job = Job(compile_graph(self.graph, self.config, **options), sums)
        done = list(effects(self.config, memory := job.image.copy(), job.launch))
        for number, evaluated in enumerate(evaluate_graph(self.graph, sums, self.dtype)):
            if port := job.program.outputs.get(number):
                assert port.read(memory).tobytes() == evaluated.result.tobytes()
        return job.program, done


def kinds(done):
    return Counter(type(each.instruction) for each in done)


@pytest.mark.parametrize("seed", range(36))
def test_random_graphs_give_the_references_bits(seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, [3, 20, 14, 14]).tolist())
    dtype, tile = ["fp16", "uint8", "int8"][seed % 3], [8, 4, 16, 32][seed % 4]
    drawer = Drawer(
        shape, seed, dtype=dtype, tile=tile, scratchpad=max(tile // 2, 2) * (1 + seed % 2)
    )
    for _ in range(5):
        drawer.any_layer(max(len(drawer.graph) - int(random.integers(1, 3)), 0))
    drawer.run(tuned=seed % 5 == 0)


def test_a_few_channels_take_only_their_own_bytes():
    drawer = Drawer((1, 3, 8, 8), dtype="uint8", tile=32, scratchpad=16)
    drawer.conv(drawer.conv(0, 4, Geometry((3, 3), padding=(1,) * 4)), 2)
    program, done = drawer.run()
    assert program.inputs[0].size == 3 * 64 and program.outputs[2].size == 2 * 64
    assert sum(each.written for each in done) <= 2 * (2 * 64 + 4 * 32) + 2 * 64
    assert {each.lines for each in done if isinstance(each.instruction, isa.LoadBias)} == {1}


def test_a_stride_and_a_flattening_take_no_pass_of_their_own():
    drawer = Drawer((1, 3, 8, 8))
    drawer.dense(drawer.conv(drawer.conv(0, 8), 8, Geometry((2, 2), (2, 2))), 5)
    counts = kinds(drawer.run()[1])
    assert (counts[isa.StoreSlab], counts[isa.StorePlain]) == (64 // 8, 16 // 8 + 1)
    assert counts[isa.SpGather] and counts[isa.LoadVector]


@pytest.mark.parametrize("dtype", ["fp16", "uint8"])
def test_a_stride_with_many_weights_on_a_narrow_map_reads_phases(dtype):
    drawer = Drawer((1, 4, 13, 9), dtype=dtype, array="8x8", tile=32, scratchpad=32)
    drawer.conv(0, 300, Geometry((3, 3), (2, 2), (1,) * 4), density=1)
    assert kinds(drawer.run()[1])[isa.StoreSlab] == 2  # the 16 rows of four phases, in two words


@pytest.mark.parametrize("dtype", ["fp16", "uint8"])
def test_weights_that_do_not_fit_are_still_loaded_once(dtype):
    drawer = Drawer((1, 40, 6, 6), dtype=dtype, scratchpad=6)
    drawer.conv(0, 12, Geometry((5, 5), padding=(2,) * 4), density=1)
    _, done = drawer.run()
    weights = [e.instruction.address for e in done if getattr(e.instruction, "pad", 0) == isa.Pad.B]
    assert kinds(done)[isa.Store] and len(weights) == len(set(weights))


@pytest.mark.parametrize("uniform", [True, False])
def test_one_row_is_folded_whatever_its_scales(uniform):
    drawer = Drawer((1, 30, 1, 1), dtype="uint8")
    drawer.dense(drawer.dense(0, 75, uniform=uniform), 3)
    first, *_ = (
        e.instruction for e in drawer.run()[1] if isinstance(e.instruction, isa.LoadVector)
    )
    assert 1 << first.copies == 8


def test_one_row_reads_no_weights_for_inputs_that_a_relu_has_cleared():
    drawer = Drawer((1, 16, 1, 1), tile=32, array="8x8", scratchpad=256)
    hidden = drawer.dense(0, 512, bounds=(0, 90))
    drawer.dense(hidden, 256, density=1)
    program, done = drawer.run()
    loads = [each for each in done if isinstance(each.instruction, isa.LoadIf)]
    assert 0 < 64 * sum(each.lines for each in loads) < 0.7 * len(program.image)


def test_a_layers_first_loads_do_not_wait_for_all_of_the_last_ones_stores():
    drawer = Drawer((1, 8, 16, 16))
    drawer.conv(drawer.conv(0, 8), 8)
    program, done = drawer.run()
    first_layer = [each.instruction for each in done[: program.starts[2]]]
    stored = {each.address for each in first_layer if isinstance(each, isa.StoreSlab)}
    assert any(isinstance(each, isa.LoadAll) and each.address in stored for each in first_layer)


@pytest.mark.parametrize("dtype", ["int8", "fp8e4m3"])
def test_tables_are_looked_up_inside_and_at_the_end(dtype):
    drawer, source = Drawer((1, 5, 4, 4), dtype=dtype), 0
    for _ in range(2):
        source = drawer.conv(source, 9)
        lookup = Lookup(drawer.values(256).astype(drawer.dtype.operand), drawer.zero())
        drawer.graph[source] = replace(drawer.graph[source], lookup=lookup)
    drawer.run()


def peak_bytes(graph):
    tracemalloc.start()
    try:
        compile_graph(graph, Config.of(top="accelerator"))
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def concat(channels):
    ones = np.ones((channels // 2, 1, 1, 1), np.float16)
    terms = tuple(Term(ones, groups=len(ones), first_filter=n) for n in (0, len(ones)))
    joined = Convolution(shape=(1, channels, 2, 2), sources=(0, 0), terms=terms)
    return [Input(shape=(1, len(ones), 2, 2)), joined]


def global_maximum(pixels):
    pool = MaxPool(shape=(1, 2, 1, 1), sources=(0,), geometry=Geometry((pixels // 32, 32)))
    return [Input(shape=(1, 2, pixels // 32, 32)), pool]


@pytest.mark.parametrize("graph", [concat, global_maximum])
def test_memory_grows_linearly(graph):
    _, small, large = (peak_bytes(graph(size)) for size in (64, 512, 2048))
    assert large < 5 * small
