"""Whether the benches can fail: each must catch the mutants of its design."""

import re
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
from dstc_hw.top import FlatPorts
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES, Engine
from dstc_model.config.operand_types import DTYPES, DType
from dstc_model.errors import VerificationError
from dstc_synth.export.verilog import export
from dstc_verif.benches.observed import MultiplyAdd, Observed
from dstc_verif.benches.suite import JOBS
from dstc_verif.sim.designs import small

from . import ACCELERATOR, Table
from .faults import TOP, Design, Mutant
from .killers import Killer, accelerator_benches, bench

LEAST_KILLED = 0.98
MORE_JOBS = 10 * JOBS
_WRAPPERS = TOP, f"{TOP}_observed", f"{TOP}_multiply_add"


class Fate(StrEnum):
    KILLED = "killed"
    HARMLESS = "proved harmless"
    ALIVE = "alive"


@dataclass(frozen=True)
class Target:
    design: Callable[[Config], wiring.Component]
    config: Config
    killer: Killer
    mutants: int = 10
    """In each module."""


def _multiply_add(dtype: DType) -> Target:
    """Rounding makes far more logic to go wrong."""
    return Target(
        MultiplyAdd, small(dtype=dtype), bench("multiply_add"), 20 if dtype.floating else 4
    )


def _core(engine: Engine) -> Target:
    return Target(lambda config: Observed(Core(config)), small(engine), bench("core"))


TARGETS = (
    *map(_multiply_add, DTYPES),
    Target(lambda c: Observed(Decoder(c), "values", "bitmap"), small(), bench("decoder", "dec")),
    Target(lambda c: Observed(Locator(c), "positions", "used"), small(), bench("decoder", "loc")),
    *map(_core, {engine.circuit: engine for engine in ENGINES}.values()),
    Target(Accelerator, ACCELERATOR, accelerator_benches, 4),
)
"""A block that several have is mutated in the first, and a shared circuit as its last engine."""


def sign_off(seed: int = 1) -> Table:
    fates: dict[tuple[DType, str], Counter[Fate]] = defaultdict(Counter)
    for target in TARGETS:
        dtype = target.config.dtype
        done = [block for each, block in fates if each is dtype]
        for mutant, fate in judge(target, seed, skip=done).items():
            fates[dtype, _block(mutant.module)][fate] += 1
            if fate is Fate.ALIVE:
                print(f"alive in {target.config}: {mutant.command}")
    total = sum(fates.values(), Counter())
    share = total[Fate.KILLED] / (total[Fate.KILLED] + total[Fate.ALIVE])
    if share < LEAST_KILLED:
        raise VerificationError(f"only {share:.1%} of the mutants that may matter were killed")
    rows = {f"{block}, {dtype}": counts for (dtype, block), counts in fates.items()}
    rows[f"**all: {share:.1%} of those not proved harmless are killed**"] = total
    return [
        {"block": name, "mutants": str(counts.total()), **{f: str(counts[f]) for f in Fate}}
        for name, counts in rows.items()
    ]


def judge(target: Target, seed: int, skip: Collection[str] = ()) -> dict[Mutant, Fate]:
    with tempfile.TemporaryDirectory() as scratch:
        design = Design(export(FlatPorts(target.design(target.config)), TOP), Path(scratch))
        mutants = [
            mutant
            for module in design.modules
            if module not in _WRAPPERS and _block(module) not in skip
            for mutant in design.faults(module, target.mutants, seed)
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
            killed = target.killer(target.config, verilog, list(alive), jobs) if alive else []
            for number, mutant in alive.items():
                if number in killed:
                    fates[mutant] = Fate.KILLED
                elif proof(mutant):
                    fates[mutant] = Fate.HARMLESS
    return fates


def _block(module: str) -> str:
    return re.sub(rf"^{TOP}_|__.*", "", module).replace("_", " ")
