"""A cycle of the units that read memory. Each comes before those that feed it.

A load is its row of `spans`, its address, and how many blocks it has; or lines, if a LOADC.
"""

from dstc_model.config.queues import BURST_LINES, FETCH_LINES, LONG_RUN
from dstc_model.jit import inner

from .machine import (
    AWAITED,
    BURSTS,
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

HEADER, BITMAPS, VALUES, LAST_VALUES, SUMS = range(5)
"""What a read is for."""


@inner
def read(m: Machine) -> None:
    if has_item(m, LOADED):
        take(m, LOADED)
    _receive(m, _sieve(m))
    _answer(m)
    _ask_memory(m)
    _fetch(m)
    _ask_for_header(m)
    _ask_for_values(m)
    _ask_for_bitmaps(m)


@inner
def _sieve(m: Machine) -> bool:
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
def _answer(m: Machine) -> None:
    """Memory gives a beat a cycle, in the order of the bursts."""
    if has_item(m, BURSTS) and has_room(m, LINES):
        for_fetch, _, lines = head(m, BURSTS)
        m.beats_read += 1
        if m.beats_read % m.line_beats == 0:
            put(m, FETCHED if for_fetch else LINES, NOTHING)
        if m.beats_read == lines * m.line_beats:
            m.beats_read, m.burst_ended = 0, m.now
            take(m, BURSTS)


@inner
def _ask_memory(m: Machine) -> None:
    """Spans are cut into bursts, and the program's go first."""
    cutting = m.span_lines
    if length(m, BURSTS) + (m.burst_ended == m.now) < m.depth[BURSTS]:
        if m.fetch_lines:
            m.fetch_address, m.fetch_lines = _burst(m, 1, m.fetch_address, m.fetch_lines)
        elif m.span_lines:
            m.span_address, m.span_lines = _burst(m, 0, m.span_address, m.span_lines)
    if has_item(m, REQUEST) and has_room(m, PURPOSES):
        _, address, lines = head(m, REQUEST)
        if not (cutting and lines):
            put(m, PURPOSES, take(m, REQUEST))
            if lines:
                m.span_address, m.span_lines = address, lines


@inner
def _burst(m: Machine, for_fetch: int, address: int, lines: int) -> tuple[int, int]:
    """Return the rest of the span."""
    taken = min(lines, BURST_LINES - address % BURST_LINES)
    put(m, BURSTS, (for_fetch, address, taken))
    return address + taken, lines - taken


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
