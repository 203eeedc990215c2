"""The C runtime without an accelerator: its conversions against Python's, and its barriers."""

import ctypes
import subprocess
from itertools import permutations
from math import inf, prod

import numpy as np
import pytest

from dstc.frontends.parts import ModelPart, Tensor
from dstc.networks.compiled.model import CompiledModel
from dstc.networks.compiled.sources import c_sources
from dstc.tests.test_runtime import cc
from dstc_model.compiler import Program
from dstc_model.compiler.buffers import PlainBuffer
from dstc_model.compiler.layout import Layout
from dstc_model.config import Config
from dstc_model.config.operand_types import DTYPES
from dstc_model.graph.operations import Input
from dstc_model.graph.views import Coding
from dstc_model.isa.registers import Launch

SMALL, LARGE = (2, 3, 5, 7), (2, 3, 200, 300)
NOT_QUANTISED = 10
CALLS = """
#include "dstc_model.h"
#define CALL(name, side, ...)                                              \\
    int name(void *memory, int port, void *values) {                       \\
        dstc_rt_device device = {.memory = memory}, *d = &device;          \\
        const dstc_rt_tensor *t = &dstc_model.parts[0].side[port];         \\
        return (int)(__VA_ARGS__);                                         \\
    }
CALL(write_real, inputs, dstc_rt_write_checked_input(d, t, values))
CALL(write_quantised, inputs, dstc_rt_write_quantised(d, t, values))
CALL(read_real, outputs, dstc_rt_read_output(d, t, values), 0)
CALL(read_quantised, outputs, dstc_rt_read_quantised(d, t, values))
"""


class Ports:
    """A model of nothing but ports, each of which is both an input and an output."""

    def __init__(self, folder, dtype):
        self.folder, self.config = folder, Config.of(top="accelerator", dtype=dtype.name)
        self.graph, self.tensors, self.buffers = [], [], {}

    def add(self, shape, axes=(0, 1, 2, 3), by_pixel=False, rounded=True, coding=None, **fields):
        number, sides = len(self.graph), tuple(shape[axis] for axis in axes)
        self.graph.append(operation := Input(shape=shape, **fields))
        own_type = coding.dtype if coding else "float32"
        self.tensors.append(Tensor("x", sides, own_type, coding, number, axes))
        layout, own = Layout.of(shape, 32), {"rounded": rounded, "bounds": operation.bounds}
        self.buffers[number] = PlainBuffer(self.config, layout, by_pixel, address=64, **own)
        return number

    def write_sources(self):
        part = ModelPart(self.graph, self.tensors, self.tensors)
        launch = Launch(program=1024, length=1, output_start=512, output_end=1024)
        program = Program(self.config, bytes(64), launch, self.buffers, self.buffers, {})
        model = CompiledModel("ports", self.config, [part], [program], None, ())
        for name, text in c_sources(model).items():
            (self.folder / name).write_text(text)

    def build(self):
        self.write_sources()
        (self.folder / "calls.c").write_text(CALLS)
        fusing = "-march=native", "-ffp-contract=fast"
        library = self.folder / "ports.so"
        cc("-shared", "-fPIC", *fusing, *self.folder.glob("*.c"), "-o", library)
        self.library = ctypes.CDLL(library)

    def memory(self, number):
        return np.random.default_rng(number).integers(0, 256, 128 + self.buffers[number].size, "u1")

    def call(self, name, memory, number, values):
        return getattr(self.library, name)(memory.ctypes, number, values.ctypes)

    def assert_writes(self, number, values, call="write_real"):
        """What Python writes, and no other byte. Return what the call does."""
        tensor, got, wanted = self.tensors[number], self.memory(number), self.memory(number)
        values = np.resize(values, tensor.shape)
        part = ModelPart(self.graph, [tensor], [])
        self.buffers[number].write(
            wanted, part.input_sums({"x": values}, self.config.dtype)[number]
        )
        answer = self.call(call, got, number, values)
        np.testing.assert_array_equal(got, wanted)
        return answer

    def assert_reads(self, number, call="read_real"):
        tensor, memory = self.tensors[number], self.memory(number)
        with np.errstate(invalid="ignore"):
            sums = {number: self.buffers[number].read(memory)}
        wanted = ModelPart(self.graph, [], [tensor]).output_values(sums)["x"]
        got = np.zeros(wanted.shape, wanted.dtype)
        assert self.call(call, memory, number, got) == 0
        np.testing.assert_array_equal(got, wanted)


