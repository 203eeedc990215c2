"""Checked schedules, the golden model that they drive, and the reference."""
