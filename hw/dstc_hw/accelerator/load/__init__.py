"""From memory into the scratchpads."""
