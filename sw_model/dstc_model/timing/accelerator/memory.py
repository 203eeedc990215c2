"""Memory behind the AXI master: a fixed latency, a beat a cycle, and a few open bursts each way."""

from dstc_model.config.queues import BURST_LINES, OPEN_WRITES
from dstc_model.jit import inner

from .machine import (
    BURSTS,
    FETCHED,
    NOTHING,
    PLAIN,
    PURPOSES,
    REQUEST,
    SEGMENTS,
    Machine,
    has_item,
    has_room,
    head,
    length,
    put,
    take,
)

SPAN_LINES = 1 << 16
"""More than a read has, so that one integer holds its address and its length."""


@inner
def answer_reads(m: Machine) -> None:
    """Memory gives a beat a cycle, in the order of the bursts."""
    if has_item(m, BURSTS) and has_room(m, SEGMENTS):
        for_fetch, _, lines = head(m, BURSTS)
        m.beats_read += 1
        if m.beats_read % m.segment_beats == 0:
            put(m, FETCHED if for_fetch else SEGMENTS, NOTHING)
        if m.beats_read == lines * m.line_segments * m.segment_beats:
            m.beats_read, m.burst_ended = 0, m.now
            take(m, BURSTS)


@inner
def start_reads(m: Machine) -> None:
    """Spans are cut into bursts, and the program's go first."""
    cutting = m.span_lines
    if length(m, BURSTS) + (m.burst_ended == m.now) < m.depth[BURSTS]:
        if m.fetch_lines:
            m.fetch_address, m.fetch_lines = _burst(m, 1, m.fetch_address, m.fetch_lines)
        elif m.span_lines:
            m.span_address, m.span_lines = _burst(m, 0, m.span_address, m.span_lines)
    if has_item(m, REQUEST):
        section, row, span = head(m, REQUEST)
        address, lines = divmod(span, SPAN_LINES)
        continues = section == PLAIN and row < 0
        if (continues or has_room(m, PURPOSES)) and not (cutting and lines):
            take(m, REQUEST)
            if not continues:
                put(m, PURPOSES, (section, row, m.first_lines[row] if section == PLAIN else lines))
            if lines:
                m.span_address, m.span_lines = address, lines


@inner
def request(m: Machine, section: int, row: int, address: int, lines: int) -> None:
    """Ask for lines. A plain matrix gives its `row` of the tables only with its first read."""
    put(m, REQUEST, (section, row, address * SPAN_LINES + lines))


@inner
def _burst(m: Machine, for_fetch: int, address: int, lines: int) -> tuple[int, int]:
    """Return the rest of the span."""
    taken = min(lines, BURST_LINES - address % BURST_LINES)
    put(m, BURSTS, (for_fetch, address, taken))
    return address + taken, lines - taken


@inner
def write_segment(m: Machine, time: int, opens_burst: bool) -> int:
    """Write a segment that is ready at `time`. Return when it is taken."""
    if opens_burst:
        m.write_bursts += 1
        time = max(time, m.write_opened + 2, m.answered[m.write_bursts % OPEN_WRITES] + 1)
        m.write_opened = time
    time = max(time, m.write_free)
    m.write_free = max(time, m.write_opened + 1) + m.segment_beats  # data follows its address
    m.answered[m.write_bursts % OPEN_WRITES] = m.write_free + m.latency
    return time
