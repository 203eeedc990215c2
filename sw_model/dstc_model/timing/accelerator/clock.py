"""The one compiled loop: all units, cycle by cycle, until the dispatcher issues an instruction."""

from dstc_model.isa.registers import CAUSES
from dstc_model.jit import inner, jit
from dstc_model.timing.core.timeline import Timeline, is_active
from dstc_model.workloads import Array

from .machine import (
    BIASES,
    DECODED,
    LOADED,
    LOADS,
    PRODUCTS,
    STEPS,
    STORES,
    WRITE,
    Item,
    Machine,
    has_item,
    has_room,
    put,
    take,
)
from .multiplying import control_tile, run_core, walk
from .reading import read
from .storing import store

ACTIVE, CORE, SKIP, LOAD, STORE, FETCH = map(
    list(CAUSES).index, ("active", "core", "skip", "load", "store", "fetch")
)
PAST_THE_END = -1
"""In place of an instruction's queues."""


@jit
def issue(state: Array, engine: Timeline, queues: int, item: Item, allowed: Item) -> None:
    """`queues` has a bit for each one that gets the item. `allowed` limits the open work."""
    _run(state[0], engine, queues, item, allowed)


@inner
def _run(m: Machine, engine: Timeline, queues: int, item: Item, allowed: Item) -> None:
    issued = False
    while not issued:
        m.causes[ACTIVE if is_active(engine, m.now) else _cause(m)] += 1
        issued = _at_most(m, allowed) and (queues == PAST_THE_END or _dispatch(m, queues, item))
        store(m)
        if control_tile(m):
            run_core(m, engine)
        walk(m)
        read(m)
        m.now += 1


@inner
def _dispatch(m: Machine, queues: int, item: Item) -> bool:
    if not has_item(m, DECODED):
        return False
    for queue in LOADS, PRODUCTS, STORES:
        if queues >> queue & 1 and not has_room(m, queue):
            return False
    for queue in LOADS, PRODUCTS, STORES:
        if queues >> queue & 1:
            put(m, queue, item)
    take(m, DECODED)
    m.last_issue = m.now
    m.open_products += queues == 1 << PRODUCTS
    m.open_stores += queues >> STORES & (item[1] == WRITE)
    return True


@inner
def _at_most(m: Machine, allowed: Item) -> bool:
    loads, products, stores = allowed
    return _open_loads(m) <= loads and m.open_products <= products and m.open_stores <= stores


@inner
def _open_loads(m: Machine) -> int:
    return int(m.entered[LOADS] - m.left[LOADED])


@inner
def _cause(m: Machine) -> int:
    """Why the array is idle, as the hardware's counters tell it."""
    if m.d_beats and m.core_free <= m.now < m.d_free:
        return STORE
    if m.c_beats and not has_item(m, BIASES):
        return LOAD
    if m.d_beats or has_item(m, STEPS):
        return CORE
    if m.open_products:
        return SKIP
    if _open_loads(m):
        return LOAD
    return STORE if m.open_stores else FETCH
