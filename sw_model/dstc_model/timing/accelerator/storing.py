"""A cycle of the storer, and what each kind of store asks of it."""

from collections.abc import Mapping

import numpy as np

from dstc_model.config import Config
from dstc_model.config.queues import BURST_LINES, WRITER_STAGES, writer_bits
from dstc_model.isa import instructions as isa
from dstc_model.isa.effect import Effect
from dstc_model.isa.memory import HEADER, LINE_BYTES, bitmap_lines, block_bits, block_steps
from dstc_model.jit import inner, jit
from dstc_model.workloads import Array, Indices

from .machine import (
    ANSWERS,
    NEVER,
    NOTHING,
    POOL,
    SETTING,
    STORES,
    Machine,
    has_item,
    head,
    put,
    take,
)
from .memory import write_line


def describe_store(
    config: Config, tables: Mapping[str, Array], row: int, store: isa.AnyStore, effect: Effect
) -> None:
    """Fill in its row of the machine's tables. The storer takes a group of a row each cycle."""
    values = effect.stored
    assert values is not None
    compact = isinstance(store, isa.Store | isa.StoreClip) and bool(store.encode)
    slab = compact or isinstance(store, isa.StoreSlab)
    kept: Array = values != 0 if slab else np.ones(values.shape, np.bool_)
    groups = np.add.reduceat(kept, np.arange(0, kept.shape[1], config.cols), 1, np.int64)
    runs, starts = groups * values.itemsize, np.array([store.address])
    if isinstance(store, isa.StorePlain) and store.pitch > values[0].nbytes:
        starts = store.address + store.pitch * np.arange(len(values))
    sections = [(starts, runs.reshape(len(starts), -1))]
    if slab:
        blocks = np.add.reduceat(groups.sum(1), np.arange(0, len(kept), block_steps(config)))
        sections = _slab_sections(config, store.address, runs, len(blocks[blocks >= compact]))
    lines, cycles, count = tables["written_lines"][row], groups.size * compact, 0
    for starts, runs in sections:
        cycles, count = _fill_lines(lines, starts, runs, slab, cycles, count)
    tables["pace"][row] = groups.size * (1 + compact), cycles, count


def _slab_sections(
    config: Config, address: int, values: Indices, blocks: int
) -> list[tuple[Indices, Indices]]:
    """Each section's address and runs of bytes, in the order in which they are written."""
    word = min(block_bits(config), writer_bits(config.cols)) // 8
    sections = (
        (1 + bitmap_lines(config, blocks), values.ravel()),
        (0, np.array([HEADER.size])),
        (1, np.full(blocks * block_bits(config) // 8 // word, word)),
    )
    return [(np.array([address + LINE_BYTES * line]), runs[None]) for line, runs in sections]


@jit
def _fill_lines(
    lines: Array, starts: Indices, runs: Indices, slab: bool, cycle: int, count: int
) -> tuple[int, int]:
    """Note when each line is ready, and if it opens a burst. Return the cycles and lines so far.

    A run that crosses into the next line takes two cycles.
    """
    for address, lengths in zip(starts, runs):  # noqa: B905, as Numba's zip has no `strict`
        first = line = address // LINE_BYTES
        for number, length in enumerate(lengths):
            address += length
            crosses = address > (line + 1) * LINE_BYTES
            end = -(-address // LINE_BYTES) if number + 1 == len(lengths) else address // LINE_BYTES
            for each in range(line, end):
                lines[count, 0] = cycle + each - line
                lines[count, 1] = slab or each == first or each % BURST_LINES == 0
                count += 1
            line, cycle = end, cycle + 1 + crosses
    return cycle, count


@inner
def store(m: Machine) -> None:
    """An item is a product's row in the tables, a kind, and a store's row or a setting's cycles."""
    if has_item(m, ANSWERS):
        take(m, ANSWERS)
        m.open_stores -= 1
    if not m.storer_free and has_item(m, STORES):
        _, kind, detail = head(m, STORES)
        if kind == SETTING:
            m.storer_free = m.now + detail
        elif m.d_free == NEVER and m.now >= m.d_full:
            m.storer_free = m.d_free = m.now + 1
            if kind != POOL:
                _write(m, detail)
    if m.storer_free == m.now + 1:
        take(m, STORES)
        m.storer_free = 0


@inner
def _write(m: Machine, row: int) -> None:
    """Nothing else writes, so all of a store's times follow at once.

    While a line waits for the bus, the stages behind it stand still.
    """
    reads, cycles, lines = m.pace[row, 0], m.pace[row, 1], m.pace[row, 2]
    to_packer = m.now + m.finish_stages + WRITER_STAGES
    m.d_free, m.storer_free = m.now + reads + 1, m.now + cycles + m.finish_stages + 1
    waited = _stand_still(m, to_packer, m.line_taken)  # for the last store's last line
    for line in range(lines):
        ready = to_packer + 1 + m.written_lines[row, line, 0] + waited
        m.line_taken = write_line(m, ready, m.written_lines[row, line, 1])
        waited += _stand_still(m, ready, m.line_taken)
    put(m, ANSWERS, NOTHING, m.write_free - m.now)


@inner
def _stand_still(m: Machine, start: int, end: int) -> int:
    """Put off what the storer has yet to do. Return for how long."""
    wait = max(end - start, 0)
    m.d_free += wait * (start < m.d_free)
    m.storer_free += wait * (start < m.storer_free)
    return wait
