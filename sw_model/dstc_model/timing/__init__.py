"""The exact cycle models, and the counts of a run."""
