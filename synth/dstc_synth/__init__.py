"""The EDA tools, Verilog export, and the Yosys flows."""
