"""Reducing a failing scenario to a minimal one. See docs/falsify.md."""
