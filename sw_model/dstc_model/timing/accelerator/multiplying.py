"""A cycle of the walker and the core. Each comes before those that feed it."""

from dstc_model.jit import inner
from dstc_model.timing.core.timeline import Timeline, enter, idle_at

from .machine import (
    BIASES,
    BLOCKS,
    LIVE_BLOCKS,
    LOCATED,
    NEVER,
    PRODUCTS,
    STEPS,
    Machine,
    has_item,
    has_room,
    head,
    put,
    take,
)

NO_PACK = -1
"""What a product's last block gives if it has no step."""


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
            m.d_free, m.d_full = NEVER, m.now + 2  # the last beat is taken, and then written
        return False
    if not has_item(m, STEPS):
        return False
    row, _, _ = head(m, STEPS)
    if m.with_c[row]:  # a cycle to turn to C, and one for each beat
        m.c_beats += not m.c_beats or has_item(m, BIASES)
        if m.c_beats > 1 and m.c_beats > head(m, BIASES)[0]:
            m.c_room, m.c_claims = m.c_room + take(m, BIASES)[1], m.c_claims - 1
            m.with_c[row] = m.c_beats = 0
        return False
    return True


@inner
def walk(m: Machine) -> None:
    """A product is its row in the machine's tables."""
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
        row, _, _ = head(m, PRODUCTS)
        last = m.block_number + 1 >= m.blocks[row]
        put(m, BLOCKS, (row, m.block_number, int(last)))
        m.block_number = 0 if last else m.block_number + 1
        if last:
            take(m, PRODUCTS)
