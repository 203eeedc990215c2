"""The exact cycle model of the core."""
