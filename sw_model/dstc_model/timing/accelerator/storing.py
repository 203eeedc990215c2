"""A cycle of the storer, and what each kind of store asks of it."""

from collections.abc import Mapping

import numpy as np

from dstc_model.config import Config
from dstc_model.config.queues import BURST_LINES, WRITER_STAGES
from dstc_model.isa import instructions as isa
from dstc_model.isa.effect import Effect
from dstc_model.isa.memory import HEADER, LINE_BYTES, bitmap_lines, block_bits, block_steps
from dstc_model.isa.widths import segment_bits, store_lanes, writer_bits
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
from .memory import write_segment


def describe_store(
    config: Config, tables: Mapping[str, Array], row: int, store: isa.AnyStore, effect: Effect
) -> None:
    """Fill in its row of the machine's tables. The storer takes a group of a row each cycle."""
    values = effect.stored
    assert values is not None
    compact = isinstance(store, isa.Store | isa.StoreClip) and bool(store.encode)
    slab = compact or isinstance(store, isa.StoreSlab)
    kept: Array = values != 0 if slab else np.ones(values.shape, np.bool_)
    groups = np.add.reduceat(kept, np.arange(0, kept.shape[1], store_lanes(config)), 1, np.int64)
    runs, starts = groups * values.itemsize, np.array([store.address])
    if isinstance(store, isa.StorePlain) and store.pitch > values[0].nbytes:
        starts = store.address + store.pitch * np.arange(len(values))
    sections = [(starts, runs.reshape(len(starts), -1))]
    if slab:
        blocks = np.add.reduceat(groups.sum(1), np.arange(0, len(kept), block_steps(config)))
        sections = _slab_sections(config, store.address, runs, len(blocks[blocks >= compact]))
    written, size = tables["written"][row], segment_bits(config) // 8
    cycles, count = groups.size * compact, 0
    for starts, runs in sections:
        cycles, count = _fill_segments(written, size, starts, runs, slab, cycles, count)
    tables["pace"][row] = groups.size * (1 + compact), cycles, count


def _slab_sections(
    config: Config, address: int, values: Indices, blocks: int
) -> list[tuple[Indices, Indices]]:
    """Each section's address and runs of bytes, in the order in which they are written."""
    word = min(block_bits(config), writer_bits(config)) // 8
    sections = (
        (1 + bitmap_lines(config, blocks), values.ravel()),
        (0, np.array([HEADER.size])),
        (1, np.full(blocks * block_bits(config) // 8 // word, word)),
    )
    return [(np.array([address + LINE_BYTES * line]), runs[None]) for line, runs in sections]


@jit
def _fill_segments(
    written: Array, size: int, starts: Indices, runs: Indices, slab: bool, cycle: int, count: int
) -> tuple[int, int]:
    """Note when each segment of `size` bytes is ready, and whether it opens a burst.

    A run that crosses into the next one takes two cycles, and each of a slab's padding takes one.
    Return the cycles and segments so far.
    """
    burst, ending = (LINE_BYTES, LINE_BYTES) if slab else (BURST_LINES * LINE_BYTES, size)
    for address, lengths in zip(starts, runs):  # noqa: B905, as Numba's zip has no `strict`
        first = segment = address // size
        for number, length in enumerate(lengths):
            address += length
            crosses = address > (segment + 1) * size
            end = (
                -(-address // ending) * ending if number + 1 == len(lengths) else address
            ) // size
            for each in range(segment, end):
                written[count, 0] = cycle + each - segment
                written[count, 1] = each == first or each * size % burst == 0
                count += 1
            segment, cycle = end, cycle + max(1 + crosses, end - segment)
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

    While a segment waits for the bus, the stages behind it stand still.
    """
    reads, cycles, segments = m.pace[row, 0], m.pace[row, 1], m.pace[row, 2]
    to_packer = m.now + m.finish_stages + WRITER_STAGES
    m.d_free, m.storer_free = m.now + reads + 1, m.now + cycles + m.finish_stages + 1
    waited = _stand_still(m, to_packer, m.segment_taken)  # for the end of the last store
    for segment in range(segments):
        ready = to_packer + 1 + m.written[row, segment, 0] + waited
        m.segment_taken = write_segment(m, ready, m.written[row, segment, 1])
        waited += _stand_still(m, ready, m.segment_taken)
    put(m, ANSWERS, NOTHING, m.write_free - m.now)


@inner
def _stand_still(m: Machine, start: int, end: int) -> int:
    """Put off what the storer has yet to do. Return for how long."""
    wait = max(end - start, 0)
    m.d_free += wait * (start < m.d_free)
    m.storer_free += wait * (start < m.storer_free)
    return wait
