"""The Verilog under Verilator, and the jobs that are run on it."""
