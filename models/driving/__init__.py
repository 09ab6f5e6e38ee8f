"""Trains the `argate` controller's network on drives recorded by `sim record`."""
