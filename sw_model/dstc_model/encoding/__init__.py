"""The host's part of a run: from a workload to the core's streams, and back."""
