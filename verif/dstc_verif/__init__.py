"""Simulators and the checks that run on them."""
