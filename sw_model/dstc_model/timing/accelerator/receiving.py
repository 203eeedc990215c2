"""A cycle of the loader's receiver and its load filter, and what each kind of load asks of them."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.config.queues import CONVERTER_STAGES, HEADER_STAGES, LONG_RUN, VERDICT_STAGES
from dstc_model.isa import instructions as isa
from dstc_model.isa.effect import Effect
from dstc_model.isa.memory import LINE_BITS, SLAB_BLOCKS, bitmap_lines, block_bits, block_steps
from dstc_model.jit import inner
from dstc_model.workloads import Array, Indices

from .machine import (
    BIASES,
    BITMAPS,
    HEADER,
    HEADERS,
    LAST_VALUES,
    LINES,
    LOADED,
    NOTHING,
    PLAIN,
    PURPOSES,
    RUNS,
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
            section, cycles = PLAIN, _plain_work(config, load, spans)
        elif isinstance(load, isa.LoadAll):
            section, cycles = WHOLE, _slab_work(config, len(spans), load.lines, load.diagonal > 0)
        else:
            section, cycles = HEADER, _in_lines(len(spans), LINE_BITS // block_bits(config))
    tables["line_cycles"][row, : len(cycles)], tables["first_lines"][row] = cycles, len(cycles)
    return section


def _in_lines(cycles: int, per_line: int) -> Indices:
    return np.minimum(np.arange(cycles, 0, -per_line), per_line)


@cache
def _slab_work(config: Config, blocks: int, lines: int, diagonal: bool) -> Indices:
    """A cycle for each block of bitmaps, and one for any other line."""
    cycles, per_line = np.ones(lines, np.int64), LINE_BITS // block_bits(config)
    bitmaps = slice(1, 1 + bitmap_lines(config, blocks, diagonal))
    cycles[bitmaps] = _in_lines(blocks, SLAB_BLOCKS if diagonal else per_line)
    return cycles


@cache
def _bias_work(config: Config, rows: int, form: int) -> tuple[tuple[int, int], Indices]:
    """Its beats and words, and a cycle for each word of a bias, or each group of whole rows."""
    beats, across, (height, width) = config.beats_of(rows), config.beat_grid[1], config.beat_shape
    words = (beats // across, across, beats)[form]
    cycles = rows * across if form == isa.Bias.WHOLE_ROWS else words
    sums = height if form == isa.Bias.BY_ROW else width
    return (beats, words), _in_lines(cycles, LINE_BITS // (sums * SUM_BITS))


def _plain_work(config: Config, load: isa.LoadPlain | isa.LoadVector, spans: Indices) -> Indices:
    """A cycle for each word that is made, and one for each row that starts inside a word."""
    lanes, lines = block_steps(config), int(np.diff(spans).sum())
    word_bytes = lanes * config.dtype.operand.itemsize
    if isinstance(load, isa.LoadVector):
        cycles = -(-(load.count << load.copies) // lanes) + (load.address % word_bytes > 0)
    else:
        starts = load.address + load.pitch * np.arange(load.rows)
        cycles = load.rows * -(-load.columns // lanes) + int(np.count_nonzero(starts % word_bytes))
    return np.diff(np.arange(lines + 1) * max(cycles, lines) // lines)


@inner
def receive(m: Machine) -> None:
    can_end = has_room(m, LOADED)
    if has_item(m, LOADED):
        take(m, LOADED)
    if m.now < m.receiver_free or not has_item(m, PURPOSES):
        return
    section, row, lines = head(m, PURPOSES)
    if not m.begun:
        if not can_end or (m.now < m.converter_free and section != PLAIN):
            return
        m.begun = 1
        if section in (BITMAPS, PLAIN):
            m.receiver_free = m.now + (HEADER_STAGES if section == BITMAPS else 1)
            return
    if m.lines_done < lines and has_item(m, LINES):
        _use_line(m, section, row, lines)
        if section == BITMAPS and m.lines_done == lines:
            _end(m, section)
    elif m.lines_done == lines:
        _end(m, section)


@inner
def _use_line(m: Machine, section: int, row: int, lines: int) -> None:
    m.line_cycle += 1
    if section == BITMAPS:
        _filter_block(m, row)
    if section in (HEADER, VALUES, LAST_VALUES) or m.line_cycle == m.line_cycles[row, m.lines_done]:
        take(m, LINES)
        m.lines_done, m.line_cycle = m.lines_done + 1, 0
        if section == HEADER:
            put(m, HEADERS, NOTHING)
        elif section == WHOLE and m.lines_done == 1:
            m.receiver_free = m.now + HEADER_STAGES + (m.size[row] == 0)
            m.judged = m.receiver_free + m.size[row] + VERDICT_STAGES
        elif section == SUMS and m.lines_done == lines:
            put(m, BIASES, (m.bias[row, 0], m.bias[row, 1], 0))


@inner
def _end(m: Machine, section: int) -> None:
    """A slab's load is finished only once the load filter has `judged` it."""
    take(m, PURPOSES)
    m.begun = m.lines_done = 0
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
