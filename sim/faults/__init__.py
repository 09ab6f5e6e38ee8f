"""Fault injection. It alters signals and commands, so downstream code sees them as hardware faults."""
