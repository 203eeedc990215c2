"""Programs that move the bits which a compiler's small jobs leave alone."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator

from dstc_model.config import Config
from dstc_model.config.queues import RUNS_AHEAD
from dstc_model.isa import instructions as isa
from dstc_model.isa.activation import unbounded
from dstc_model.isa.executor import Memory
from dstc_model.isa.memory import (
    HEADER,
    LINE_BYTES,
    SLAB_BLOCKS,
    block_steps,
    capacity,
    lines_for,
    padded,
    store_lines,
)
from dstc_model.isa.registers import Launch
from dstc_model.isa.widths import fetched_lines
from dstc_model.workloads import Array
from dstc_verif.sim.jobs import operand

from .directed import job_of, slab_of

ROUNDS, FILTERED_ROUNDS, CLOSE_ROUNDS, UNEVEN_SKIPS = 3, 10, 32, 24


def scattered(random: Generator, config: Config) -> tuple[Memory, Launch]:
    """Slabs of any blocks go to any slot, row and line, and meet under any window and skip."""

    def any_below(*ends: int) -> list[int]:
        return [int(random.integers(end)) for end in ends]

    operands, loads, tile = b"", [], config.tile
    for pad in [*isa.Pad] * ROUNDS:
        slab, rows, lines = _any_slab(random, config, pad)
        room = capacity(config, pad)
        slot, row, line = any_below(
            1 << isa.SLOT_BITS, room.rows - rows + 1, room.lines - lines + 1
        )
        loads.append(isa.Load(pad, slot, len(operands), row, line))
        operands += slab
    size, program = LINE_BYTES * (store_lines(config, encode=False) + 2), list[isa.Instruction]()
    for number in range(ROUNDS):
        a0, a1, b = loads[3 * number :][:3]
        if number % 3 == 2:
            program += [a0, a1, isa.LoadIf(b.slot, b.address, b.row, b.line), isa.Wait(loads=0)]
            program.append(isa.SpWMMA(1, a1.slot, b.slot, 0, *any_below(2)))
        else:
            program += [a0, a1, b, isa.Wait(loads=0)]
            for skip in 0, *any_below(2, SLAB_BLOCKS):
                window = any_below(2, 2 * tile, 1 << tile)
                program.append(isa.SpConv(a0.slot, a1.slot, b.slot, skip, *window))
        relu, encode, shift = any_below(2, 2, 32)
        program.append(isa.Store(relu, encode, shift, len(operands) + number * size))
        program.append(isa.Wait(*any_below(256, 1, 2)))
    return job_of(operands, random.bytes(ROUNDS * size), program)


def _any_slab(random: Generator, config: Config, pad: isa.Pad) -> tuple[bytes, int, int]:
    shape = SLAB_BLOCKS, block_steps(config), config.tile
    blocks = operand(random, shape, config.dtype, random.choice([0.05, 0.3, 0.7, 1]))
    blocks[random.random(SLAB_BLOCKS) > random.choice([0.1, 0.5, 1])] = 0
    return _cut_to_fit(random, config, pad, blocks)


def _cut_to_fit(
    random: Generator, config: Config, pad: isa.Pad, blocks: Array
) -> tuple[bytes, int, int]:
    """A slab of as many of the blocks as the pad holds, with the rows and lines that it takes."""
    room = capacity(config, pad)
    for block in random.permutation(SLAB_BLOCKS):
        rows = np.count_nonzero((blocks != 0).any(axis=(1, 2)))
        lines = lines_for(int(np.count_nonzero(blocks)) * config.dtype.bits)
        if rows <= room.rows and lines <= room.lines:
            break
        blocks[block] = 0
    return slab_of(config, blocks.reshape(-1, config.tile)), int(rows), lines


def every_slot(config: Config) -> tuple[Memory, Launch]:
    """Each slot names a slab of the even blocks, then of the odd, and again, at changing rows."""
    random, tile = np.random.default_rng(9), config.tile
    blocks = np.zeros((2, SLAB_BLOCKS, block_steps(config), tile), config.dtype.operand)
    for odd in 0, 1:
        blocks[odd, odd::2, 0, odd::3] = operand(
            random, blocks[0, ::2, 0, odd::3].shape, config.dtype
        )
    slabs = [slab_of(config, each.reshape(-1, tile)) for each in blocks]
    start, size = len(b"".join(slabs)), LINE_BYTES * store_lines(config, encode=False)
    program: list[isa.Instruction] = []
    for slot in range(1 << isa.SLOT_BITS):
        for odd in 0, 1, 0:
            for pad in isa.Pad:
                row = random.integers(capacity(config, pad).rows - SLAB_BLOCKS // 2 + 1)
                program.append(isa.Load(pad, slot, odd * len(slabs[0]), int(row)))
            both = isa.SpConv(slot, slot, slot, shift=tile // 2, mask=(1 << tile) - 1)
            program += [isa.Wait(loads=0), both, isa.Wait(products=0)]
        program.append(isa.Store(address=start + slot * size))
    return job_of(b"".join(slabs), bytes(size << isa.SLOT_BITS), program)


def in_many_runs(random: Generator, config: Config) -> tuple[Memory, Launch]:
    """Deep slabs come by LOADIFs in runs of any place and length, round the loader's queue."""
    tile, steps = config.tile, block_steps(config)
    operands, program = b"", list[isa.Instruction]()
    for number in range(FILTERED_ROUNDS):
        a = np.zeros((SLAB_BLOCKS, steps, tile), config.dtype.operand)
        wanted = random.random((SLAB_BLOCKS, steps)) < random.choice([0.08, 0.15, 0.4])
        density, repeats = random.choice([0.6, 0.9, 1]), 1
        if number % 5 == 0:  # a run for every block, of several slabs at once, fills the queue
            wanted, density, repeats = np.indices(wanted.shape)[1] == random.integers(steps), 1, 3
        a[wanted, random.integers(tile)] = 1
        b = operand(random, a.shape, config.dtype, density)
        program.append(isa.Load(address=len(operands)))
        operands += _cut_to_fit(random, config, isa.Pad.A0, a)[0]
        program += [isa.LoadIf(address=len(operands))] * repeats
        operands += _cut_to_fit(random, config, isa.Pad.B, b)[0]
        program += [isa.Wait(loads=0), isa.SpWMMA(), isa.Wait(products=0)]
    program.append(isa.Store(address=len(operands)))
    return job_of(operands, bytes(LINE_BYTES * store_lines(config, encode=False)), program)


