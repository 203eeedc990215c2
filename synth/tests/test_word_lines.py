from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from dstc_synth.area.word_lines import MUX, Gate, with_word_lines

INPUTS = range(2, 9)


def evaluate(gates, net, values):
    if net not in values:
        gate = next(gate for gate in gates if gate.output == net)
        bits = [str(evaluate(gates, each, values)) for each in gate.inputs]
        rows = [row.split() for row in gate.cover.splitlines()]
        hit = any(all(p in ("-", b) for p, b in zip(row, bits, strict=True)) for row, _ in rows)
        values[net] = int(hit == (rows[0][1] == "1"))
    return values[net]


@given(st.randoms(use_true_random=False))
def test_the_function_is_kept(random):
    gates = []

    def grow(depth):
        if depth == 0 or (depth < 2 and random.random() < 0.3):
            return random.choice([0, 1, *INPUTS, *(gate.output for gate in gates[:1])])
        pins = [grow(depth - 1), grow(depth - 1), random.choice(INPUTS)]
        gates.append(Gate(pins, 100 + len(gates), MUX))
        return gates[-1].output

    outputs = [grow(4), grow(3), gates[0].output]
    rewritten = with_word_lines(gates, outputs)
    assert len({gate.output for gate in rewritten}) == len(rewritten)
    assert next(gate for gate in rewritten if gate.output == outputs[0]).cover != MUX
    for bits in product((0, 1), repeat=len(INPUTS)):
        old, new = ({0: 0, 1: 1, **dict(zip(INPUTS, bits, strict=True))} for _ in range(2))
        assert all(evaluate(gates, net, old) == evaluate(rewritten, net, new) for net in outputs)


def test_a_lone_multiplexer_stays():
    assert with_word_lines([Gate([2, 3, 4], 5, MUX)], [5]) is None
