"""The two modules that a chip takes from its own library: the RAM and the clock gate."""

import re

TEST_ENABLE = "test_enable"
RAM_PARAMETERS = "WIDTH", "DEPTH", "ADDRESS_BITS", "LANES"

_RAM = """\
// A RAM with one write port and one read port, both on the rising edge of clk.
// - Bit n of write_enable writes the nth of LANES equal parts of the word.
// - After an edge with read_enable, read_data is the word, for that one cycle. It need not hold.
// - A word that was never written, or is written at the edge that reads it, may read as anything.
module {name} #(
  parameter WIDTH = 8,
  parameter DEPTH = 2,
  parameter ADDRESS_BITS = 1,
  parameter LANES = 1
) (
  input wire clk,
  input wire [LANES-1:0] write_enable,
  input wire [ADDRESS_BITS-1:0] write_address,
  input wire [WIDTH-1:0] write_data,
  input wire read_enable,
  input wire [ADDRESS_BITS-1:0] read_address,
  output reg [WIDTH-1:0] read_data
);
  localparam LANE = WIDTH / LANES;
  reg [WIDTH-1:0] words [0:DEPTH-1];
  wire collision = (|write_enable) & (write_address == read_address);
  integer n;

  always @(posedge clk) begin
    for (n = 0; n < LANES; n = n + 1)
      if (write_enable[n]) words[write_address][n*LANE +: LANE] <= write_data[n*LANE +: LANE];
    if (read_enable && !collision) read_data <= words[read_address];
    else read_data <= {{WIDTH{{1'bx}}}};
  end
endmodule
"""
_CLOCK_GATE = """\
// Passes a pulse of clk if either enable was high before it rose. test_enable is for scan.
module {name}(
  input wire clk,
  input wire enable,
  input wire test_enable,
  output wire gated_clk
);
  reg passing;

  /* verilator lint_off LATCH */ // it keeps glitches of the enables off the clock
  always @* if (!clk) passing = enable | test_enable;
  /* verilator lint_on LATCH */
  assign gated_clk = clk & passing;
endmodule
"""


def ram_name(top: str) -> str:
    return f"{top}_ram"


def clock_gate_name(top: str) -> str:
    return f"{top}_clock_gate"


def own_define(module: str) -> str:
    """With this defined, the export leaves the module out, for the user to supply."""
    return f"OWN_{module.upper()}"


def rams_of(design: str, top: str) -> list[tuple[str, ...]]:
    """Each instance of the RAM: the module that holds it, its name, and its parameters."""
    return [
        (module, instance, *re.findall(r"\d+", parameters))
        for module, body in re.findall(r"^module (\w+)(.*?)^endmodule", design, re.M | re.S)
        for parameters, instance in re.findall(rf"^  {ram_name(top)} #(.*) (\w+) \($", body, re.M)
    ]


def macros(top: str, design: str) -> list[str]:
    """The text of those that the rest of the design uses."""
    return [
        f"// To supply this module yourself, define {own_define(name)}.\n"
        f"`ifndef {own_define(name)}\n{text.format(name=name)}`endif\n"
        for name, text in ((ram_name(top), _RAM), (clock_gate_name(top), _CLOCK_GATE))
        if f"\n  {name} " in design or f"\n  {name}\n" in design
    ]
