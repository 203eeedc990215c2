"""Energy in words. It is always an estimate."""

from collections.abc import Iterable

from dstc.running.result import Figures
from dstc.studies.result import Design

LISTED_BLOCKS = 3


def joules(pj: float) -> str:
    units = "pJ", "nJ", "uJ", "mJ", "J"
    step = sum(pj >= 999.5 * 1000**power for power in range(len(units) - 1))
    return f"{pj / 1000**step:#.3g}".rstrip(".") + f" {units[step]}"


def energy_cell(result: Figures | Design) -> str:
    return "~" * result.energy_scaled + joules(result.energy_pj or 0)


def largest_blocks(run: Figures) -> str:
    blocks = sorted(run.energy.items(), key=lambda block: -block[1])[:LISTED_BLOCKS]
    return ", ".join(f"{pj / (run.energy_pj or 1):.0%} {name}" for name, pj in blocks)


def energy_facts(runs: Iterable[Figures]) -> list[tuple[str, str]]:
    """What the column of energy rests on."""
    bases = dict.fromkeys(filter(None, (run.energy_basis for run in runs)))
    sources = dict.fromkeys(f"estimated for {basis.source}" for basis in bases)
    scaled = dict.fromkeys(f"~ is scaled from {b.scaled_from}" for b in bases if b.scaled_from)
    return [("energy", "; ".join([*sources, *scaled]))] if bases else []
