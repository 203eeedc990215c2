"""Programs aimed at the accelerator's corners."""

import itertools
from collections.abc import Iterator

import ml_dtypes
import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import MULTIPLIER_BITS
from dstc_model.config.operand_types import DType
from dstc_model.isa.activation import unbounded
from dstc_model.isa.assembly import assemble, disassemble
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import (
    INSTRUCTION_BYTES,
    KINDS,
    RESERVED_BITS,
    Instruction,
    LoadC,
    Pad,
    Pool,
    Row,
    Store,
    StoreClip,
    encode,
)
from dstc_model.isa.memory import (
    LINE_BYTES,
    SLAB_BLOCKS,
    block_steps,
    condense,
    dense_size,
    lines_for,
    pack_slab,
    padded,
    store_lines,
)
from dstc_model.isa.registers import Launch
from dstc_model.workloads import Array
from dstc_verif.sim.jobs import operand


def _near_floats(random: np.random.Generator, words: Array, dtype: DType) -> Array:
    span = ml_dtypes.finfo(dtype.operand)
    least, most = 127 + span.minexp - span.nmant - 5, 127 + span.maxexp + 3
    exponents = random.choice([0, 255, *range(max(least, 0), min(most, 255))], len(words))
    ends = np.clip([127 + span.minexp - 1, 127 + span.maxexp - 1], 0, 254)
    exponents = np.where(
        random.random(len(words)) < 0.2, random.choice(ends, len(words)), exponents
    )
    high_ones = random.choice([0, 0x7FFFFF & -(1 << 23 - span.nmant)], len(words))
    return np.asarray(words & 0x807FFFFF | exponents << 23 | high_ones)


def _of_any_length(random: np.random.Generator, words: Array, dtype: DType) -> Array:
    return words.astype(np.int32).astype(np.int64) >> random.integers(32, size=len(words))


_IN_REACH = {"float32": _near_floats, "int32": _of_any_length}
"""By the type of the sums: from random words to sums that the operand type can tell apart."""


def rounding(config: Config) -> tuple[Memory, Launch]:
    """Sums at and beside every kind of tie enter as C, and are stored encoded."""
    random = np.random.default_rng(4)
    count, size = 40_000 // config.tile**2, LINE_BYTES * store_lines(config, encode=False)
    words = random.integers(1 << 32, size=count * config.tile**2)
    cut = random.integers(24, size=len(words))
    words = _IN_REACH[config.dtype.sum.name](random, words, config.dtype)
    sums = ((words >> cut << cut) + random.integers(-1, 2, len(words))).astype(np.uint32)
    start, room = count * size, size + 3 * LINE_BYTES
    text = "".join(
        f"LOADC address={n * size}\n"
        f"STORE address={start + n * room} relu={n % 3 // 2} "
        f"encode={int(n % 7 > 0)} shift={n % 32}\n"
        for n in range(count)
    )
    return laid_out(sums.tobytes(), b"\xa5" * (count * room), text)


def finishing(config: Config) -> tuple[Memory, Launch]:
    """Tiles of C are pooled, moved, scaled and clipped, with ties, NaNs and both zeros."""
    random, dtype, tile = np.random.default_rng(7), config.dtype, config.tile
    count, size = 6_000 // tile**2 + 8, LINE_BYTES * store_lines(config, encode=False)
    words = _IN_REACH[dtype.sum.name](random, random.integers(1 << 32, size=count * tile**2), dtype)
    cut = random.integers(32, size=len(words))
    sums = (words >> cut << cut).astype(np.uint32)

    def row(number: int) -> Row:
        source, bits = int(random.integers(tile)), int(random.integers(MULTIPLIER_BITS + 1))
        if dtype.floating:
            return Row(number, source)
        shift = random.choice([random.integers(64), bits + random.integers(8)])
        return Row(number, source, shift, *random.integers([1 << bits, 512]).tolist())

    start, room = count * size, size + 3 * LINE_BYTES
    program: list[Instruction] = [*map(row, range(tile))]
    for n in range(count):
        for _ in range(n % 3):  # a tile without C has only beats that the core leaves out
            c = [LoadC(size * int(random.integers(count)))] * (random.random() < 0.8)
            program += [*c, Pool(), row(n % tile)]
        bounds = (random.choice([end, random.choice(sums)]) for end in unbounded(dtype))
        clip = StoreClip(n % 5 == 0, n % 4 > 0, start + n * room, *bounds)
        program += [LoadC(n * size), clip if n % 7 < 6 else Store(1, 1, 3, start + n * room)]
    return job_of(sums.tobytes(), b"\xa5" * (count * room), program)


