"""Conditions that are not on integers, and the Python that people write around their loops."""

import textwrap

import numpy as np
import pytest

from dstc.nests.reader import parse_nest
from dstc.nests.transform import transform
from dstc_model.errors import InputError
from dstc_model.polyhedral import prove
from dstc_model.polyhedral.legality import violations


def is_legal(source, *steps):
    return not violations(transform(parse_nest(source), steps))


@pytest.mark.parametrize(
    ("test", "may_hold"),
    [
        ("0 < alpha < 1", True),
        ("not (alpha <= 0 or alpha >= 1)", True),
        ("2 * alpha == 1", True),
        ("i < alpha < i + 1", True),
        ("alpha % 1", True),
        ("alpha != alpha", True),  # NaN
        ("i > 0.5", True),
        ("i * i < N", True),
        ("i in (3, 4)", True),
        ("y[i] > 0", True),
        ("y is not None and y[i]", True),
        ("i < 0 or y[i]", True),
        ("0 < hidden < 1", True),
        ("0 < elsewhere < 1", True),
        ("i < 0 and y[i]", False),
        ("alpha < i < 0", False),
        ("not (i > 0 or alpha)", False),
        ("0 < N < 1", False),
        ("0 < declared < 1", False),
        ("0 < len(y) < 1", False),
    ],
)
@pytest.mark.parametrize(
    "form", ["if {}:", "if i < 0: pass\n  elif {}:", "if not ({}): pass\n  else:"]
)
def test_only_conditions_on_integers_are_decided(test, may_hold, form):
    source = f"""
def f(declared: int, alpha: float):
 z[min(0, hidden)] = 0
 if flag:
  z[elsewhere] = 0
 for i in range(1, N):
  {form.format(test)} x[i] = x[i - 1]
"""
    assert is_legal(source, "parallel i") is not may_hold


@pytest.mark.parametrize(
    ("body", "legal"),
    [
        ("if x[i] > 0: x[i] = 0", True),
        ("if x[i - 1] > 0: x[i] = 0", False),
        ("if x[i - 1] > 0: pass\n else: x[i] = 0", False),
        ("if x[i - 1] > 0: y[i] = 0\n elif z[i]: x[i] = 0", False),
        ("if x[i + 1] > 0: continue\n x[i] = 0", False),
        ("if not found: found = x[i]", False),
        ("if best is None: best = x[i]", False),
    ],
)
def test_a_conditions_reads_count(body, legal):
    assert is_legal(f"for i in range(1, N):\n {body}", "reverse i") is legal


def test_a_sum_that_its_own_condition_reads_keeps_its_order():
    for test, legal in ("x[i] > 0", True), ("s < 9", False):
        order = transform(parse_nest(f"for i in range(N):\n if {test}: s += x[i]"), ["reverse i"])
        assert (not violations(order, reorder_sums=True)) is legal


FUNCTIONS = {
    "length": ("n = len(v)\nfor i in range(n): v[i] += n\nreturn v", "reverse i"),
    "half": (
        "n = v.size\nhalf = n // 2\nfor i in range(half): v[i], v[n-1-i] = v[n-1-i], v[i]",
        "reverse i",
    ),
    "shape": (
        """
        m, n = a.shape
        _, k = a.shape
        assert m > 0
        if n == 0:
            return None
        out = np.zeros((m, k))
        for i in range(a.shape[0]):
            for j in reversed(range(1, n)):
                out[i, j - 1] = out[i, j] + a[i, j]
        return out.sum(axis=0)
        """,
        "interchange i j",
    ),
    "strides": (
        "for i in reversed(range(1, len(v), 3)): v[0] = 2 * v[0] + v[i]\n"
        "for i in range(len(v) - 1, 0, -2)[::-1]: v[0] = 2 * v[0] + v[i]",
        "tile i by 2",
    ),
    "lists": (
        """
        m, n = len(a), len(a[0])
        total: float = 0
        rows = [[0.0] * n for _ in range(m)]
        for i, row in enumerate(a):
            for j in range(n):
                if row[j] < 0:
                    continue
                rows[i][j] = row[j]
                total += row[j]
        return total, rows
        """,
        "distribute j",
    ),
    "blocks": (
        """
        BLOCK = 4
        w = v.copy()
        for b in range(0, len(v), BLOCK):
            for i in range(b, min(b + BLOCK, len(v))):
                w[i] += v[i // BLOCK]
        return w
        """,
        "reverse b",
    ),
    "changes its condition": (
        "for i in range(len(v)):\n if v[i] > 0: v[i] = -v[i]\n else: v[i] = 7",
        "distribute i",
    ),
    "changes it in a loop": (
        "for i in range(len(a)):\n if a[i, 0] > 0:\n  for j in range(a.shape[-1]): a[i, j] -= 9",
        "distribute i",
    ),
    "argmax": (
        """
        best = at = -99
        for i in range(len(v)):
            if v[i] > best:
                best = v[i]
                at = i
        return at
        """,
        "tile i by 2",
    ),
}


@pytest.mark.parametrize(("body", "step"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_the_new_code_does_what_the_function_did(body, step):
    source = "import numpy as np\ndef f(a, v):\n" + textwrap.indent(textwrap.dedent(body), " ")
    nest = parse_nest(source)
    results = []
    for code in source, nest.code(prove(transform(nest, [step]))):
        rng, names = np.random.default_rng(0), {}
        a, v = rng.integers(-5, 6, (4, 5)), rng.integers(-5, 6, 9)
        exec(code, names)
        results.append((names["f"](a, v), a, v))
    np.testing.assert_equal(*results)


def test_a_definition_holds_only_while_its_names_keep_their_values():
    loop = "for i in range(len(a)): b[i] = b[i + n]"
    assert is_legal(f"n = len(a)\n{loop}", "reverse i")
    assert not is_legal(f"n = len(a)\na = np.zeros(99)\n{loop}", "reverse i")
    assert not is_legal("n = n // 2\nfor i in range(n): b[i] = b[i + 1]", "reverse i")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("n = len(a)\nn -= 1\nfor i in range(n): a[i] = 0", "assigns to `n`"),
        ("a[0] = 3\nn = a[0]\nfor i in range(n): a[i] = 0", "assigns to `n`"),
        ("a = b\nn = len(a)\nfor i in range(n): c[i] = 0", "assigns to `n`"),
        ("b, n = a, len(a)\nfor i in range(n): b[i] = a[i + 1]", "one role"),
        ("b = [[0] * n] * n\nfor i in range(n): b[i][0] = i", "not arithmetic"),
        ("b = a.copy()\nfor i in range(n): b[i][0] = a[i + 1][0]", "may read or write"),
        ("for i, x in enumerate(a): a[i] = 0; b[i] = x", "range"),
        ("for i, x in enumerate(a): b[i] = x\nreturn x", "one role"),
        ("for i in range(n): a[i] = 0\nreturn i", "after its loop"),
        ("if a[j]:\n for j in range(n): b[j] = 0", "one role"),
        ("for i in range(n):\n if a[i]: return i\n a[i] = 1", "not affine"),
        ("a[0] = 1\nif n: return\na[1] = 1", "not affine"),
        ("for i in range(n):\n" + " if a[i]: continue\n" * 2000 + " a[i] = 0", "deep"),
        ("assert n\n" * 200, "128 lines"),
    ],
    ids=lambda text: repr(text[:30]),
)
def test_what_only_looks_harmless_is_refused(body, cause):
    with pytest.raises(InputError, match=cause):
        parse_nest("def f(a, b, c, n):\n" + textwrap.indent(body, " "))
