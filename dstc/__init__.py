"""A dual-side sparse tensor core."""

from .api.legal import legal

__all__ = ["legal"]
