"""A model run layer by layer: each product on a core, and the other nodes on the host."""