@np.errstate(all="ignore")
def hard_values(dtype):
    """Every operand, the ties between neighbours, the floats beside those, and random bits."""
    operands = np.arange(1 << dtype.bits).astype(f"u{dtype.bits // 8}").view(dtype.operand)
    exact = np.unique(operands.astype(np.float64))
    exact = exact[np.isfinite(exact)]
    beyond = [2 * exact[0] - exact[1], *exact, 2 * exact[-1] - exact[-2]]
    ties = (beyond[:-1] + np.diff(beyond) / 2).astype(np.float32)
    noise = np.random.default_rng(0).integers(0, 1 << 32, 5000, "u4").view(np.float32)
    special = np.array([inf, -inf, np.nan, -0.0, 1e-45, -1e-45], np.float32)
    beside = [np.nextafter(ties, np.float32(end)) for end in (-inf, inf)]
    values = np.concatenate([exact.astype(np.float32), ties, *beside, noise, special])
    assert len(values) <= prod(LARGE)
    return values


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_real_numbers_become_the_bits_that_a_run_gives(dtype, tmp_path):
    ports, random = Ports(tmp_path, dtype), np.random.default_rng(0)
    scaled = {"scale": 0.25} if dtype.floating else {"scale": 0.037, "zero": 11}
    plain = ports.add(LARGE)
    clipped = ports.add(LARGE, bounds=(0, 100), saturates=(False, True), **scaled)
    sums = ports.add(SMALL, rounded=False, **scaled)
    # 4097 * 4097 rounds down by 1, so the sum is 0. A fused multiply-add would give 1.
    unfused = ports.add(SMALL, line=np.array([[4097.0] * 3, [-(4097**2 - 1)] * 3]))
    orders = [
        ports.add(SMALL, axes, by_pixel, line=random.normal(size=(2, 3)), **scaled)
        for axes in permutations(range(4))
        for by_pixel in (False, True)
    ]
    ports.build()
    for number in plain, clipped:
        ports.assert_writes(number, hard_values(dtype))
    ports.assert_writes(unfused, np.float32(4097))
    for number in orders:
        ports.assert_writes(number, random.normal(size=SMALL).astype(np.float32))
    for number in plain, sums, *orders:
        ports.assert_reads(number)

    values = np.zeros(prod(LARGE), np.float32)
    values[:5] = 1, -1e4, 1e4, inf, np.nan
    assert ports.assert_writes(clipped, values) == 3  # the bound at 0 is the model's own
    if dtype.floating:
        values[:5] = 1, -3.4e38, 3.4e38, 0, 0
        assert ports.assert_writes(plain, values) == 2


@pytest.mark.parametrize("dtype", [each for each in DTYPES if not each.floating], ids=str)
def test_a_quantised_model_takes_and_gives_its_own_integers(dtype, tmp_path):
    ports, least, nhwc = Ports(tmp_path, dtype), np.iinfo(dtype.operand).min, (0, 2, 3, 1)
    signed, unsigned = Coding(0.5, -7, "int8"), Coding(0.037, 30, "uint8")
    whole = [
        ports.add((2, 3, 7, 9), nhwc, coding=signed, scale=0.5, zero=least + 121),
        ports.add((2, 3, 7, 9), coding=unsigned, scale=0.037, zero=least + 30),
    ]
    clipped = ports.add(SMALL, coding=signed, scale=0.5, bounds=(0, 12))
    others = [
        ports.add(SMALL),
        ports.add(SMALL, coding=signed, scale=0.25),
        ports.add(SMALL, coding=signed, scale=0.5, line=np.ones((2, 3))),
    ]
    ports.build()
    for number in *whole, clipped:
        values = np.arange(256).astype(ports.tensors[number].dtype)
        assert ports.assert_writes(number, values, "write_quantised") == 0
    for number in whole:
        ports.assert_reads(number, "read_quantised")
    for number in others:
        for call in "write_quantised", "read_quantised":
            assert ports.call(call, ports.memory(number), number, values) == NOT_QUANTISED


def test_memory_is_ordered_on_both_sides_of_a_job_with_no_cache_hooks(tmp_path):
    ports = Ports(tmp_path, DTYPES[0])
    ports.add(SMALL)
    ports.write_sources()
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "dstc_model.h"
        static uint8_t memory[DSTC_MODEL_MEMORY_BYTES] __attribute__((aligned(64)));
        static uint32_t registers[64] = {DSTC_ID_VALUE, DSTC_VERSION_VALUE, DSTC_ARRAY_VALUE,
            DSTC_BUILD_VALUE, DSTC_A_SIZE_VALUE, DSTC_B_SIZE_VALUE, DSTC_NEWEST_VALUE};
        static uint32_t get(void *context, uint32_t offset) {
            if (offset == DSTC_REG_STATUS && registers[offset / 4]) puts("done");
            return (void)context, registers[offset / 4];
        }
        static void set(void *context, uint32_t offset, uint32_t value) {
            (void)context;
            if (offset == DSTC_REG_CONTROL && value == DSTC_CONTROL_START)
                puts("start"), registers[DSTC_REG_STATUS / 4] = DSTC_STATUS_DONE;
        }
        int main(void) {
            dstc_rt_device device = {get, set, 0, 0, 0, 0, memory, sizeof memory, 0};
            return dstc_rt_start(&device, &dstc_model, 0) || dstc_rt_wait(&device);
        }
    """)
    barrier = "-include", "stdio.h", '-DDSTC_RT_BARRIER()=puts("barrier")'
    cc(*barrier, *tmp_path.glob("*.c"), "-o", tmp_path / "main")
    events = subprocess.check_output([tmp_path / "main"], text=True).split()
    assert events == ["barrier", "start", "barrier", "done", "barrier"]
