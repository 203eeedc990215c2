"""The accelerator in simulation: the compiled driver, the cocotb bench and the fuzzers."""
