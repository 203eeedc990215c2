"""The search for the mapping on which a workload takes the fewest cycles."""

from .search import Candidate, search

__all__ = ["Candidate", "search"]
