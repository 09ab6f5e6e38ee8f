"""Calibration of the parameters that differ between cars."""
