# amaranth: UnusedElaboratable=no
"""Proofs that the Verilog writer's output equals Amaranth's own, for each small block."""

import re
from functools import cache

import pytest
from amaranth import Cat, Const, Module
from amaranth.back import rtlil
from amaranth.hdl import Fragment
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.top import build_top
from dstc_model.config import Config
from dstc_model.config.engines import ENGINES
from dstc_synth import tools
from dstc_synth.export.verilog import export
from dstc_synth.tools.programs import run_abc

TINY = {"array": "2x2", "tile": 4, "dtype": "int8"}
ACCELERATOR = TINY | {"top": "accelerator", "window": 2, "bus": 32, "scratchpad": 2}
DESIGNS = [
    *(TINY | {"engine": engine} for engine in ENGINES),
    ACCELERATOR | {"pack": 2},
    ACCELERATOR | {"dtype": "fp8e4m3"},
]
MAX_RTLIL_LINES, MAX_MEMORY_BITS = 6000, 4096
"""Of a small block, with all that is inside it."""

# Yosys joins the two in a miter, whose output says that they differ. Its ABC proves that no
# sequence of inputs raises that output. Without `wreduce`, the multipliers would take minutes.
TO_MITER = (
    "read_rtlil gold.il; read_verilog gate.v; proc; miter -equiv -flatten gold gate miter; "
    "hierarchy -top miter; opt -keepdc; wreduce -keepdc; memory -nordff; opt -keepdc; techmap; "
    "dffunmap; setundef -zero -undriven -init; aigmap; write_aiger -zinit miter.aig"
)
VERDICTS = {
    "Networks are equivalent": True,
    "UNSATISFIABLE": True,
    "Networks are not equivalent": False,
    "SATISFIABLE": False,
}


class Bundled(wiring.Component):
    """A block behind one input and one output, so that both writers give it the same ports."""

    def __init__(self, block):
        self.block, self.sides = block, {In: [], Out: []}
        for _, member, port in block.signature.flatten(block):
            if not isinstance(port, Const):
                self.sides[member.flow].append(port)
        super().__init__({"i": In(len(Cat(self.sides[In]))), "o": Out(len(Cat(self.sides[Out])))})

    def elaborate(self, platform):
        m = Module()
        m.submodules.block = self.block
        m.d.comb += [Cat(self.sides[In]).eq(self.i), self.o.eq(Cat(self.sides[Out]))]
        return m


def is_small(text):
    memories = re.findall(r"memory width (\d+) size (\d+)", text)
    bits = sum(int(width) * int(depth) for width, depth in memories)
    return text.count("\n") <= MAX_RTLIL_LINES and bits <= MAX_MEMORY_BITS


@cache
def small_blocks():
    """The first instance in DESIGNS of each class of ours, with Amaranth's RTLIL for it."""
    converted = {}

    def visit(fragment):
        """Whether it is small. Around a large block, nothing needs converting to know."""
        children = [visit(child) for child, _, _ in fragment.subfragments]
        small = all(children)
        for block in fragment.origins or ():
            kind = type(block)
            if small and isinstance(block, wiring.Component) and "dstc" in kind.__module__:
                if kind not in converted:
                    converted[kind] = block, rtlil.convert(Bundled(block), "gold", emit_src=False)
                small = is_small(converted[kind][1])
        return small

    for design in DESIGNS:
        visit(Fragment.get(build_top(Config.of(**design)), None))
    return [(block, text) for block, text in converted.values() if is_small(text)]


def blocks_that_differ(folder):
    for block, text in small_blocks():
        (folder / "gold.il").write_text(text)
        (folder / "gate.v").write_text(export(Bundled(block), "gate"))
        tools.run("yosys", ["-q", "-p", TO_MITER], folder)
        log = run_abc(["read miter.aig", "dprove"], folder)
        verdict = re.search("|".join(VERDICTS), log)
        assert verdict, f"{type(block).__name__} is undecided: {log}"
        if not VERDICTS[verdict[0]]:
            yield type(block).__name__


def test_each_small_block_equals_amaranths_own(tmp_path):
    packages = {type(block).__module__.split(".")[1] for block, _ in small_blocks()}
    assert packages >= {"arithmetic", "core", "engines", "accelerator"}
    assert len(small_blocks()) >= 30
    assert not list(blocks_that_differ(tmp_path))


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("expressions._REDUCTIONS", dict.fromkeys(("b", "r|", "r&", "r^"), "^")),
        ("writer.literal", lambda value, width: f"{width}'d{value ^ 1}"),
    ],
    ids=["wrong reductions", "wrong initial values"],
)
def test_a_broken_writer_is_caught(name, fault, tmp_path, monkeypatch):
    monkeypatch.setattr(f"dstc_synth.export.{name}", fault)
    assert next(blocks_that_differ(tmp_path), None)
