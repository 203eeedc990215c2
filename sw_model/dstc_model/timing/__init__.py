"""Cycle counts without a simulator: exact for the core, estimated for the accelerator."""
