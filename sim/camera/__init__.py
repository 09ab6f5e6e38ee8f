"""The car's camera. Only a scenario that has one imports this package."""
