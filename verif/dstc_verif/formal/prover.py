"""Proving a monitor's claims: its Verilog goes through Yosys to the model checkers of its ABC."""

import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dstc_model.config import Config
from dstc_model.errors import VerificationError
from dstc_synth import tools
from dstc_synth.export.verilog import export
from dstc_synth.tools.programs import run_abc

from .monitor import Miter, Monitor

SEARCH_DEPTH = 60
"""Cycles within which a cover, or a run that shows a failure, is looked for."""

# Registers and memories lose their initial values, as on a chip, and X becomes any value. Nothing
# is optimised here, since Yosys would choose convenient values for both.
_TO_AIGER = (
    "read_verilog miter.v; hierarchy -top miter; proc -norom; memory_collect; memory_map; "
    "setattr -unset init miter_*/w:*; flatten; opt_clean; techmap; setundef -undriven -anyseq; "
    "aigmap; opt_clean; write_aiger -zinit miter.aig"
)


@dataclass(frozen=True)
class Unbounded:
    """Property-directed reachability finds an inductive invariant."""

    def check(self) -> tuple[list[str], str]:
        """ABC's commands, and what they print if the claims hold."""
        return ["pdr -nct"], "Property proved"

    def __str__(self) -> str:
        return "unbounded"


@dataclass(frozen=True)
class Pipelined:
    """The claims hold in the first `cycles` cycles, and that long after any state whatever."""

    cycles: int

    def check(self) -> tuple[list[str], str]:
        unroll = ["orpos", f"frames -F {self.cycles + 1}", "comb", f"cone -O {self.cycles}", "dc2"]
        base, held = Bounded(self.cycles).check()
        commands = ["backup", *unroll, "&get", "&kissat", "restore", *base]
        return commands, f"Unsatisfiable.*({held})"

    def __str__(self) -> str:
        return "unbounded"


@dataclass(frozen=True)
class Bounded:
    """Every run of `cycles` cycles from power-up."""

    cycles: int

    def check(self) -> tuple[list[str], str]:
        held = f"No output asserted in {self.cycles} frames|Explored all reachable states"
        return [f"bmc3 -g -F {self.cycles}"], held

    def __str__(self) -> str:
        return f"to depth {self.cycles}"


@dataclass(frozen=True)
class Proof:
    title: str
    describe: Callable[[Monitor, Config], None]
    config: Config
    method: Unbounded | Pipelined | Bounded
    scope: str = ""
    """The part of `config` that matters, where the rest does not."""

    @property
    def subject(self) -> str:
        return self.scope or str(self.config)

    def __str__(self) -> str:
        return f"{self.title} ({self.subject})"


def prove(proof: Proof) -> Monitor:
    """Its monitor, once all covers are reached and all claims hold; or else a VerificationError."""
    monitor = Monitor()
    proof.describe(monitor, proof.config)
    claims, covers = list(monitor.requirements), list(monitor.covers)
    assert claims and covers
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "miter.v").write_text(export(Miter(monitor), "miter"))
        tools.run("yosys", ["-q", "-p", _TO_AIGER], folder)

        def run(first: int, count: int, commands: list[str]) -> str:
            outputs = ["&read miter.aig", f"&cone -O {first} -R {count}", "&put"]
            return run_abc([*outputs, "scleanup", "dc2", *commands], folder)

        commands, held = proof.method.check()
        log = run(0, len(claims), commands)
        if not re.search(held, log, re.S):
            if "Result: Satisfiable" in log:  # from some state; see if power-up leads there too
                log = run(0, len(claims), Bounded(SEARCH_DEPTH).check()[0])
            broken = [f"'{claims[n]}' in cycle {cycle}" for n, cycle in _asserted(log).items()]
            raise VerificationError(f"{proof} fails: {', '.join(broken) or 'no proof was found'}")

        depth = proof.method.cycles if isinstance(proof.method, Bounded) else SEARCH_DEPTH
        for n, cover in enumerate(covers, len(claims)):  # all at once, with -a, can crash ABC
            if not _asserted(run(n, 1, Bounded(depth).check()[0])):
                raise VerificationError(f"{proof} may be vacuous: no run reaches '{cover}'")
    return monitor


def _asserted(log: str) -> dict[int, int]:
    """The cycle in which each output was seen to rise."""
    found = re.findall(r"Output +(\d+)[^\n]* was asserted in frame +(\d+)", log)
    return {int(output): int(cycle) for output, cycle in found}
