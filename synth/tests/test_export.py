import shutil
import subprocess
import sys
from dataclasses import replace
from uuid import uuid4

import grimp
from amaranth import Module
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

import dstc_hw
import dstc_model
import dstc_synth
from dstc_model.config import Config
from dstc_synth.export import hierarchy, verilog

TINY = {"engine": "dense", "dtype": "int8", "array": "2x2"}
SOFTWARE = "dstc_model.errors", "dstc_model.workloads", "dstc_model.encoding"
"""What the sources import for their messages and for their functions on arrays."""


def outside(modules, packages):
    return {name for name in modules if not f"{name}.".startswith(tuple(f"{p}." for p in packages))}


def test_the_key_covers_all_that_the_hardware_imports():
    graph = grimp.build_graph("dstc_synth", "dstc_hw", "dstc_model", cache_dir=None)

    def imports(modules):
        return set().union(*map(graph.find_modules_directly_imported_by, modules))

    assert not outside(imports(graph.find_descendants("dstc_hw")), verilog.SOURCES)
    keyed = graph.modules - outside(graph.modules, verilog.SOURCES)
    assert not outside(imports(keyed), (*verilog.SOURCES, *SOFTWARE, "dstc_synth.tools"))


def test_only_an_edit_of_the_hardware_rebuilds_the_verilog(tmp_path):
    for package in dstc_hw, dstc_model, dstc_synth:
        shutil.copytree(package.__path__[0], tmp_path / package.__name__)
    script = (
        "import sys; from dstc_model.config import Config;"
        "from dstc_synth.export.verilog import top_verilog;"
        f"top_verilog(Config.of(**{TINY}));"
        "print('amaranth' in sys.modules or 'dstc_hw' in sys.modules)"
    )

    def elaborates():
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"True\n"

    def edit(name):
        with (tmp_path / name).open("a") as file:
            file.write(f"# {uuid4()}\n")

    verilog.top_verilog(Config.of(**TINY))
    edit("dstc_model/tuning/__init__.py")
    edit("dstc_model/golden/__init__.py")
    assert not elaborates()
    edit("dstc_hw/top.py")
    assert elaborates()


def test_an_engine_outside_our_packages_is_part_of_the_key(tmp_path, monkeypatch):
    config = Config.of(**TINY)
    module, name = config.engine.circuit.split(":")
    config = replace(config, engine=replace(config.engine, circuit="my_engine:Mine"))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for label in "First", "Second":
        code = f"from {module} import {name}\nclass {label}({name}): ...\nMine = {label}\n"
        # The comment keeps an earlier run's Verilog, which is cached, from serving this one.
        (tmp_path / "my_engine.py").write_text(f"{code}# {uuid4()}\n")
        verilog._code_digest.cache_clear()  # as in a new process
        assert f"module dstc_core_{label.lower()}(" in verilog.top_verilog(config)
        del sys.modules["my_engine"]


class Table(wiring.Component):
    def __init__(self, first):
        self.first = first
        super().__init__({"i": In(1), "o": Out(4)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.rom = rom = memory.Memory(shape=4, depth=2, init=[self.first, 0])
        port = rom.read_port()
        m.d.comb += [port.addr.eq(self.i), self.o.eq(port.data)]
        return m


class Tables(wiring.Component):
    def __init__(self, firsts):
        self.firsts = firsts
        super().__init__({"i": In(1), "o": Out(4).array(len(firsts))})

    def elaborate(self, platform):
        m = Module()
        for first, o in zip(self.firsts, self.o, strict=True):
            m.submodules += (table := Table(first))
            m.d.comb += [table.i.eq(self.i), o.eq(table.o)]
        return m


def test_equal_blocks_are_converted_once_and_unequal_ones_never_share(monkeypatch):
    lower, calls = hierarchy.lower, []
    monkeypatch.setattr(hierarchy, "lower", lambda design: calls.append(design) or lower(design))
    text = verilog.export(Tables([1, 2, 1, 1]), "top")
    assert len(calls) == 3
    assert (text.count("  top_table__first1 "), text.count("  top_table__first2 ")) == (3, 1)
