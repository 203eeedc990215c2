"""What each cycle adds to the counters: its steps, its products and its cause."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data

from dstc_hw.core.core import Core
from dstc_hw.logic import delayed, transfer
from dstc_model.config import Config
from dstc_model.isa.registers import CAUSES
from dstc_model.isa.widths import store_lanes

from .words import popcount, total


def events_layout(config: Config) -> data.StructLayout:
    work = {"steps": config.pack.bit_length(), "products": (config.tile**2).bit_length()}
    clipped = {"clipped": store_lanes(config).bit_length()}
    return data.StructLayout({f"{cause}_cycles": 1 for cause in CAUSES} | work | clipped)


def counted_layout(config: Config) -> data.StructLayout:
    """The datapath's events, and those that the top level adds: one for each counter."""
    traffic = dict.fromkeys(("bytes_read", "bytes_written"), range(config.bus // 8 + 1))
    return data.StructLayout({"cycles": 1, **traffic, **events_layout(config).members})


def count_events(m: Module, config: Config, core: Core, busy: Any, events: Any) -> None:
    """Drive `events` from the core's ports, and from the units that are `busy`."""
    step = core.step
    finishing = Signal()
    tile, steps, products = config.tile, [], []
    for number in range(config.pack):
        counts = [Signal(range(tile + 1), name=f"{side}_count") for side in "ab"]
        bitmaps = [step.p[side].bitmap.word_select(number, tile) for side in "ab"]
        for count, bitmap in zip(counts, bitmaps, strict=True):
            m.d.sync += count.eq(Mux(transfer(step), popcount(m, bitmap), 0))
        steps.append(counts[0].any())  # only the step that ends a tile is empty
        products.append(delayed(m, counts[0] * counts[1], 1, reset=True, name="products")[-1])
    with m.If(transfer(step) & step.p.last):
        m.d.sync += finishing.eq(1)
    with m.Elif(transfer(core.d) & core.d.p.last):
        m.d.sync += finishing.eq(0)
    m.d.comb += [events.steps.eq(total(steps)), events.products.eq(total(products))]

    first_that_holds = (
        ("active", core.active),
        ("store", core.d.valid & ~core.d.ready),
        ("load", core.c.ready & ~core.c.valid),
        ("core", step.valid | finishing),
        ("skip", busy.product),
        ("load", busy.load),
        ("store", busy.store),
        ("fetch", 1),
    )
    for number, (cause, condition) in enumerate(first_that_holds):
        with (m.Elif if number else m.If)(condition):
            m.d.comb += events[f"{cause}_cycles"].eq(1)
