"""A program for each way in which a job can go wrong."""

from collections.abc import Iterator

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding.pieces import bits_of
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import EXPONENT_BITS, MAX_LOAD_LINES, VERSIONS, Pad
from dstc_model.isa.memory import LINE_BYTES, capacity, pack_slab, store_lines
from dstc_model.isa.registers import Fault, Launch

from .directed import laid_out

FAR = 1 << 20
"""An address past every job's memory."""


def faulty(config: Config) -> dict[str, tuple[Memory, Launch, Fault]]:
    """A job for each way of going wrong. Each first does enough to have bursts open."""
    steps, ones = np.arange(config.tile), np.ones(config.tile**2, config.dtype.operand)
    bitmaps = np.full(config.tile, (1 << config.tile) - 1, np.uint64)
    good, short = (pack_slab(config, steps, bitmaps, bits_of(v)) for v in (ones, ones[1:]))
    operands, tile_bytes = good + short, LINE_BYTES * store_lines(config, encode=False)
    start = len(operands)
    end, (rows, lines) = start + 2 * tile_bytes, capacity(config, Pad.A1)
    store = f"STORE address={start}"
    before = f"LOAD pad=0\nLOAD pad=2\nWAIT loads=0\nSPWMMA\n{store}\nSPWMMA\n{store}\n"
    bits, variant = config.dtype.bits, config.dtype.variant
    target = f"TARGET tile={config.tile} version={{}} operand_bits={{}} variant={{}}".format
    bad_rows = {"scaled floats": "ROW multiplier=1"} if config.dtype.floating else {}
    if config.tile < 32:
        bad_rows |= {f"no such {name}": f"ROW {name}={config.tile}" for name in ("row", "source")}
    jobs, of_networks = {}, _of_networks(config, len(good), range(start, end))
    for name, text, fault in (
        ("unknown opcode", ".bytes ee" + "00" * 15, Fault.INSTRUCTION),
        ("zeros", ".bytes " + "00" * 16, Fault.INSTRUCTION),
        ("reserved bit", ".bytes 07" + "00" * 14 + "80", Fault.INSTRUCTION),
        ("other width", target(VERSIONS[-1], 2 * bits, variant), Fault.TARGET),
        ("other variant", target(VERSIONS[-1], bits, variant + 1), Fault.TARGET),
        ("later version", target(VERSIONS[-1] + 1, bits, variant), Fault.TARGET),
        ("late C", f"SPWMMA\nLOADC\n{store}", Fault.SEQUENCE),
        ("open tile", "SPWMMA", Fault.SEQUENCE),
        ("open pool", "SPWMMA\nPOOL", Fault.SEQUENCE),
        *((name, text, Fault.INSTRUCTION) for name, text in bad_rows.items()),
        ("odd address of a STORECLIP", f"POOL\nSTORECLIP address={start + 32}", Fault.ALIGNMENT),
        ("STORECLIP above", f"POOL\nSTORECLIP encode=1 address={end - LINE_BYTES}", Fault.OUTPUT),
        ("odd address", "LOAD pad=1 address=32", Fault.ALIGNMENT),
        ("store below", f"STORE address={start - LINE_BYTES}", Fault.OUTPUT),
        ("store above", f"STORE address={end - tile_bytes + LINE_BYTES}", Fault.OUTPUT),
        ("no such scratchpad", "LOAD pad=3", Fault.SCRATCHPAD),
        ("past the rows", f"LOAD pad=1 row={rows}", Fault.SCRATCHPAD),
        ("past the lines", f"LOAD pad=1 line={lines}", Fault.SCRATCHPAD),
        ("wrong count", f"WAIT products=0\nLOAD pad=1 address={len(good)}", Fault.BITMAP),
        ("odd address of a LOADIF", "LOADIF slot=1 address=32", Fault.ALIGNMENT),
        ("LOADIF past the lines", "LOADIF slot=1 line=65535", Fault.SCRATCHPAD),
        ("LOADIF's count", f"WAIT products=0\nLOADIF address={len(good)}", Fault.BITMAP),
        (
            "the first of two",
            f"WAIT products=0\nLOAD address={len(good)}\nLOAD row={rows}",
            Fault.BITMAP,
        ),
        ("read of a slab", f"LOAD pad=1 address={FAR}", Fault.READ),
        ("read of C", f"LOADC address={FAR}\n{store}", Fault.READ),
        ("read of the program", "WAIT", Fault.READ),
        ("write", f"STORE address={FAR}\n{store}", Fault.WRITE),
        *((text, f"WAIT products=0\n{text}", fault) for text, fault in of_networks),
    ):
        image, launch = laid_out(operands, bytes(end - start), before + text)
        if name == "read of the program":
            launch = launch._replace(length=100)
        elif fault is Fault.WRITE:
            launch = launch._replace(output_end=2 * FAR)
        jobs[name] = image, launch, fault
    return jobs


