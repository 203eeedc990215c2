"""The paper's engine."""
