"""Whole networks: taking their layers to the core, and adding up the runs."""
