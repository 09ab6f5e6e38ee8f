"""Drivers for the PRUs, the compass and the servos. All hardware access goes through a `Machine`."""
