"""The search for a failing case. See docs/falsify.md."""

from sim.falsify.search import FailureSearch

__all__ = ["FailureSearch"]
