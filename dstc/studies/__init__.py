"""Running workloads on several designs, and ranking the designs."""
