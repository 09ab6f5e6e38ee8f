"""Evaluating a run: its metrics, checks and result."""