def deepest(config: Config) -> tuple[Memory, Launch]:
    """Slabs that span all the blocks that they can have, which is more than the compiler uses."""
    random, depth = np.random.default_rng(5), SLAB_BLOCKS * block_steps(config)
    operands, text = b"", ""
    for pad in Pad:
        text += f"LOAD pad={pad.value} address={len(operands)}\n"
        operands += slab_of(config, operand(random, (depth, config.tile), config.dtype, 0.1))
    start, size = len(operands), LINE_BYTES * store_lines(config, encode=False)
    text += "WAIT loads=0\n"
    products = list(itertools.product((0, 1), (0, 1, SLAB_BLOCKS // 2)))
    for n, (side, skip) in enumerate(products):
        text += f"SPWMMA pad={side} skip={skip}\nSTORE address={start + n * size}\n"
    return laid_out(operands, bytes(len(products) * size), text)


def filtered(config: Config, activations: Array) -> tuple[Memory, Launch]:
    """A row of activations times weights that come by a LOADIF.

    The program, the weights and their places depend only on how many activations there are.
    """
    depth, tile = len(activations), config.tile
    a = np.zeros((depth, tile), config.dtype.operand)
    a[:, 0] = activations
    b = operand(np.random.default_rng(6), (depth, tile), config.dtype, 1)
    room = LINE_BYTES * (1 + lines_for(a.size) + dense_size(config, depth, 1).lines)
    operands = slab_of(config, a).ljust(room, b"\0") + slab_of(config, b)
    text = f"LOAD pad=1\nLOADIF address={room}\nWAIT loads=0\nSPWMMA pad=1\n"
    output = bytes(LINE_BYTES * store_lines(config, encode=False))
    return laid_out(operands, output, f"{text}STORE address={len(operands)}")


def with_a_reserved_bit() -> Iterator[tuple[Memory, Launch]]:
    """Each such bit of each instruction, as a program of its own."""
    for opcode, kind in KINDS.items():
        for bit in range(8 * INSTRUCTION_BYTES):
            if RESERVED_BITS[kind] >> bit & 1:
                word = (opcode | 1 << bit).to_bytes(INSTRUCTION_BYTES, "little")
                yield np.frombuffer(padded(word), np.uint8), Launch(0, 1, 0, 0)


def slab_of(config: Config, pieces: Array) -> bytes:
    bitmaps, values = condense(config, pieces)
    steps = np.flatnonzero(bitmaps)
    return pack_slab(config, steps, bitmaps[steps], values)


def job_of(operands: bytes, output: bytes, program: list[Instruction]) -> tuple[Memory, Launch]:
    """`laid_out`, for instructions in place of their text."""
    return laid_out(operands, output, disassemble(b"".join(map(encode, program))))


def laid_out(operands: bytes, output: bytes, text: str) -> tuple[Memory, Launch]:
    """The operands, the output region and the assembled program, one after another."""
    code, start, end = assemble(text), len(operands), len(operands) + len(output)
    image = np.frombuffer(operands + output + padded(code), np.uint8)
    return image, Launch(end, len(code) // INSTRUCTION_BYTES, start, end)