def _of_networks(config: Config, slab_bytes: int, output: range) -> Iterator[tuple[str, Fault]]:
    """The instructions of version 3. Memory starts with a good slab, and then a miscounted one."""
    tile, whole, (rows, lines) = config.tile, slab_bytes // LINE_BYTES, capacity(config, Pad.A0)
    shape, at = f"rows={tile} columns={tile}", f"address={output.start}"
    plain = f"STOREPLAIN rows=2 columns=2 {at}"
    past_their_range = [
        *(f"LOADALL lines={n}" for n in (0, MAX_LOAD_LINES + 1)),
        *(f"{name} rows={n}" for name in ("LOADBIAS", "POOLROWS") for n in (0, tile + 1)),
        *(f"{name} rows=1" for name in ("LOADPLAIN", f"STORESLAB {at}", f"STOREPLAIN {at}")),
        f"LOADALL lines={whole} diagonal={tile.bit_length() + 1}",
        f"LOADPLAIN rows={tile + 1} columns=1",
        "LOADVECTOR count=0",
        "LOADVECTOR count=257 copies=1",
        "LOADBIAS rows=1 form=3",
        "SPGATHER mask=3 rows=1",
        f"{plain} pitch=4",
        *[f"SCALES factor2={1 << EXPONENT_BITS}", "SCALES zero=1"] * config.dtype.floating,
        *["TABLE", "FINISH table=1"] * (config.dtype.bits > 8),
    ]
    misaligned = [
        f"LOADALL lines={whole} address=32",
        "LOADBIAS rows=1 address=32",
        f"STORESLAB {shape} address={output.start + 32}",
        f"{plain} pitch=10",
        *["LOADVECTOR count=1 address=1", f"LOADPLAIN {shape} pitch=1"] * (config.dtype.bits > 8),
    ]
    for fault, texts in {
        Fault.INSTRUCTION: past_their_range,
        Fault.ALIGNMENT: misaligned,
        Fault.SEQUENCE: ["SPWMMA\nLOADBIAS rows=1", "POOLROWS rows=1"],
        Fault.OUTPUT: [
            f"{plain} pitch={len(output) - 4}",
            f"{plain} pitch={(1 << 32) - 4}",
            f"STORESLAB rows=1 columns=1 address={output.stop - 2 * LINE_BYTES}",
        ],
        Fault.SCRATCHPAD: [
            f"LOADALL lines={whole} pad=3",
            f"LOADALL lines={whole} row={rows}",
            f"LOADPLAIN {shape} line={lines}",
            f"LOADVECTOR count=1 row={rows}",
        ],
        Fault.BITMAP: [
            *(f"LOADALL lines={n}" for n in (1, whole - 1)),
            f"LOADALL lines={whole} address={slab_bytes}",
        ],
        Fault.READ: [
            f"LOADALL lines={whole} address={FAR}",
            f"LOADPLAIN rows=2 columns=1 pitch={FAR}",
            f"LOADPLAIN rows=2 columns=1 address=64 pitch={(1 << 32) - 64}",
            f"LOADVECTOR count=1 address={FAR}",
            f"LOADBIAS rows=1 address={FAR}\n{plain} pitch=8",
        ],
        Fault.WRITE: [f"{plain} pitch={FAR}"],
    }.items():
        yield from ((text, fault) for text in texts)
