"""The scenario file format: its schema, loading and editing."""

from sim.scenario.discovery import EXAMPLES_DIRECTORY, find_scenarios
from sim.scenario.scenario import Scenario, load

__all__ = ["EXAMPLES_DIRECTORY", "Scenario", "find_scenarios", "load"]
