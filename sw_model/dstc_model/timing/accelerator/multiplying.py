"""A cycle of the walker, the core and the storer. Each comes before those that feed it."""

from dstc_model.jit import inner
from dstc_model.timing.core.timeline import Timeline, enter, idle_at

from .machine import (
    BLOCKS,
    LIVE_BLOCKS,
    LOCATED,
    NO_ROW,
    PRODUCTS,
    STEPS,
    STORES,
    Machine,
    has_item,
    has_room,
    head,
    put,
    take,
)
from .memory import write_line

NO_PACK = -1
"""What a product's last block gives if it has no step."""
NEVER = 1 << 62
"""When the D buffer is free, until the storer has started on it."""


@inner
def run_core(m: Machine, engine: Timeline) -> None:
    """Give the core the pack on offer, which its own exact model then takes."""
    row, pack, _ = take(m, STEPS)
    first, end = m.firsts[row, pack], m.firsts[row, pack + 1]
    m.core_free = enter(engine, m.now, m.a[row, first:end], m.b[row, first:end])
    if m.drained[row]:
        m.d_beats, m.core_free = m.drained[row], idle_at(engine) + 1


@inner
def control_tile(m: Machine) -> bool:
    """Move a beat of C or D, if one is due. Return whether the core takes a pack instead."""
    if m.now < m.core_free:
        return False
    if m.d_beats:
        m.d_beats -= m.now >= m.d_free
        if not m.d_beats:
            m.d_free = NEVER
        return False
    if not has_item(m, STEPS):
        return False
    row, _, _ = head(m, STEPS)
    if m.with_c[row]:  # a cycle to turn to C, and one for each beat
        m.c_beats += not m.c_beats or m.c_full
        if m.c_beats > m.tile_beats:
            m.with_c[row] = m.c_beats = m.c_full = m.sums_asked = 0
        return False
    return True


@inner
def store(m: Machine) -> None:
    if m.storing:
        if m.now + 1 >= m.d_free:
            take(m, STORES)
            m.storing = 0
    elif has_item(m, STORES):
        row, address, _ = head(m, STORES)
        if row == NO_ROW:
            take(m, STORES)
        elif m.d_free == NEVER:
            m.storing, m.d_free = 1, _write(m, row, address) + 2


@inner
def _write(m: Machine, row: int, address: int) -> int:
    """Nothing else writes, so all of a tile's times follow at once. Return its last line's."""
    time: int = m.now + m.storer_stages
    first = address
    for number in range(len(m.passes[row])):
        cycles, lines = m.passes[row, number, 0], m.passes[row, number, 1]
        time += 0 if lines else cycles
        for line in range(lines):
            time += (line + 1) * cycles // lines - line * cycles // lines
            time, address = write_line(m, time, address, address == first), address + 1
    return time


@inner
def walk(m: Machine) -> None:
    """A product is its row in the machine's tables, and the blocks that it visits."""
    if has_item(m, LOCATED) and has_room(m, STEPS):
        row, pack, final = take(m, LOCATED)
        m.open_products -= final & (m.drained[row] == 0)
        if pack != NO_PACK:
            put(m, STEPS, (row, pack, final))

    if has_item(m, LIVE_BLOCKS) and has_room(m, LOCATED):
        row, block, final = head(m, LIVE_BLOCKS)
        pack, end = m.block_packs[row, block] + m.pack, m.block_packs[row, block + 1]
        last = pack + 1 >= end
        put(m, LOCATED, (row, pack if pack < end else NO_PACK, final & last))
        m.pack = 0 if last else m.pack + 1
        if last:
            take(m, LIVE_BLOCKS)

    if has_item(m, BLOCKS):
        row, block, final = head(m, BLOCKS)
        if not final and m.block_packs[row, block] == m.block_packs[row, block + 1]:
            take(m, BLOCKS)
        elif has_room(m, LIVE_BLOCKS):
            put(m, LIVE_BLOCKS, take(m, BLOCKS))

    if has_item(m, PRODUCTS) and has_room(m, BLOCKS):
        row, _, blocks = head(m, PRODUCTS)
        last = m.block_number + 1 >= blocks
        put(m, BLOCKS, (row, m.block_number, int(last)))
        m.block_number = 0 if last else m.block_number + 1
        if last:
            take(m, PRODUCTS)
