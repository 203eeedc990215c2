"""Area and delay in standard cells.

Each distinct module is mapped once, and the instances are then wired up and timed as one netlist.
"""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from dstc_synth.export.kit import USUAL_PERIOD_NS
from dstc_synth.export.verilog import block_names

from .blocks import Block, synthesise
from .liberty import Liberty, Library, load_library
from .mapping import MappedLogic, map_logic
from .netlist import Netlist, Placed
from .saving import saved_files
from .timing import Paths, longest_path, longest_paths, opensta_period

BUFFERS = "buffers"
"""The row for the buffer trees between blocks."""
WORTH_A_TRIAL = 0.002
"""The least share of the area that a slower mapping must save for it to be timed."""


@dataclass(frozen=True)
class BlockArea:
    """All instances of one module, without their children. Area is in the library's unit."""

    instances: int
    area: float
    flip_flops: int = 0
    latches: int = 0
    scratchpad_bits: int = 0
    delay_ns: float | None = None
    """The longest path that ends at these flip-flops, wherever it starts."""


@dataclass(frozen=True)
class Area:
    blocks: dict[str, BlockArea]
    nand2_area: float
    delay_ns: float | None
    wire_load_ns: float | None
    opensta_ns: float | None
    wiring: Netlist
    mappings: dict[str, MappedLogic]

    @property
    def area(self) -> float:
        return sum(block.area for block in self.blocks.values())

    def netlist(self) -> dict[str, str | Path]:
        """The files that hold it, by name."""
        return saved_files(self.wiring, self.mappings, self.opensta_ns or USUAL_PERIOD_NS)

    def cells(self) -> list[Placed]:
        """With the blocks named as in `blocks`."""
        names = block_names({each.block.name for each in self.wiring.instances}, self.wiring.top)
        return [
            each._replace(block=names[each.block] if each.block else BUFFERS)
            for each in self.wiring.cells(self.mappings)
        ]


def measure(verilog: str, top: str, liberty: Liberty = None, opensta: bool = False) -> Area:
    """Of Verilog that was exported for a chip.

    Without a library, logic is mapped for area alone, to generic gates, and is not timed.
    """
    library = load_library(liberty)
    blocks = synthesise(verilog, top, library)
    options = _mappings(blocks, library)
    chosen = {name: min(each, key=lambda one: one.delay_ns) for name, each in options.items()}
    netlist = Netlist(blocks, top, library, chosen)
    counts = Counter(instance.block.name for instance in netlist.instances)
    buffers = BlockArea(len(netlist.buffers), len(netlist.buffers) * library.buffer.area)
    clocked = {name: sum(cell.area for cell, _ in blocks[name].clocked) for name in counts}
    delay, paths = None, Paths({}, None)
    if library.real:
        fixed_area = buffers.area + sum(counts[name] * clocked[name] for name in counts)
        chosen, delay = _relax(netlist, options, chosen, counts, fixed_area)
        paths = longest_paths(netlist, chosen)
    labels = block_names(counts, top)
    rows = {
        labels[name]: BlockArea(
            instances=count,
            area=count * (clocked[name] + chosen[name].area),
            flip_flops=count * sum(cell.flip_flop for cell, _ in blocks[name].clocked),
            latches=count * sum(cell.latch for cell, _ in blocks[name].clocked),
            scratchpad_bits=count * blocks[name].scratchpad_bits,
            delay_ns=paths.by_block.get(name),
        )
        for name, count in counts.items()
    }
    period = opensta_period(netlist, chosen) if opensta and library.real else None
    return Area(
        blocks=dict(sorted((rows | {BUFFERS: buffers}).items(), key=lambda row: -row[1].area)),
        nand2_area=library.nand2.area,
        delay_ns=delay,
        wire_load_ns=paths.with_wire_load,
        opensta_ns=period,
        wiring=netlist,
        mappings=chosen,
    )


def _mappings(blocks: dict[str, Block], library: Library) -> dict[str, list[MappedLogic]]:
    """Each block's choices, made on all cores."""

    def ways(block: Block) -> list[tuple[str, str]]:
        if not library.real:
            return [(block.logic, "small")]
        decoded = [(block.decoded_logic, "decoded")] if block.decoded_logic else []
        return [(block.logic, "fast"), (block.logic, "small"), *decoded]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        started = {
            name: [pool.submit(map_logic, *way, library) for way in ways(block)]
            for name, block in blocks.items()
        }
    return {name: [each.result() for each in futures] for name, futures in started.items()}


def _relax(
    netlist: Netlist,
    options: dict[str, list[MappedLogic]],
    chosen: dict[str, MappedLogic],
    counts: Counter[str],
    fixed_area: float,
) -> tuple[dict[str, MappedLogic], float]:
    """Give blocks smaller mappings wherever that lowers the whole design's area x delay."""

    def area(mappings: dict[str, MappedLogic]) -> float:
        return fixed_area + sum(count * mappings[name].area for name, count in counts.items())

    delay = longest_path(netlist, chosen)
    trials = [(name, mapping) for name in counts for mapping in options[name]]
    trials.sort(key=lambda trial: area(chosen | dict([trial])))
    for name, mapping in trials:
        trial = chosen | {name: mapping}
        if area(trial) >= area(chosen) * (1 - WORTH_A_TRIAL):
            continue
        allowed = delay * area(chosen) / area(trial)
        if mapping.delay_ns <= allowed and (slower := longest_path(netlist, trial)) < allowed:
            chosen, delay = trial, slower
    return chosen, delay
