"""A cycle of the units that read memory. Each comes before those that feed it.

A load is its row of `spans`, its address, and how many blocks it has; or lines, if a LOADC.
"""

from dstc_model.config.queues import FETCH_LINES, LONG_RUN
from dstc_model.jit import inner

from .machine import (
    AWAITED,
    CHECKED,
    DECODED,
    FETCHED,
    HEADERS,
    LINES,
    LOADED,
    LOADS,
    NO_ROW,
    NOTHING,
    PER_LINE,
    PURPOSES,
    REQUEST,
    RUNS,
    SLABS,
    TARGETS,
    Machine,
    has_item,
    has_room,
    head,
    length,
    put,
    take,
)
from .memory import answer_reads, start_reads

HEADER, BITMAPS, VALUES, LAST_VALUES, SUMS = range(5)
"""What a read is for."""


@inner
def read(m: Machine) -> None:
    if has_item(m, LOADED):
        take(m, LOADED)
    _receive(m, _filter(m))
    answer_reads(m)
    start_reads(m)
    _fetch(m)
    _ask_for_header(m)
    _ask_for_values(m)
    _ask_for_bitmaps(m)


@inner
def _filter(m: Machine) -> bool:
    """Take a block, or end a slab. Return whether that uses up a line of bitmaps."""
    if not has_item(m, SLABS):
        return False
    row, _, blocks = head(m, SLABS)
    lines = m.run_end - m.run_first
    if row == NO_ROW or m.block == blocks:
        partly_used = m.block % m.line_blocks != 0
        take(m, SLABS)
        put(m, RUNS, (LAST_VALUES, m.run_first, lines))
        m.block = m.run_first = m.run_end = 0
        return bool(partly_used)
    if not (has_item(m, LINES) and head(m, PURPOSES)[0] == BITMAPS):
        return False
    start, stop = m.spans[row, m.block, 0], m.spans[row, m.block, 1]
    gap = start > m.run_end
    if lines >= LONG_RUN or (gap and lines):
        put(m, RUNS, (VALUES, m.run_first, lines))
        m.run_first = m.run_end
    else:
        m.run_room += 1
    m.run_first, m.run_end = start if gap else m.run_first, stop
    m.block += 1
    return bool(m.block % m.line_blocks == 0)


@inner
def _receive(m: Machine, bitmaps_used: bool) -> None:
    if not has_item(m, PURPOSES):
        return
    section, _, lines = head(m, PURPOSES)
    if lines and has_item(m, LINES):
        if section == SUMS:
            m.groups_done = (m.groups_done + 1) % m.line_groups
        if bitmaps_used if section == BITMAPS else m.groups_done == 0:
            take(m, LINES)
            m.lines_done += 1
    if m.lines_done == lines:
        take(m, PURPOSES)
        m.lines_done = 0
        if section == HEADER:
            put(m, HEADERS, NOTHING)
        elif section in (LAST_VALUES, SUMS):
            put(m, LOADED, NOTHING)
            m.c_full |= section == SUMS


@inner
def _fetch(m: Machine) -> None:
    if m.program_left and m.fetch_room >= FETCH_LINES and not m.fetch_lines:
        m.fetch_lines = min(m.program_left, FETCH_LINES)
        m.program_left -= m.fetch_lines
        m.fetch_room -= m.fetch_lines
    if has_item(m, FETCHED) and has_room(m, DECODED):
        put(m, DECODED, NOTHING)
        if m.entered[DECODED] % PER_LINE == 0:
            take(m, FETCHED)
            m.fetch_room += 1


@inner
def _ask_for_header(m: Machine) -> None:
    if has_item(m, LOADS) and has_room(m, AWAITED):
        row, address, _ = head(m, LOADS)
        if row == NO_ROW:
            put(m, AWAITED, take(m, LOADS))
        elif has_room(m, REQUEST):
            put(m, REQUEST, (HEADER, address, 1))
            put(m, AWAITED, take(m, LOADS))


@inner
def _ask_for_values(m: Machine) -> None:
    if not (has_item(m, RUNS) and has_room(m, REQUEST)):
        return
    (section, first, lines), (row, address, size) = head(m, RUNS), head(m, TARGETS)
    if row == NO_ROW:
        if m.sums_asked:
            return
        section, lines, m.sums_asked = SUMS, size, 1
    put(m, REQUEST, (section, address + first, lines))
    take(m, RUNS)
    m.run_room += 1
    if section != VALUES:
        take(m, TARGETS)


@inner
def _ask_for_bitmaps(m: Machine) -> None:
    if not length(m, CHECKED):
        if has_item(m, AWAITED) and (head(m, AWAITED)[0] == NO_ROW or has_item(m, HEADERS)):
            put(m, CHECKED, NOTHING)
        return
    row, address, size = head(m, AWAITED)
    blocks = 0 if row == NO_ROW else size
    has_place = has_room(m, SLABS) and has_room(m, TARGETS) and m.run_room > blocks
    if has_item(m, CHECKED) and has_place and (has_room(m, REQUEST) or not blocks):
        lines = -(-blocks // m.line_blocks)
        if blocks:
            put(m, REQUEST, (BITMAPS, address + 1, lines))
        if row != NO_ROW:
            take(m, HEADERS)
            address += 1 + lines
        take(m, CHECKED)
        put(m, SLABS, take(m, AWAITED))
        put(m, TARGETS, (row, address, size))
        m.run_room -= blocks + 1
