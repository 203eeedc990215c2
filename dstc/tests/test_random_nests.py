"""Random nests and schedules against brute force, which is Python running them.

A quick share runs by default, and all 2,000 with DSTC_FULL=1.
"""

import os
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import combinations

import islpy as isl

from dstc.nests.distances import distance
from dstc.nests.reader import parse_nest
from dstc.nests.transform import transform, written
from dstc_model.errors import InputError
from dstc_model.polyhedral import parse_schedule, prove
from dstc_model.polyhedral.affine import coordinates
from dstc_model.polyhedral.dependence import dependences
from dstc_model.polyhedral.legality import violations

CASES = 2000 if os.environ.get("DSTC_FULL") == "1" else 150
RANKS = {"s": 0, "A": 1, "B": 1, "C": 2}
UPDATES = [
    ("+", "{cell} += {value}"),
    ("+", "{cell} -= {value}"),
    ("+", "{cell} = {value} + {cell}"),
    ("*", "{cell} *= {value} % 2 + 2"),
    ("max", "{cell} = max({cell}, {value})"),
]


@dataclass
class Assignment:
    indices: list[str]
    write: str
    reads: list[str]
    family: str | None


class RandomNest:
    """`source` computes; `tracer` has the same loops, but only says which instance is due."""

    BRANCHES = 0.2
    TRACE = "{due}"

    def __init__(self, rng):
        self.rng, self.assignments, self.source, self.tracer = rng, [], "", ""
        self.sizes = rng.choice([[], ["N"]])
        if self.sizes:
            self.line("for n in range(N): pass")  # shows that N is an integer
        self.block([], "")

    def affine(self, names):
        rng = self.rng
        if not names:
            return str(rng.randrange(3))
        a, b, c = rng.choice(names), rng.choice(names), rng.randrange(3)
        plain = [a, a, a, f"{a} + {c}", f"{a} - {c}", f"{a} + {b}", f"2 * {a} - {b}", f"{c} - {a}"]
        odd = [f"({a} - 1) // 2", f"{a} // -2", f"({a} - 2) % 3", f"{a} % -2", f"min({a}, {c})"]
        return rng.choice(plain if rng.random() < 0.85 else odd)

    def cell(self, indices):
        array = self.rng.choice("sAAABBCCC")
        subscripts = [self.affine(indices) for _ in range(RANKS[array])]
        return array + "".join(f"[{subscript}]" for subscript in subscripts)

    def line(self, text, traced=None):
        self.source += f"{text}\n"
        self.tracer += f"{traced or text}\n"

    def block(self, indices, indent):
        rng = self.rng
        for part in range(rng.choice([1, 1, 2])):
            if part and len(self.assignments) >= 3:
                break
            if rng.random() < (0.97, 0.6, 0.2, 0)[len(indices)]:
                index = "ijk"[len(indices)]
                low = rng.choice(["0", "0", "1", "-2", *indices])
                high = rng.choice(["3", "4", *self.sizes * 3, *(f"{i} + 2" for i in indices)])
                step = rng.choice([1, 1, 1, 1, 2, -1, -2])
                limits = f"{low}, {high}" if step > 0 else f"{high}, {low}"
                self.line(f"{indent}for {index} in range({limits}, {step}):")
                self.block([*indices, index], indent + " ")
            elif rng.random() < self.BRANCHES:
                self.branch(indices, indent)
            else:
                self.assign(indices, indent)

    def comparison(self, indices):
        sides = (self.affine(indices + self.sizes) for _ in range(2))
        return self.rng.choice([" < ", " >= ", " == ", " != "]).join(sides)

    def branch(self, indices, indent):
        self.line(f"{indent}if {self.comparison(indices)}:")
        self.assign(indices, indent + " ")
        if self.rng.random() < 0.3:
            self.line(f"{indent}else:")
            self.assign(indices, indent + " ")

    def assign(self, indices, indent):
        write, *reads = (self.cell(indices) for _ in range(self.rng.choice([1, 2, 2, 3])))
        terms = [f"{n + 2} * {term}" for n, term in enumerate(reads + indices)]
        value = f"(({' + '.join([*terms, '1'])}) % 1009)"
        family, form = self.rng.choice(UPDATES + [(None, "{cell} = {value}")] * 5)
        due = f"due({len(self.assignments)}, dict({', '.join(f'{i}={i}' for i in indices)}))"
        self.assignments.append(Assignment(indices, write, reads, family))
        text = form.format(cell=write, value=value)
        self.line(indent + text, indent + self.TRACE.format(due=due, text=text))

    def schedule(self, nest):
        rng = self.rng
        if rng.random() < 0.4:
            length = rng.randint(1, 3)
            lines = [
                f"S{n}: " + ", ".join(self.affine(each.indices) for _ in range(length))
                for n, each in enumerate(self.assignments)
            ]
            return parse_schedule(nest, lines)
        steps = []
        for _ in range(rng.randint(1, 3)):
            for _attempt in range(5):
                a, b = rng.sample("ijk", 2)
                forms = [f"reverse {a}", f"interchange {a} {b}", f"skew {a} by {b}", f"fuse {a}"]
                forms += [f"shift {a} by 1 in S0", f"tile {a} {b} by 2", f"tile {a} by 3"]
                step = rng.choice([*forms, f"distribute {a}", f"parallel {a}"])
                try:
                    transform(nest, [*steps, step])
                except InputError:  # the nest has no such loops
                    continue
                steps.append(step)
                break
        return transform(nest, steps)


