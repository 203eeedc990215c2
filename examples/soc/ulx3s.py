"""The SoC on a ULX3S with an LFE5U-85F. It has run in simulation only, and never on the board."""

from pathlib import Path

from amaranth import Cat, ClockDomain, Instance, Module, Signal
from amaranth.lib import cdc, wiring
from amaranth.lib.wiring import In, Out
from soc import CLOCK_MHZ, SoC

from dstc.running.progress import status_line
from dstc_synth import tools
from dstc_synth.area import routing

TOP = "ulx3s"
OSCILLATOR_MHZ, REFERENCE_MHZ, VCO_MHZ = 25, 5, 600
PINS = {
    "oscillator": "G2",
    "button": "R1",  # FIRE1
    "uart_tx": "L4",
    **{f"led[{n}]": pin for n, pin in enumerate(("B2", "C2", "C1", "D2", "D1", "E2", "E1", "H3"))},
}
PLACE = "--85k --speed 6 --package CABGA381 --seed 1 --lpf pins.lpf --textcfg design.config"
"""nextpnr finds the clock's period from the oscillator's and the PLL, and fails if it is missed."""
MINUTES = 60


class ULX3S(wiring.Component):
    """The button resets the SoC. When the firmware ends, LED 7 lights, beside its status."""

    oscillator: In(1)
    button: In(1)
    uart_tx: Out(1)
    led: Out(8)

    def __init__(self, soc: SoC) -> None:
        self._soc = soc
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m, soc, locked, held = Module(), self._soc, Signal(), Signal()
        m.domains.sync = sync = ClockDomain()
        m.submodules.soc = soc
        m.submodules.pll = Instance(
            "EHXPLLL",
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            p_CLKI_DIV=OSCILLATOR_MHZ // REFERENCE_MHZ,
            p_CLKFB_DIV=CLOCK_MHZ // REFERENCE_MHZ,
            p_CLKOP_DIV=VCO_MHZ // CLOCK_MHZ,
            p_CLKOP_CPHASE=VCO_MHZ // CLOCK_MHZ // 2,
            p_CLKOP_ENABLE="ENABLED",
            p_FEEDBK_PATH="CLKOP",
            i_RST=0,
            i_STDBY=0,
            i_CLKI=self.oscillator,
            i_CLKFB=sync.clk,
            o_CLKOP=sync.clk,
            o_LOCK=locked,
        )
        m.submodules.reset = cdc.FFSynchronizer(self.button | ~locked, held, init=1)
        m.d.comb += [
            sync.rst.eq(held),
            self.uart_tx.eq(soc.tx),
            self.led.eq(Cat(soc.status, soc.ended)),
        ]
        return m


def constraints() -> str:
    lines = [f'FREQUENCY PORT "oscillator" {OSCILLATOR_MHZ} MHZ;']
    for port, pin in PINS.items():
        pull = "DOWN" if port == "button" else "NONE"
        lines += (
            f'LOCATE COMP "{port}" SITE "{pin}";',
            f'IOBUF PORT "{port}" PULLMODE={pull} IO_TYPE=LVCMOS33;',
        )
    return "\n".join([*lines, ""])


def write_bitstream(verilog: str, path: Path) -> None:
    with status_line("place and route", True) as show:
        files = {"pins.lpf": constraints()}
        folder = routing.routed(verilog, TOP, PLACE.split(), files, MINUTES, show)
    (placed := path.with_suffix(".config")).write_bytes((folder / "design.config").read_bytes())
    tools.run("yowasp-ecppack", ["--compress", placed.name, path.name], path.parent)
    print(f"{path}: runs at {CLOCK_MHZ} MHz, and could at {routing.clock_mhz(folder):.1f}")
