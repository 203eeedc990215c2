"""From the scratchpads to the core's steps."""
