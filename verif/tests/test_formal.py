"""The quick proofs hold, and each kind of proof finds a fault seeded on a component's ports."""

from functools import partial

import pytest
from amaranth import Cat, Signal

from dstc_hw.accelerator.bus.axi import Master
from dstc_hw.arithmetic import Adder
from dstc_hw.core.control import TileControl
from dstc_hw.core.decoder import Decoder
from dstc_hw.core.merger import Bank
from dstc_hw.engines.baselines.dense import Dense
from dstc_hw.engines.condensed.collector import OperandCollector
from dstc_hw.engines.decoupled.collector import Collector
from dstc_hw.engines.decoupled.dealer import Dealer
from dstc_hw.engines.decoupled.picker import Picker
from dstc_hw.logic import delayed
from dstc_model.config.design import ADD_LATENCY
from dstc_model.config.engines import CONDENSED, DENSE
from dstc_model.errors import VerificationError
from dstc_verif.formal import adder, axi, decoder, handshake, products, progress, sums, window
from dstc_verif.formal.proofs import smallest
from dstc_verif.formal.prover import Bounded, Pipelined, Proof, Unbounded, prove

ISSUE = partial(products.products_are_issued_once, side="a", only=(1, 2))
PROOFS = {
    "adder": (
        partial(adder.adder_meets_specification, bypass=False),
        smallest(dtype="fp16"),
        Pipelined(adder.DELAY),
    ),
    "bf16 adder": (
        partial(adder.adder_meets_specification, bypass=True),
        smallest(dtype="bf16"),
        Pipelined(adder.DELAY),
    ),
    "decoder": (decoder.decoder_places_values, smallest(), Pipelined(1)),
    "dealer": (decoder.dealer_fills_entries, smallest(pack=4), Pipelined(2)),
    "handshake": (handshake.streams_keep_the_handshake, smallest(), Pipelined(ADD_LATENCY + 1)),
    "window": (window.window_keeps_its_steps, smallest(), Unbounded()),
    "decoupled": (ISSUE, smallest(), Bounded(14)),
    "packing": (ISSUE, smallest(pack=2), Bounded(13)),
    "condensed": (ISSUE, smallest(CONDENSED, banks=2), Bounded(12)),
    "queues": (products.collector_keeps_the_order, smallest(CONDENSED, banks=2), Bounded(8)),
    "buffer": (sums.merger_reads_fresh_sums, smallest(CONDENSED, banks=2), Bounded(12)),
    "merger": (sums.merger_reads_fresh_sums, smallest(), Unbounded()),
    "progress": (partial(progress.a_tile_ends, within=24), smallest(DENSE), Bounded(44)),
    "axi": (axi.master_writes_whole_bursts, smallest(top="accelerator", bus=128), Bounded(12)),
}


def lose_one_total(m, adder):
    with m.If(delayed(m, adder.sum == 0x3F812345, ADD_LATENCY - 1)[-1]):
        m.d.comb += adder.result.eq(0x3F812345)


def forget_the_last_position(m, decoder):
    m.d.comb += decoder.o.p.b["values"][-1].eq(0)


def forget_the_step(m, dealer):
    m.d.comb += dealer.o.p.a.tags[2].step.eq(0)


def withdraw_d(m, control):
    with m.If(delayed(m, control.d.valid & ~control.d.ready, 1)[1]):
        m.d.comb += control.d.valid.eq(0)


def take_every_step(m, collector):
    m.d.comb += collector.step.ready.eq(1)


def drop_a_product(m, picker):
    with m.If(delayed(m, picker.valid, 1)[1]):
        m.d.comb += picker.valid.eq(0)


def ignore_hazards(m, collector):
    m.d.comb += collector.accesses[0].valid.eq(collector.busy)


def miss_the_last_write(m, bank):
    with m.If(delayed(m, bank.scatter & (bank.scatter_index == bank.gather_index), 1)[1]):
        m.d.comb += bank.old.eq(delayed(m, bank.old, ADD_LATENCY)[-1])


def stay_busy_after_three_steps(m, engine):
    with m.If(Cat(delayed(m, engine.step.valid & engine.step.ready, 2, reset=True)).all()):
        m.d.sync += (stuck := Signal()).eq(1)
    with m.If(stuck):
        m.d.comb += engine.busy.eq(1)


def end_bursts_early(m, master):
    m.d.comb += master.axi.wlast.eq(1)


@pytest.mark.parametrize("name", [name for name in PROOFS if name != "adder"])
def test_proof_holds(name):
    assert prove(Proof(name, *PROOFS[name]))


@pytest.mark.parametrize(
    ("name", "component", "fault", "claim"),
    [
        ("adder", Adder, lose_one_total, "as specified"),
        ("decoder", Decoder, forget_the_last_position, "at its bit's position"),
        ("dealer", Dealer, forget_the_step, "an entry is its non-zero"),
        ("packing", Dealer, forget_the_step, "no product is lost|once and in order"),
        ("handshake", TileControl, withdraw_d, r"\.d is steady"),
        ("window", Collector, take_every_step, "no needed slot is filled"),
        ("decoupled", Picker, drop_a_product, "no product is lost|once and in order"),
        ("queues", OperandCollector, ignore_hazards, "a sum rests|once and in order|one access"),
        ("merger", Bank, miss_the_last_write, "up to date"),
        ("progress", Dense, stay_busy_after_three_steps, "moves on"),
        ("axi", Master, end_bursts_early, "WLAST"),
    ],
)
def test_proof_finds_a_fault(monkeypatch, name, component, fault, claim):
    sound = component.elaborate

    def faulty(self, platform):
        m = sound(self, platform)
        fault(m, self)
        return m

    monkeypatch.setattr(component, "elaborate", faulty)
    with pytest.raises(VerificationError, match=claim):
        prove(Proof(name, *PROOFS[name]))


def test_an_assumption_that_rules_out_the_covers_is_refused():
    def describe(monitor, config):
        decoder.decoder_places_values(monitor, config)
        monitor.assume("A is empty", monitor.parts(Decoder)[0].i.p.a.bitmap == 0)

    with pytest.raises(VerificationError, match="vacuous"):
        prove(Proof("decoder", describe, smallest(), Bounded(4)))


def test_memories_and_constants_start_with_any_contents():
    def describe(monitor, config):
        bank = monitor.add(Bank(4), scatter=0, sums_write=0, gather=1, gather_index=0)
        monitor.require("a sum stays", bank.old == monitor.past(bank.old), when=monitor.after(1))
        monitor.cover("nothing is zero", Cat(bank.old, monitor.constant(4)).all())

    assert prove(Proof("bank", describe, smallest(), Bounded(4)))
