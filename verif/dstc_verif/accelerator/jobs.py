"""Seeded random jobs for the accelerator: convolutions, chains and corrupted programs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from dstc_model.compiler import Job, Layer, compile_chain, compile_workload
from dstc_model.config import Config
from dstc_model.errors import VerificationError
from dstc_model.golden.model import evaluate
from dstc_model.golden.reference import Reference
from dstc_model.isa import activation
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import FIELDS, INSTRUCTION_BYTES, KINDS
from dstc_model.isa.memory import LINE_BYTES
from dstc_model.isa.registers import Launch
from dstc_model.schedule.folds import FOLDS
from dstc_model.schedule.plan import Arrangement, Plan
from dstc_model.schedule.strips import Strips
from dstc_model.workloads import Array, Conv, Gemm, Matrix, Workload, to_sparse
from dstc_verif.sim.jobs import operand, random_gemm, sums, weights

from .networks import pooled_convolution
from .random_programs import mixed_program


class Case(NamedTuple):
    """A compiled job, and the golden model on the arrays from which it was compiled."""

    job: Job
    golden: Callable[[], Matrix]

    @classmethod
    def of(cls, workload: Workload, config: Config, arrangement: Arrangement | None = None) -> Self:
        plan = Plan(workload, config, arrangement)
        return cls(compile_workload(workload, plan), partial(evaluate, workload, plan))

    @classmethod
    def of_chain(cls, x: Array, layers: list[Layer], config: Config, **options: bool) -> Self:
        job = compile_chain(x, layers, config, **options)
        return cls(job, partial(_chain_result, x, layers, config))

    def check(self, memory: Memory) -> None:
        """Raise unless the job has left the golden model's output in this memory."""
        if where := Reference(self.golden(), 0).difference(self.job.output(memory)):
            config = self.job.config
            raise VerificationError(f"the RTL ({config}) differs from the golden model in {where}")