class GuardedNest(RandomNest):
    """Its conditions also ask about a fraction and about cells, so its tracer computes too."""

    BRANCHES = 0.8
    TRACE = "{due}; {text}"

    def condition(self, indices):
        rng = self.rng
        if rng.random() < 0.3:
            a, b = self.condition(indices), self.condition(indices)
            return rng.choice([f"({a} and {b})", f"({a} or {b})", f"not ({a})"])
        value, cell = self.affine(indices), self.cell(indices)
        fractional = ["0 < alpha < 1", f"{value} < alpha < {value} + 1", "2 * alpha == 1"]
        on_data = [f"{cell} % 2", f"{cell} % 3 > 0", f"{cell} < {self.cell(indices)}"]
        return rng.choice([self.comparison(indices), *fractional, *on_data, *on_data])

    def branch(self, indices, indent):
        for word in ["if", *self.rng.choice([[], [], ["else"], ["elif"], ["elif", "else"]])]:
            cell = self.cell(indices)
            test = self.rng.choice(
                [self.condition(indices), self.condition(indices), cell + " % 2"]
            )
            self.line(indent + ("else:" if word == "else" else f"{word} {test}:"))
            self.assign(indices, indent + " ")
            if word != "else" and test == cell + " % 2":
                self.assignments[-1].reads.append(cell)
            if self.rng.random() < 0.25:
                self.assign(indices, indent + " ")


class Cell(tuple):
    def __getitem__(self, subscript):
        return Cell((*self, subscript))


class Parallel(int):
    pass


def instances(case, schedule, sizes):
    """In the nest's own order: (statement, indices), the time, and (cell, writes, family)."""
    found = []
    times = [f"({line.partition(':')[2]},)" for line in written(schedule)]

    def due(n, indices):
        each = case.assignments[n]
        names = {array: Cell([array]) for array in RANKS} | {"parallel": Parallel} | sizes | indices
        touches = [(eval(each.write, names), True, each.family)]
        touches += [(eval(each.write, names), False, each.family)] if each.family else []
        touches += [(eval(read, names), False, None) for read in each.reads]
        found.append(((f"S{n}", *indices.values()), eval(times[n], names), touches))

    run(case.tracer, {"due": due} | sizes)
    return found


def order(first, second):
    for a, b in zip(first, second, strict=True):
        if a != b:
            parallel = Parallel in (type(a), type(b))
            return "at once" if parallel else "kept" if a < b else "reversed"
    return "at once"


def conflicts(case, schedule, sizes, reorder_sums):
    """Each broken (kind, source, sink), with its cells, times and whether they run at once."""
    by_cell, found = defaultdict(list), defaultdict(set)
    for instance, time, touches in instances(case, schedule, sizes):
        for cell, writes, family in touches:
            by_cell[cell].append((instance, time, writes, family))
    for cell, visits in by_cell.items():
        for (a, time_a, writes_a, sum_a), (b, time_b, writes_b, sum_b) in combinations(visits, 2):
            fate = order(time_a, time_b)
            excused = reorder_sums and fate == "reversed" and sum_a and sum_a == sum_b
            if a != b and (writes_a or writes_b) and fate != "kept" and not excused:
                kind = "anti" if not writes_a else "output" if writes_b else "flow"
                found[kind, a, b].add((cell, time_a, time_b, fate == "at once"))
    return dict(found)


def violated(verdict, sizes):
    """The verdict's sets, listed as `conflicts` lists them."""
    found = set()
    for violation in verdict:
        dependence, pairs, points = violation.dependence, violation.pairs.wrap(), []
        if pairs.dim(isl.dim_type.param):
            pairs = pairs.fix_val(isl.dim_type.param, 0, sizes["N"]).project_out_all_params()
        pairs.foreach_point(points.append)
        source, sink, cut = dependence.source, dependence.sink, len(dependence.source.scope.indices)
        for both in map(coordinates, points):
            found.add((dependence.kind, (source.name, *both[:cut]), (sink.name, *both[cut:])))
    return found


