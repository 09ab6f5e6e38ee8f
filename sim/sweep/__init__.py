"""`sweep`: running a plan, storing its results in a directory, and summarizing them. See docs/sweeps.md."""
