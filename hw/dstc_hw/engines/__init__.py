"""The engines. Each turns steps into additions on its own accumulation buffer."""
