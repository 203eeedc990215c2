"""The default energy table, from simulating the mapped netlists."""
