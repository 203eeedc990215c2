"""A dual-side sparse tensor core."""
