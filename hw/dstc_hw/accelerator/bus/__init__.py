"""The two AXI ports: the master that reaches memory, and the registers that a host writes."""
