"""Configuration, formats, schedules, and the golden and cycle models."""