def uneven_steps(random: Generator, config: Config) -> tuple[Memory, Launch]:
    """Empty, thin and full steps mix in each block, so that any two meet each limit of a pack."""
    tile, steps = config.tile, block_steps(config)
    densities = np.array([0, 0, 1 / tile, 2 / tile, 0.5, 1])
    operands, program = b"", list[isa.Instruction]()
    for pad in isa.Pad:
        odds = random.dirichlet(np.full(len(densities), 0.5), SLAB_BLOCKS)
        density = np.array([random.choice(densities, (steps, 1), p=own) for own in odds])
        blocks = operand(random, (SLAB_BLOCKS, steps, tile), config.dtype)
        blocks[random.random(blocks.shape) >= density] = 0
        program.append(isa.Load(pad, address=len(operands)))
        operands += _cut_to_fit(random, config, pad, blocks)[0]
    program.append(isa.Wait(loads=0))
    for skip in range(UNEVEN_SKIPS):
        transpose, shift, mask = (int(random.integers(end)) for end in (2, 2 * tile, 1 << tile))
        mask = mask if skip % 2 else (1 << tile) - 1
        program.append(isa.SpConv(skip=skip, transpose=transpose, shift=shift, mask=mask))
    program.append(isa.Store(address=len(operands)))
    return job_of(operands, bytes(LINE_BYTES * store_lines(config, encode=False)), program)


def late_faults(config: Config) -> Iterator[tuple[Memory, Launch]]:
    """A slab's fault travels with its last run, and so here through every word of their queue."""
    empty, miscounted = (padded(HEADER.pack(0, count)) for count in (0, 1))
    for before in range(RUNS_AHEAD):
        for address in len(empty), 1 << 20:
            loads: list[isa.Instruction] = [*[isa.Load()] * before, isa.Load(address=address)]
            yield job_of(empty + miscounted, b"", loads)


def close_sums(random: Generator, config: Config) -> tuple[Memory, Launch]:
    """Sums differ in one bit from those that they are pooled with, or from a bound of the clip."""
    size, count = LINE_BYTES * store_lines(config, encode=False), config.tile**2
    operands, program = b"", list[isa.Instruction]()
    least, most = unbounded(config.dtype)
    for number in range(CLOSE_ROUNDS):
        base = int(random.integers(1 << 32))
        if number % 3 == 0:
            program += [isa.LoadC(len(operands)), isa.Pool()]
        bounds = ((least, most), (base, most), (least, base))[number % 3]
        clip = isa.StoreClip(0, 0, (2 * CLOSE_ROUNDS + number) * size, *bounds)
        program += [isa.LoadC(len(operands) + size), clip]
        tiles = np.full(count, base), base ^ 1 << random.integers(32, size=count)
        operands += np.array(tiles, np.uint32).tobytes()
    return job_of(operands, bytes(CLOSE_ROUNDS * size), program)