def random_layer(random: Generator, config: Config, shape: tuple[int, ...], groups: int) -> Layer:
    """Any kernel, stride, padding and dilation that suit an input of this shape."""

    def numbers(low: int, high: int, count: int = 2) -> Any:
        return tuple(random.integers(low, high + 1, count).tolist())

    kernel, dilation, padding = numbers(1, 4), numbers(1, 3), list(numbers(0, 3, 4))
    for axis in 0, 1:
        span = (kernel[axis] - 1) * dilation[axis] + 1
        padding[2 + axis] = max(padding[2 + axis], span - shape[2 + axis] - padding[axis])
    filters = groups * int(random.integers(1, 2 * config.tile // groups + 3))
    corners = random.choice([0, 0, 0.02])
    w_shape = filters, shape[1] // groups, *kernel
    w = weights(random, w_shape, config.dtype, random.choice([0.05, 0.3, 1]), corners)
    bias = sums(random, (filters,), config.dtype, 0.8, corners) if random.random() < 0.5 else None
    return Layer(w, bias, numbers(1, 3), (*padding,), dilation, groups)


def random_conv(random: Generator, config: Config) -> Conv:
    groups = int(random.choice([1, 1, 2, 3, 7]))
    per_group = int(random.choice([1, 2, 3, 9] + [40, 150] * (groups == 1)))
    shape = int(random.integers(1, 4)), groups * per_group, *random.integers(1, 14, 2).tolist()
    x = operand(
        random, shape, config.dtype, random.choice([0.02, 0.3, 1]), random.choice([0, 0.02])
    )
    return random_layer(random, config, shape, groups).on(x)


def narrow_workload(random: Generator, config: Config, fold: str) -> tuple[Workload, Arrangement]:
    """Work that this fold suits, in any storage and with any corner values, and such a fold."""
    dtype, tile = config.dtype, config.tile
    width = int(random.integers(1, tile // 2 + 1))
    parts = int(random.integers(2, tile // width + 1))
    mapping = Arrangement(swap=random.random() < 0.3, fold=fold, parts=parts)

    def values(*shape: int, draw: Callable[..., Array] = operand) -> Array:
        return draw(random, shape, dtype, random.choice([0.05, 0.5, 1]), random.choice([0, 0.1]))

    def stored(matrix: Array) -> Matrix:
        return to_sparse(matrix) if random.random() < 0.5 else matrix

    wide, depth = int(random.integers(1, 2 * parts * tile)), int(random.integers(1, 12 * tile))
    if fold == "columns" or (fold == "rows" and random.random() < 0.7):
        m, n = (width, wide) if fold == "rows" else (wide, width)
        c = stored(sums(random, (m, n), dtype, 0.5, 0.1)) if random.random() < 0.5 else None
        return Gemm(stored(values(m, depth)), stored(values(depth, n, draw=weights)), c), mapping
    groups = 1 if fold == "rows" else int(random.integers(1, 2 * parts + 2))
    filters = wide if fold == "rows" else groups * width
    bias = sums(random, (filters,), dtype, 0.8, 0.1) if random.random() < 0.5 else None
    while True:  # until the geometry suits the fold
        sides = random.integers(1, 4 if fold == "rows" else 17, 2).tolist()
        x = values(int(random.integers(1, 5)), groups * int(random.integers(1, 4)), *sides)
        layer = random_layer(random, config, x.shape, groups)
        conv = replace(layer, w=values(filters, *layer.w.shape[1:], draw=weights), bias=bias).on(x)
        rows, columns = (Strips(length, tile) for length in conv.mnk[:2])
        if FOLDS[fold](conv, rows, columns, parts).fits:
            return conv, mapping


def random_chain(random: Generator, config: Config, length: int = 2) -> tuple[Array, list[Layer]]:
    x = operand(random, (int(random.integers(1, 3)), 4, 9, 7), config.dtype, 0.5)
    layers, shape = [], x.shape
    for _ in range(length):
        groups = int(random.choice([g for g in (1, 2, 3) if shape[1] % g == 0]))
        layer = random_layer(random, config, shape, groups)
        layers.append(replace(layer, relu=random.random() < 0.7, shift=int(random.integers(5, 10))))
        shape = layer.on(np.zeros(shape)).output_shape
    return x, layers


def _chain_result(x: Array, layers: list[Layer], config: Config) -> Array:
    """Layer by layer on the golden model, with the host between them."""
    for layer in layers:
        conv = layer.on(x)
        y = np.asarray(evaluate(conv, Plan(conv, config)))
        y = activation.relu(y) if layer.relu else y
        x = activation.narrow(y, config.dtype, layer.shift)
    return y


def random_case(random: Generator, config: Config) -> Case:
    if random.random() < 0.25:
        workload, mapping = narrow_workload(random, config, random.choice(list(FOLDS)))
        return Case.of(workload, config, mapping)
    if random.random() < 0.6:
        return Case.of(random_gemm(random, config, depth=12 * config.tile), config)
    return Case.of_chain(*random_chain(random, config), config)


def random_bus(random: Generator) -> dict[str, Any]:
    """The memory's timing and place, as arguments of `CompiledAccelerator.run`."""
    return {
        "latency": int(random.choice([1, 40])),
        "stall_percent": int(random.choice([0, 30])),
        "base": LINE_BYTES * int(random.integers(1 << 25)),
    }


def corrupted(random: Generator, config: Config) -> tuple[Memory, Launch]:
    """A job with a few bits, fields or whole instructions changed, or now and then its operands."""
    if random.random() < 0.5:
        image, launch = (pooled_convolution, mixed_program)[random.integers(2)](random, config)
    else:
        job = random_case(random, config).job
        image, launch = job.image, job.launch
    image = image.copy()
    program = image[launch.program :].reshape(-1, INSTRUCTION_BYTES)[: launch.length]
    for _ in range(random.choice([1, 1, 1, 3])):
        victim, other = (program[n] for n in random.integers(launch.length, size=2))
        match random.choice(["field", "field", "field", "bit", "copy", "noise", "cut", "operand"]):
            case "field" if victim[0] in KINDS and FIELDS[KINDS[victim[0]]]:
                fields = FIELDS[KINDS[victim[0]]]
                field = fields[random.integers(len(fields))]
                _flip(
                    victim,
                    field.offset + random.integers(min(field.width, random.choice([12, 32]))),
                )
            case "copy":
                victim[:] = other
            case "noise":
                victim[:] = random.integers(256, size=INSTRUCTION_BYTES)
            case "cut":
                launch = launch._replace(length=int(random.integers(launch.length)) + 1)
            case "operand" if launch.program > launch.output_end:
                line = random.integers(launch.output_end, launch.program) // LINE_BYTES
                _flip(image[line * LINE_BYTES :], random.integers(96))
            case _:
                _flip(victim, random.integers(8 * INSTRUCTION_BYTES))
    return image, launch


def _flip(data: Memory, bit: Any) -> None:
    data[bit // 8] ^= 1 << bit % 8
