"""Utilities that the packages share: input files, atomic output, exit statuses and child processes."""
