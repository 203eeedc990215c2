"""A network as a list of operations: what front ends make, and what the compiler takes."""
