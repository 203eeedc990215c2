"""Proving that a fault never shows: ABC gets the circuit without it beside the circuit with it."""

import re
import tempfile
from enum import Enum, auto
from functools import reduce
from itertools import islice
from pathlib import Path

from dstc_model.errors import ToolError
from dstc_synth.tools.programs import run_abc

PROOF_SECONDS = 30
"""Of processor time. A fault that needs more stays unproved."""


class Equivalence(Enum):
    SAME = auto()
    DIFFERENT = auto()
    UNDECIDED = auto()


def same_outputs(circuit: str, switch: str) -> Equivalence:
    """For a circuit in ASCII AIGER whose input `switch` turns its fault on.

    If a fault changes no flip-flop either, both copies can read the sound one's. That leaves ABC
    only the logic before the fault to reason about, and so it is tried first.
    """
    if _prove(_miter(circuit, switch, shared_state=True)) is Equivalence.SAME:
        return Equivalence.SAME
    return _prove(_miter(circuit, switch, shared_state=False))


def _prove(miter: bytes) -> Equivalence:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "miter.aig").write_bytes(miter)
        try:  # ABC's own limit covers only its last engine
            log = run_abc(["read miter.aig", "dprove -j -V 0"], Path(scratch), PROOF_SECONDS)
        except ToolError:
            return Equivalence.UNDECIDED
    # ABC words its verdict in one way with flip-flops, and in another without.
    if re.search(r"^(Networks are equivalent|UNSATISFIABLE)", log, re.M):
        return Equivalence.SAME
    different = re.search(r"^(Networks are not equivalent|SATISFIABLE)", log, re.M | re.I)
    return Equivalence.DIFFERENT if different else Equivalence.UNDECIDED


def _miter(circuit: str, switch: str, shared_state: bool) -> bytes:
    """Binary AIGER whose one output rises where the two copies differ.

    Twice a variable's number is its literal, and one more is its inverse. Variable 0 is false.
    The inputs follow, then the flip-flops, which start at 0, then the AND gates.
    """
    (switch_number,) = map(int, re.findall(rf"^i(\d+) {switch}$", circuit, re.M))
    header, *lines = circuit.splitlines()
    rows = ([int(word) for word in line.split()] for line in lines)
    inputs, flops, outputs, gates = (list(islice(rows, int(n))) for n in header.split()[2:6])
    first_gate = 1 + len(inputs) + len(flops) * (1 if shared_state else 2)
    ands: list[tuple[int, int]] = []

    def both(a: int, b: int) -> int:
        ands.append((max(a, b), min(a, b)))
        return 2 * (first_gate + len(ands) - 1)

    def instance(faulty: bool) -> tuple[list[int], list[int]]:
        first_flop = 1 + len(inputs) + (len(flops) if faulty and not shared_state else 0)
        literals = [2 * n for n in range(1 + len(inputs))]
        literals += [2 * (first_flop + n) for n in range(len(flops))]
        literals[1 + switch_number] = int(faulty)

        def moved(literal: int) -> int:
            return literals[literal // 2] ^ literal % 2

        for _, a, b in gates:
            literals.append(both(moved(a), moved(b)))
        return [moved(row[1]) for row in flops], [moved(row[0]) for row in outputs]

    (state, results), (faulty_state, faulty_results) = instance(False), instance(True)
    pairs = list(zip(results, faulty_results, strict=True))
    if shared_state:
        pairs += zip(state, faulty_state, strict=True)
    else:
        state += faulty_state
    same = reduce(both, (both(both(a, b ^ 1) ^ 1, both(a ^ 1, b) ^ 1) for a, b in pairs), 1)

    sizes = first_gate + len(ands) - 1, len(inputs), len(state), 1, len(ands)
    text = "\n".join(map(str, [f"aig {' '.join(map(str, sizes))}", *state, same ^ 1, ""]))
    steps = (step for n, (a, b) in enumerate(ands, first_gate) for step in (2 * n - a, a - b))
    return text.encode() + b"".join(map(_seven_bits_a_byte, steps))


def _seven_bits_a_byte(number: int) -> bytes:
    high, low = divmod(number, 128)
    return bytes([low + 128]) + _seven_bits_a_byte(high) if high else bytes([low])
