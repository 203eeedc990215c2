"""From the core's sums to memory."""
