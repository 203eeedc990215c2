"""Whether the benches can fail: each must catch the mutants of its design."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from amaranth.lib import wiring

from dstc_hw.accelerator import Accelerator
from dstc_hw.core.core import Core
from dstc_hw.core.decoder import Decoder, Locator
from dstc_hw.engines.decoupled.dealer import Dealer
from dstc_hw.top import FlatPorts
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES
from dstc_model.config.operand_types import DTYPES, DType
from dstc_model.errors import VerificationError
from dstc_synth.export.verilog import export
from dstc_verif.benches.observed import Observed, ObservedMultiplyAdd
from dstc_verif.benches.suite import JOBS
from dstc_verif.sim.designs import small

from . import OTHER_ACCELERATOR, ROOMY_ACCELERATOR, Table, those_that
from .faults import TOP, FaultInjector, Mutant, block_of
from .killers import Killer, accelerator_benches, bench

SEED = 256038
"""Drawn at random once the tests were written. Draw another after adding one for a survivor."""
BITS_PER_MUTANT = 500
LEAST_KILLED = 0.98
MORE_JOBS = 10 * JOBS
WINDOW = 5
"""In a shorter one, a lane has read a slot's tags before any fault can overwrite them."""
_FOLLOW_THE_WIDTHS = (
    *("master", "fetcher", "padding filter", "receiver", "plain converter", "cbuffer"),
    *("dbuffer", "storer", "sum finisher", "writer", "segment packer"),
)
_WRAPPERS = TOP, f"{TOP}_observed", f"{TOP}_observed_multiply_add"


class Fate(StrEnum):
    KILLED = "killed"
    HARMLESS = "proved harmless"
    ALIVE = "alive"


@dataclass(frozen=True)
class Subject:
    """A design to mutate, and the bench that should notice."""

    design: Callable[[Config], wiring.Component]
    config: Config
    killer: Killer
    again: tuple[str, ...] = ()
    """The blocks that an earlier target had in another form."""


def _multiply_add(dtype: DType) -> Subject:
    blocks = "multiplier", "adder", "sorter", "normaliser"
    return Subject(ObservedMultiplyAdd, small(dtype=dtype), bench("multiply_add"), blocks)


def _core(config: Config, *again: str) -> Subject:
    return Subject(lambda config: Observed(Core(config)), config, bench("core"), again)


TARGETS = (
    *map(_multiply_add, {dtype.circuits: dtype for dtype in DTYPES}.values()),
    Subject(lambda c: Observed(Decoder(c), "values", "bitmap"), small(), bench("decoder", "dec")),
    Subject(lambda c: Observed(Locator(c), "positions", "used"), small(), bench("decoder", "loc")),
    Subject(
        lambda c: Observed(Dealer(c), "entries", "tags"), small(pack=4), bench("decoder", "dea")
    ),
    *(_core(small(each, window=WINDOW)) for each in {e.circuit: e for e in ENGINES}.values()),
    _core(small(window=WINDOW, pack=4), "collector", "group store", "picker"),
    Subject(Accelerator, ROOMY_ACCELERATOR, accelerator_benches),
    Subject(
        Accelerator,
        OTHER_ACCELERATOR,
        accelerator_benches,
        (*_FOLLOW_THE_WIDTHS, "datapath", "block finder"),
    ),
)
"""A block that several have is mutated in the first, and a shared circuit as its last engine."""


def sign_off(seed: int = SEED) -> Table:
    fates: dict[str, Counter[Fate]] = defaultdict(Counter)
    for target in TARGETS:
        for mutant, fate in judge(target, seed, skip=fates.keys() - set(target.again)).items():
            fates[mutant.block][fate] += 1
            if fate is Fate.ALIVE:
                print(f"alive in {target.config}: {mutant.command}", flush=True)
    total = sum(fates.values(), Counter())
    share = total[Fate.KILLED] / (total[Fate.KILLED] + total[Fate.ALIVE])
    if share < LEAST_KILLED:
        raise VerificationError(f"only {share:.1%} of the mutants that may matter were killed")
    of_all = total[Fate.KILLED] / total.total()
    shares = f"killed are {of_all:.1%} of all, and {share:.1%} of those not proved harmless"
    fates[f"**seed {seed}: {shares}**"] = total
    return [
        {"block": name, "mutants": str(counts.total()), **{f: str(counts[f]) for f in Fate}}
        for name, counts in fates.items()
    ]


def judge(target: Subject, seed: int, skip: Collection[str] = ()) -> dict[Mutant, Fate]:
    with tempfile.TemporaryDirectory() as scratch:
        design = FaultInjector(export(FlatPorts(target.design(target.config)), TOP), Path(scratch))
        mutants = [
            mutant
            for module, size in design.modules.items()
            if module not in _WRAPPERS and block_of(module) not in skip
            for mutant in design.faults(module, -(-size // BITS_PER_MUTANT), seed)
        ]
        verilog = design.with_faults(mutants)
        fates = dict.fromkeys(mutants, Fate.ALIVE)
        # The cheap attempts come first, and each leaves fewer mutants for the next.
        for jobs, proof in (
            (JOBS, design.harmless_in_block),
            (MORE_JOBS, design.harmless_in_context),
        ):
            alive = {
                n: mutant for n, mutant in enumerate(mutants, 1) if fates[mutant] is Fate.ALIVE
            }
            killed = target.killer(target.config, verilog, alive, jobs) if alive else []
            fates |= {alive[number]: Fate.KILLED for number in killed}
            left = [mutant for mutant in mutants if fates[mutant] is Fate.ALIVE]
            fates |= dict.fromkeys(those_that(proof, left), Fate.HARMLESS)
    return fates
