"""The search for the mapping on which a workload takes the fewest cycles."""

from .filters import place_filters
from .search import Candidate, search

__all__ = ["Candidate", "place_filters", "search"]
