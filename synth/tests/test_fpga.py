"""FPGA resources, and placing and routing."""

import re
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

import pytest
from amaranth import Module
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

import dstc
from dstc_hw.engines.decoupled.lane import Lane
from dstc_hw.logic import named
from dstc_model.config import Config
from dstc_synth.area import fpga, routing
from dstc_synth.export.verilog import export
from dstc_synth.tools import programs

SMALL = ("--engine", "dense", "--array", "2x2", "--dtype", "int8")
ROUTED = "--target", "ecp5", "--place-and-route"


@pytest.mark.parametrize("target", fpga.FpgaFamily)
def test_a_lane_takes_one_dsp_and_distributed_ram(target):
    blocks = fpga.resources(export(Lane(Config.of(preset="fpga")), "top"), "top", target)
    bank = blocks["bank"]
    assert sum(block["dsps"] for block in blocks.values()) == 1
    assert bank["distributed_rams"] > 0
    assert bank["flip_flops"] < 32
    each = {fpga.FpgaFamily.ECP5: 6, fpga.FpgaFamily.XILINX: 4}[target]
    assert bank["lut_sites"] == bank["luts"] + each * bank["distributed_rams"]


@pytest.mark.parametrize("target", fpga.FpgaFamily)
def test_a_whole_core_maps_to_each_fpga(target):
    assert dstc.area(target=target, array="2x2", tile=4, window=2)["dsps"] == 4


class Chain(wiring.Component):
    """So many additions in a row, each of the last one's sum, turned by a bit."""

    def __init__(self, length):
        self.length = length
        super().__init__({"i": In(4), "o": Out(4)})

    def elaborate(self, platform):
        m, value = Module(), self.o
        for _ in range(self.length):
            value = named(m, (value + self.i)[:4].rotate_left(1), "value")
        m.d.sync += self.o.eq(value)
        return m


def test_more_logic_routes_to_a_slower_clock():
    short, long = (
        routing.routed_clock_mhz(export(Chain(n), "top"), "top", minutes=60) for n in (1, 8)
    )
    assert short > 2 * long > 0


class RunningTotals(wiring.Component):
    address: In(4)
    total: Out(8)

    def elaborate(self, platform):
        m = Module()
        m.submodules.ram = ram = memory.Memory(shape=8, depth=16, init=[])
        read, write = ram.read_port(), ram.write_port()
        m.d.comb += [read.addr.eq(self.address), write.addr.eq(self.address)]
        m.d.comb += [write.en.eq(1), write.data.eq(self.total)]
        m.d.sync += self.total.eq(self.total + read.data)
        return m


def test_routing_shows_its_progress_and_takes_the_lut_sites_that_we_count(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "cached", partial(uncached, tmp_path))
    verilog, states = export(RunningTotals(), "top"), []
    routing.routed_clock_mhz(verilog, "top", 60, states.append)
    steps = dict.fromkeys(state.split()[0].strip(",") for state in states)
    assert [*steps] == ["starting", "packing", "placing", "refining", "routing", "timing"]
    assert any(
        re.fullmatch(r"routing, with 0 arcs left \(estimated at \S+ MHz.*", s) for s in states
    )
    [log] = tmp_path.glob("routed*/log")
    ours = fpga.resources(verilog, "top", fpga.FpgaFamily.ECP5).values()
    sites = sum(block["lut_sites"] for block in ours)
    assert sites > sum(block["luts"] for block in ours)
    assert f"Total LUT4s: {sites}/" in " ".join(log.read_text().split())


def uncached(parent, kind, inputs, build):
    build(folder := Path(mkdtemp(prefix=kind, dir=parent)))
    return folder


def test_routing_that_runs_out_of_time_says_how_far_it_came(cli, tmp_path, monkeypatch):
    """In nextpnr's place is a script that begins to route, and never ends."""
    (script := tmp_path / "nextpnr").write_text(
        "#!/bin/sh\necho 'Info: Max frequency for clock clk: 43.20 MHz'\n"
        "echo 'Info: Routing 900 arcs.'\nexec sleep 600"
    )
    script.chmod(0o755)
    monkeypatch.setattr(routing, "NEXTPNR", str(script))
    outcome = cli("area", *SMALL, *ROUTED, "--time-limit", 0.03)
    assert outcome.refused("0.03 minute(s), while routing, with 900 arcs left", "43.20 MHz")