def check_distances(nest, story):
    """Against the nearest pairs, picked by Python from all pairs. For nests without sizes."""
    original = parse_schedule(nest, nest.order)
    for each in dependences(nest):
        points, nearest, cut = [], {}, len(each.source.scope.indices)
        each.pairs.wrap().foreach_point(points.append)
        pairs = [(tuple(both[:cut]), tuple(both[cut:])) for both in map(coordinates, points)]

        def time(end, indices, levels=original.levels):
            names = dict(zip(end.scope.indices, indices, strict=True))
            return [eval(level.text, names) for level in levels[end.name]]

        for a, b in sorted(pairs, key=lambda p: (time(each.source, p[0]), time(each.sink, p[1]))):
            if each.kind == "flow":
                nearest[b] = a, b
            else:
                nearest.setdefault(a, (a, b))
        for level, step in enumerate(distance(nest, each)):
            steps = {b[level] - a[level] for a, b in nearest.values()}
            assert step == (steps.pop() if len(steps) == 1 else None), story


class Memory(dict):
    """An unbounded array whose cells start with different values."""

    def __init__(self, rank, salt):
        self.rank, self.salt = rank, salt

    def __missing__(self, index):
        salt = (self.salt * 31 + index * 17) % 101
        return self.setdefault(index, Memory(1, salt)) if self.rank == 2 else salt

    def written(self):
        if self.rank == 1:
            return dict(self)
        return {(i, j): value for i, row in self.items() for j, value in row.items()}


def run(code, sizes):
    names = {"s": 5, "A": Memory(1, 1), "B": Memory(1, 2), "C": Memory(2, 3)} | sizes
    exec(code, names)
    return [names[array].written() if rank else names[array] for array, rank in RANKS.items()]


def judge(seed):
    rng = random.Random(seed)
    case = RandomNest(rng)
    nest = parse_nest(case.source)
    schedule, reorder_sums = case.schedule(nest), rng.random() < 0.5
    story = f"seed {seed}, {reorder_sums=}, {written(schedule)}\n{case.source}"
    verdict = violations(schedule, reorder_sums)

    if not nest.sizes:
        check_distances(nest, story)
    code = nest.code(prove(schedule, reorder_sums)) if not verdict else None
    for sizes in [{"N": n} for n in (-1, 0, 1, 2, 3, 5)] if nest.sizes else [{"N": 0}]:
        assert violated(verdict, sizes) == set(conflicts(case, schedule, sizes, reorder_sums)), (
            story
        )
        if code:
            assert run(code, sizes) == run(case.source, sizes), story + code
    for witness in verdict:
        real = conflicts(case, schedule, {"N": 0} | witness.sizes, reorder_sums)
        ends = [(end.statement, *end.indices.values()) for end in (witness.source, witness.sink)]
        cell = (witness.dependence.source_access.array, *witness.subscripts)
        claim = (cell, witness.source.time, witness.sink.time, witness.at_once)
        assert claim in real.get((witness.dependence.kind, *ends), ()), story
    if verdict:
        return "illegal"
    return "legal" if not violations(schedule) else "legal with sums reordered"


def judge_guarded(seed):
    """What may hold need not, so a verdict may list more than brute force finds, but never less."""
    rng = random.Random(seed)
    case = GuardedNest(rng)
    nest = parse_nest(case.source)
    schedule, reorder_sums = case.schedule(nest), rng.random() < 0.5
    story = f"seed {seed}, {reorder_sums=}, {written(schedule)}\n{case.source}"
    verdict = violations(schedule, reorder_sums)
    code = nest.code(prove(transform(nest, []) if verdict else schedule, reorder_sums))
    for values in {"N": 2, "alpha": 0.5}, {"N": 4, "alpha": 1.5}, {"N": 5, "alpha": 0.5}:
        real = set(conflicts(case, schedule, values, reorder_sums))
        assert real <= violated(verdict, values), story
        assert run(code, values) == run(case.source, values), story + code
    return "illegal" if verdict else "legal"


def test_no_condition_on_fractions_or_data_makes_a_wrong_verdict_of_legal():
    tally = Counter(map(judge_guarded, range(CASES // 2)))
    assert min(tally["legal"], tally["illegal"]) > CASES / 10


def test_a_verdict_outlives_isls_failure_to_find_the_smallest_witness():
    assert judge_guarded(332) == "illegal"


def test_verdicts_witnesses_and_code_agree_with_brute_force():
    tally = Counter(map(judge, range(CASES)))
    print(dict(tally))
    assert min(tally["legal"], tally["illegal"]) > CASES / 4
    assert tally["legal with sums reordered"] > CASES / 100
