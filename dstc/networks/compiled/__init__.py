"""A model that is compiled once for the accelerator, and run on any input."""
