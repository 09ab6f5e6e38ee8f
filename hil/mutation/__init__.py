"""Mutation testing: measures the regression suite by the fraction of faulty firmwares that it fails."""