def at_every_place(random: Generator, config: Config) -> Iterator[tuple[Memory, Launch]]:
    """A WAIT with each bit flipped, at each place in a line, in any word of the fetcher's queue."""
    wait, places = isa.encode(isa.Wait()), LINE_BYTES // isa.INSTRUCTION_BYTES
    for place, bit in product(range(places), range(8 * len(wait))):
        before = place + places * int(random.integers(fetched_lines(config)))
        image = np.frombuffer(padded(wait * (before + 1)), np.uint8).copy()
        image[before * len(wait) + bit // 8] ^= 1 << bit % 8
        yield image, Launch(0, before + 1, 0, 0)


def at_the_scratchpads_end(config: Config) -> Iterator[tuple[Memory, Launch]]:
    """Vectors that fill the last line of A0, or nearly do, or overhang it by a few pieces."""
    per_line, last = (
        LINE_BYTES // config.dtype.operand.itemsize,
        capacity(config, isa.Pad.A0).lines - 1,
    )
    for copies, more in product(range(block_steps(config).bit_length()), range(-1, 9)):
        load = isa.LoadVector(count=(per_line >> copies) + more, copies=copies, line=last)
        yield job_of(bytes(2 * LINE_BYTES), b"", [load])


def every_opcode() -> Iterator[tuple[Memory, Launch]]:
    """Those that name no instruction, each with no other bit set."""
    for opcode in sorted(set(range(1 << isa.OPCODE_BITS)) - isa.KINDS.keys()):
        yield np.frombuffer(padded(bytes([opcode])), np.uint8), Launch(0, 1, 0, 0)


def with_a_bit_flipped(config: Config) -> Iterator[tuple[Memory, Launch]]:
    """A short program of every instruction, once for each bit of its fields and of a header."""
    slab = slab_of(config, operand(np.random.default_rng(8), (3, config.tile), config.dtype, 0.6))
    size = LINE_BYTES * (store_lines(config, encode=False) + 2)
    start, mask = len(slab) + size, (1 << config.tile) - 1
    program: list[isa.Instruction] = [
        isa.Target.of(config, isa.VERSIONS[-1]),
        *(isa.Load(isa.Pad.A0), isa.LoadIf(), isa.LoadC(len(slab)), isa.Wait(loads=0)),
        *(isa.SpWMMA(), isa.SpConv(mask=mask), isa.Store(address=start), isa.Row()),
        isa.StoreClip(address=start + size),
        *(isa.LoadAll(isa.Pad.B, 1, len(slab) // LINE_BYTES, row=2, line=4), isa.LoadBias(1)),
        *(isa.Wait(products=0), isa.LoadPlain(0, 0, 2, 3, pitch=8), isa.LoadVector(1, 0, 3)),
        *(isa.Wait(loads=0), isa.SpGather(b=1, mask=5, rows=3), isa.PoolRows(2), isa.Scales()),
        *[isa.Table()] * (config.dtype.bits == 8),
        isa.Finish(0, isa.ScaleBy.FIRST, 0, 1, 1, *unbounded(config.dtype)),
        *(isa.StorePlain(2, 3, 0, start + 2 * size, 16), isa.WaitStores(1)),
        *(isa.SpWMMA(pad=1, b=1), isa.StoreSlab(3, 3, start + 3 * size)),
    ]
    image, launch = job_of(slab + bytes(size), bytes(4 * size), program)
    bits = [
        8 * (launch.program + number * isa.INSTRUCTION_BYTES) + field.offset + bit
        for number, instruction in enumerate(program)
        for field in isa.FIELDS[type(instruction)]
        for bit in range(field.width)
    ]
    for bit in *bits, *range(8 * HEADER.size):
        flipped = image.copy()
        flipped[bit // 8] ^= 1 << bit % 8
        yield flipped, launch
    for bit in range(launch.length.bit_length(), isa.WORD_BITS):  # it runs on into the padding
        yield image, launch._replace(length=(1 << bit) + launch.length * (bit % 2))


def moved(image: Memory, launch: Launch, origin: int) -> tuple[Memory, Launch]:
    """The same job, for a memory whose first byte has the address `origin`."""
    image = image.copy()
    for code in image[launch.program :].reshape(-1, isa.INSTRUCTION_BYTES)[: launch.length]:
        instruction: Any = isa.decode(code.tobytes())
        if hasattr(instruction, "address"):
            there = replace(instruction, address=instruction.address + origin)
            code[:] = np.frombuffer(isa.encode(there), np.uint8)
    places = "program", "output_start", "output_end"
    return image, launch._replace(**{name: getattr(launch, name) + origin for name in places})
