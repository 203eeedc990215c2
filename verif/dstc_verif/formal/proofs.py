"""The proofs of a sign-off, each on a configuration that its prover finishes in a minute or two."""

from collections.abc import Iterator
from functools import partial

from dstc_hw.core.router import bank_depth
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY
from dstc_model.config.engines import CONDENSED, DECOUPLED, ENGINES, Lanes
from dstc_model.config.operand_types import DTYPES, INT8
from dstc_verif.sim.designs import small

from . import adder, axi, decoder, handshake, products, progress, sums, window
from .prover import Bounded, Pipelined, Proof, Unbounded

smallest = partial(small, dtype=INT8, tile=4, window=2)
SMALLEST_PACKING = smallest(pack=2)


def all_proofs() -> Iterator[Proof]:
    yield from _blocks()
    for engine in ENGINES:
        yield from _handshake(smallest(engine))
    yield from _handshake(SMALLEST_PACKING)
    yield from _sparse_engines()
    yield from _axi(smallest(top="accelerator", bus=64))


def _blocks() -> Iterator[Proof]:
    for dtype in DTYPES:
        for bypass in False, True:
            yield Proof(
                "The adder meets its specification",
                partial(adder.adder_meets_specification, bypass=bypass),
                Config.of(dtype=dtype),
                Pipelined(adder.DELAY),
                f"{dtype}, {'with' if bypass else 'without'} skip",
            )
    title = "The decoder puts each value at its bit's position"
    yield Proof(
        title, decoder.decoder_places_values, smallest(tile=32), Pipelined(1), "int8, tile 32"
    )
    title = "The locator finds each value's position"
    locates = decoder.locator_finds_positions
    yield Proof(title, locates, smallest(tile=16), Pipelined(1), "int8, tile 16")
    title = "The dealer gives each non-zero of a pack its entry"
    deals = decoder.dealer_fills_entries
    yield Proof(title, deals, smallest(tile=8, pack=4), Pipelined(2), "int8, 2x2, tile 8, pack 4")
    title = "The window never overflows or drops a step"
    windows = [smallest(engine, window=5) for engine in ENGINES if engine.window]
    for config in *windows, smallest(window=5, pack=4):
        yield Proof(title, window.window_keeps_its_steps, config, Unbounded())


def _handshake(config: Config) -> Iterator[Proof]:
    title = "The engine rests while C and D move"
    yield Proof(title, handshake.engine_rests_for_c_and_d, config, Unbounded())
    title = "Every stream keeps the handshake"
    yield Proof(title, handshake.streams_keep_the_handshake, config, Pipelined(ADD_LATENCY + 1))
    if config.banks or config.pack > 1:  # the prover finds no invariant for these in minutes
        return
    within = 64 if config.engine.lanes is Lanes.NONE else 48
    title = f"A step is taken, and a tile ends, within {within} cycles"
    yield Proof(title, partial(progress.a_tile_ends, within=within), config, Unbounded())


def _sparse_engines() -> Iterator[Proof]:
    laned, banked = smallest(DECOUPLED), smallest(CONDENSED, banks=2)
    methods: dict[Config, tuple[Unbounded | Bounded, Bounded]] = {
        laned: (Unbounded(), Bounded(14)),
        SMALLEST_PACKING: (Bounded(13), Bounded(13)),
        banked: (Unbounded(), Bounded(12)),
    }
    for config, (one_sum, every_sum) in methods.items():
        for side, only in ("a", (1, 2)), ("b", (2, 3)):
            verb = "queued" if config.banks else "issued"
            title = f"Each product is {verb} once, in k order, with its value of {side.upper()}"
            describe = partial(products.products_are_issued_once, side=side)
            yield Proof(f"{title}: sum {only}", partial(describe, only=only), config, one_sum)
            yield Proof(f"{title}: every sum", describe, config, every_sum)
    title = "The queues keep each sum's order, and keep clear of banks and adders in use"
    yield Proof(title, products.collector_keeps_the_order, banked, Bounded(10))

    title, fresh = "No addition reads a stale sum", sums.merger_reads_fresh_sums
    full = Config.of(engine=DECOUPLED)  # a lane's merger is small enough to prove at full size
    yield Proof(title, fresh, full, Unbounded(), f"one lane: fp16, {bank_depth(full)} sums")
    yield Proof(title, fresh, banked, Bounded(20))
    title = "D is C plus the products, in k order"
    for config, cycles in (laned, 22), (SMALLEST_PACKING, 23):  # the dealer takes one more
        yield Proof(title, sums.core_adds_up, config, Bounded(cycles))


def _axi(config: Config) -> Iterator[Proof]:
    bus = f"{config.bus}-bit bus"
    title = "The AXI4 master's offers are steady, aligned and within 4 KiB"
    yield Proof(title, axi.master_makes_legal_requests, config, Pipelined(1), bus)
    title = "The AXI4 master ends each write on beat AWLEN"
    yield Proof(title, axi.master_writes_whole_bursts, config, Unbounded(), bus)
    title = "The AXI4-Lite slave answers each request once"
    yield Proof(title, axi.slave_answers_each_request, config, Unbounded())
