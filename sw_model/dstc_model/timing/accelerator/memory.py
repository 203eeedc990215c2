"""Memory behind the AXI master: a fixed latency, a beat a cycle, and a few open bursts each way."""

from dstc_model.config.queues import BURST_LINES, OPEN_BURSTS
from dstc_model.jit import inner

from .machine import (
    BURSTS,
    FETCHED,
    LINES,
    NOTHING,
    PURPOSES,
    REQUEST,
    Machine,
    has_item,
    has_room,
    head,
    length,
    put,
    take,
)


@inner
def answer_reads(m: Machine) -> None:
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
def start_reads(m: Machine) -> None:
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
def write_line(m: Machine, time: int, address: int, first: bool) -> int:
    """Write a line that is ready at `time`, perhaps a span's `first`. Return when it is taken."""
    if first or address % BURST_LINES == 0:
        m.write_bursts += 1
        opened = max(m.answered[m.write_bursts % OPEN_BURSTS], m.write_free - m.line_beats)
        time = max(time, opened + 2)
    time = max(time, m.write_free)
    m.write_free = time + m.line_beats
    m.answered[m.write_bursts % OPEN_BURSTS] = m.write_free + m.latency
    m.written = m.write_free + m.latency + 1
    return time
