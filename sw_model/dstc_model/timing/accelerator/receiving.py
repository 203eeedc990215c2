"""A cycle of the loader's receiver and its load filter, and what each kind of load asks of them."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.config.queues import CONVERTER_STAGES, HEADER_STAGES, LONG_RUN, VERDICT_STAGES
from dstc_model.isa import instructions as isa
from dstc_model.isa.effect import Effect
from dstc_model.isa.memory import LINE_BYTES, block_bits, block_steps
from dstc_model.isa.widths import line_segments, segment_bits
from dstc_model.jit import inner
from dstc_model.workloads import Array, Indices

from .machine import (
    BIASES,
    BITMAPS,
    HEADER,
    HEADERS,
    LAST_VALUES,
    LOADED,
    NOTHING,
    PLAIN,
    PURPOSES,
    RUNS,
    SEGMENTS,
    SUMS,
    VALUES,
    WHOLE,
    Machine,
    has_item,
    has_room,
    head,
    put,
    take,
)


def describe_load(config: Config, tables: Mapping[str, Array], row: int, effect: Effect) -> int:
    """Fill in a load's row of the machine's tables. Return the section that it reads first."""
    load, spans = effect.instruction, effect.spans
    if spans is None:
        tile = config.tile
        bias = load if isinstance(load, isa.LoadBias) else isa.LoadBias(tile, isa.Bias.WHOLE_ROWS)
        section, (tables["bias"][row], cycles) = SUMS, _bias_work(config, bias.rows, bias.form)
    else:
        tables["spans"][row, : len(spans)], tables["size"][row] = spans, len(spans)
        if isinstance(load, isa.LoadPlain | isa.LoadVector):
            section, cycles = PLAIN, _plain_work(config, load)
        elif isinstance(load, isa.LoadAll):
            section, cycles = WHOLE, _slab_work(config, len(spans), load.lines, load.diagonal > 0)
        else:
            section, cycles = HEADER, _in_segments(config, len(spans), block_bits(config))
    tables["segment_cycles"][row, : len(cycles)] = cycles
    tables["first_lines"][row] = len(cycles) // line_segments(config)
    return section


def _in_segments(config: Config, items: int, bits: int) -> Indices:
    """A cycle for each item of so many bits, and none for the padding of their last line."""
    per_segment = segment_bits(config) // bits
    cycles = np.minimum(np.arange(items, 0, -per_segment), per_segment)
    return np.pad(cycles, (0, -len(cycles) % line_segments(config)))


@cache
def _slab_work(config: Config, blocks: int, lines: int, diagonal: bool) -> Indices:
    """A cycle for the header, for each block of bitmaps, and for each segment of values."""
    header = _in_segments(config, 1, 1)
    bitmaps = _in_segments(config, blocks, block_steps(config) if diagonal else block_bits(config))
    cycles = np.ones(lines * line_segments(config), np.int64)
    cycles[: len(header) + len(bitmaps)] = *header, *bitmaps
    return cycles


@cache
def _bias_work(config: Config, rows: int, form: int) -> tuple[tuple[int, int], Indices]:
    """Its beats and words, and a cycle for each word of a bias, or each beat's row of sums."""
    beats, across, (height, width) = config.beats_of(rows), config.beat_grid[1], config.beat_shape
    words = (beats // across, across, beats)[form]
    cycles = rows * across if form == isa.Bias.WHOLE_ROWS else words
    sums = height if form == isa.Bias.BY_ROW else width
    return (beats, words), _in_segments(config, cycles, sums * SUM_BITS)


def _plain_work(config: Config, load: isa.LoadPlain | isa.LoadVector) -> Indices:
    """Of each row: a cycle for each segment before it, and then those of its words."""
    size, bytes_ = config.dtype.operand.itemsize, segment_bits(config) // 8
    if isinstance(load, isa.LoadVector):
        starts, columns, copies = [load.address], load.count, load.copies
    else:
        starts = [load.address + load.pitch * row for row in range(load.rows)]
        columns, copies = load.columns, 0
    shape = bytes_, block_steps(config) * size, columns * size, copies
    return np.concatenate([_row_work(start % LINE_BYTES, *shape) for start in starts])


@cache
def _row_work(start: int, segment: int, word: int, length: int, copies: int) -> Indices:
    """All sizes are in bytes. A row that starts inside a word takes a cycle more."""
    cycles = -(-(length << copies) // word) + (start % word > 0)
    used = -(-(start % segment + length) // segment)
    own = np.diff(np.arange(used + 1) * max(cycles, used) // used)
    with_earlier = np.pad(own, (start // segment, 0), constant_values=1)
    return np.pad(with_earlier, (0, -len(with_earlier) % (LINE_BYTES // segment)))


@inner
def receive(m: Machine) -> None:
    can_end, in_padding = has_room(m, LOADED), m.padding > 0
    if has_item(m, LOADED):
        take(m, LOADED)
    if in_padding and has_item(m, SEGMENTS):
        take(m, SEGMENTS)
        m.padding -= 1
    if m.now < m.receiver_free or not has_item(m, PURPOSES):
        return
    section, row, lines = head(m, PURPOSES)
    segments = lines * m.line_segments
    if not m.begun:
        if not can_end or (m.now < m.converter_free and section != PLAIN):
            return
        m.begun = 1
        if section in (BITMAPS, PLAIN):
            m.receiver_free = m.now + (HEADER_STAGES if section == BITMAPS else 1)
            return
    if m.segments_done == segments:
        if not in_padding or section in (HEADER, BITMAPS, VALUES):
            _end(m, section)
    elif has_item(m, SEGMENTS) and not in_padding:
        _use_segment(m, section, row, segments)
        if section == BITMAPS and m.segments_done == segments:
            _end(m, section)


@inner
def _use_segment(m: Machine, section: int, row: int, segments: int) -> None:
    m.segment_cycle += 1
    if section == BITMAPS:
        _filter_block(m, row)
    is_listed, is_first = section not in (HEADER, VALUES, LAST_VALUES), m.segments_done == 0
    if is_listed and m.segment_cycle < m.segment_cycles[row, m.segments_done]:
        return
    take(m, SEGMENTS)
    m.segments_done, m.segment_cycle = m.segments_done + 1, 0
    while m.segments_done < segments and (
        m.segment_cycles[row, m.segments_done] == 0 if is_listed else section == HEADER
    ):
        m.segments_done, m.padding = m.segments_done + 1, m.padding + 1
    if section == HEADER:
        put(m, HEADERS, NOTHING)
    elif section == WHOLE and is_first:
        m.receiver_free = m.now + HEADER_STAGES + (m.size[row] == 0)
        m.judged = m.receiver_free + m.size[row] + VERDICT_STAGES
    elif section == SUMS and m.segments_done == segments:
        put(m, BIASES, (m.bias[row, 0], m.bias[row, 1], 0))


@inner
def _end(m: Machine, section: int) -> None:
    """A slab's load is finished only once the load filter has `judged` it."""
    take(m, PURPOSES)
    m.begun = m.segments_done = 0
    if section == PLAIN:
        m.converter_free = m.now + CONVERTER_STAGES + 2  # and its skid stage and packer
        m.judged = m.now + CONVERTER_STAGES + VERDICT_STAGES
    if section == BITMAPS:
        put(m, RUNS, (LAST_VALUES, m.run_first, m.run_end - m.run_first), m.block > 0)
        m.block = m.run_first = m.run_end = 0
    elif section not in (HEADER, VALUES):
        put(m, LOADED, NOTHING, max(m.judged - m.now, 0))


@inner
def _filter_block(m: Machine, row: int) -> None:
    """Blocks whose lines touch are read together."""
    start, stop = m.spans[row, m.block, 0], m.spans[row, m.block, 1]
    lines, gap = m.run_end - m.run_first, start > m.run_end
    if lines >= LONG_RUN or (gap and lines):
        put(m, RUNS, (VALUES, m.run_first, lines))
        m.run_first = m.run_end
    else:
        m.run_room += 1
    m.run_first, m.run_end = start if gap else m.run_first, stop
    m.block += 1
