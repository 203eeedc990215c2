"""A library of plain static CMOS gates, for counting gate equivalents without a real one."""

# Area is a quarter of the transistor count, so that the two-input NAND is 1.
GATES = {
    "inv": (2, "!A"),
    "buf": (4, "A"),
    "nand2": (4, "!(A&B)"),
    "nor2": (4, "!(A|B)"),
    "and2": (6, "A&B"),
    "or2": (6, "A|B"),
    "nand3": (6, "!(A&B&C)"),
    "nor3": (6, "!(A|B|C)"),
    "nand4": (8, "!(A&B&C&D)"),
    "nor4": (8, "!(A|B|C|D)"),
    "aoi21": (6, "!((A&B)|C)"),
    "oai21": (6, "!((A|B)&C)"),
    "aoi22": (8, "!((A&B)|(C&D))"),
    "oai22": (8, "!((A|B)&(C|D))"),
    "xor2": (10, "(A&!B)|(!A&B)"),
    "xnor2": (10, "(A&B)|(!A&!B)"),
    "mux2": (12, "(A&!C)|(B&C)"),
}
CLOCKED = """
cell (dff) {
  area : 6;
  ff (IQ, IQN) { clocked_on : "CK"; next_state : "D"; }
  pin (CK) { direction : input; clock : true; }
  pin (D) { direction : input; }
  pin (Q) { direction : output; function : "IQ"; }
}
cell (latch) {
  area : 4;
  latch (IQ, IQN) { enable : "G"; data_in : "D"; }
  pin (G) { direction : input; clock : true; }
  pin (D) { direction : input; }
  pin (Q) { direction : output; function : "IQ"; }
}
cell (clock_gate) {
  area : 5.5;
  clock_gating_integrated_cell : latch_posedge_precontrol;
  pin (CK) { direction : input; clock_gate_clock_pin : true; }
  pin (E) { direction : input; clock_gate_enable_pin : true; }
  pin (T) { direction : input; clock_gate_test_pin : true; }
  pin (G) { direction : output; clock_gate_out_pin : true; }
}
"""
HEADER = """
library (generic) {
time_unit : "1ns";
capacitive_load_unit (1, pf);
lu_table_template (square) {
  variable_1 : input_net_transition;
  variable_2 : total_output_net_capacitance;
  index_1 ("0.001, 1");
  index_2 ("0.001, 0.5, 1");
}
"""
# ABC takes no library without delays. These are never reported.
TABLES = " ".join(
    f'{table} (square) {{ values ("0.05, 2.5, 5", "0.05, 2.5, 5"); }}'
    for table in ("cell_rise", "cell_fall", "rise_transition", "fall_transition")
)


def generic_liberty() -> str:
    gates = (_gate(name, *facts) for name, facts in GATES.items())
    return HEADER + "".join(gates) + CLOCKED + "}\n"


def _gate(name: str, transistors: int, function: str) -> str:
    pins = sorted(filter(str.isalpha, set(function)))
    inputs = "".join(f"pin ({pin}) {{ direction : input; capacitance : 0.002; }}\n" for pin in pins)
    arcs = "".join(f'timing () {{ related_pin : "{pin}"; {TABLES} }}\n' for pin in pins)
    output = f'pin (Y) {{ direction : output; function : "{function}";\n{arcs}}}\n'
    return f"cell ({name}) {{\narea : {transistors / 4};\n{inputs}{output}}}\n"
