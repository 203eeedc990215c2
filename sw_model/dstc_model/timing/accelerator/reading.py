"""A cycle of the fetcher, and of the loader's requests. Each unit comes before those that feed it.

A load is its row in the machine's tables, the section that it reads first, and its address.
"""

from dstc_model.config.queues import BIASES_AHEAD
from dstc_model.jit import inner

from .machine import (
    AWAITED,
    BITMAPS,
    DECODED,
    FETCHED,
    HEADER,
    HEADERS,
    LOADS,
    NOTHING,
    PER_LINE,
    PLAIN,
    REQUEST,
    RUNS,
    SUMS,
    TARGETS,
    VALUES,
    Machine,
    has_item,
    has_room,
    head,
    length,
    put,
    take,
)
from .memory import answer_reads, request, start_reads
from .receiving import receive


@inner
def read(m: Machine) -> None:
    receive(m)
    answer_reads(m)
    start_reads(m)
    _fetch(m)
    has_target_room, has_awaited_room = has_room(m, TARGETS), has_room(m, AWAITED)
    if has_item(m, TARGETS) and has_room(m, REQUEST):
        _ask_for_values(m)
    if has_item(m, LOADS) and has_awaited_room:
        _ask_for_header(m)
    if has_item(m, AWAITED):
        _ask_for_bitmaps(m, has_target_room)


@inner
def _fetch(m: Machine) -> None:
    if m.program_left and m.fetch_room >= m.fetch_at_once and not m.fetch_lines:
        m.fetch_lines = min(m.program_left, m.fetch_at_once)
        m.program_left -= m.fetch_lines
        m.fetch_room -= m.fetch_lines
    held = length(m, DECODED) + (m.last_issue == m.now)  # a skid stage sees room a cycle late
    if has_item(m, FETCHED) and held < m.depth[DECODED]:
        put(m, DECODED, NOTHING)
        if m.entered[DECODED] % (PER_LINE // m.line_segments) == 0:
            take(m, FETCHED)
        m.fetch_room += m.entered[DECODED] % PER_LINE == 0


@inner
def _ask_for_header(m: Machine) -> None:
    row, section, address = head(m, LOADS)
    if section != HEADER:
        put(m, AWAITED, take(m, LOADS))
    elif has_room(m, REQUEST):
        request(m, HEADER, row, address, 1)
        put(m, AWAITED, take(m, LOADS))


@inner
def _ask_for_bitmaps(m: Machine, has_target_room: bool) -> None:
    """They may not pass those of a load that takes one round trip."""
    row, section, address = head(m, AWAITED)
    if section != HEADER:
        if has_target_room:
            put(m, TARGETS, take(m, AWAITED))
            m.unasked += section != SUMS
    elif not m.measured:
        m.measured = has_item(m, HEADERS)
    elif has_target_room and has_room(m, REQUEST) and m.run_room > m.size[row] and not m.unasked:
        request(m, BITMAPS, row, address + 1, m.first_lines[row])
        take(m, HEADERS)
        take(m, AWAITED)
        put(m, TARGETS, (row, section, address + 1 + m.first_lines[row]))
        m.run_room, m.measured = m.run_room - m.size[row] - 1, 0


@inner
def _ask_for_values(m: Machine) -> None:
    """A read for each run of a LOAD, for each row of a plain matrix, and for any other load."""
    row, section, address = head(m, TARGETS)
    if section == HEADER:
        if has_item(m, RUNS):
            section, first, lines = take(m, RUNS)
            request(m, section, row, address + first, lines)
            m.run_room += 1
            if section != VALUES:
                take(m, TARGETS)
    elif section == PLAIN:
        first, end = m.spans[row, m.plain_row, 0], m.spans[row, m.plain_row, 1]
        request(m, PLAIN, -1 if m.plain_row else row, first, end - first)
        m.plain_row = (m.plain_row + 1) % m.size[row]
        if not m.plain_row:
            take(m, TARGETS)
            m.unasked -= 1
    elif section == SUMS and not m.claimed:
        if m.c_claims < BIASES_AHEAD and m.bias[row, 1] <= m.c_room:
            m.claimed, m.c_claims, m.c_room = 1, m.c_claims + 1, m.c_room - m.bias[row, 1]
    else:
        request(m, section, row, address, m.first_lines[row])
        take(m, TARGETS)
        m.claimed, m.unasked = 0, m.unasked - (section != SUMS)
