"""Importing this package registers `sonarbench/Scenario-v0` with Gymnasium. See docs/gym.md."""

try:
    import gymnasium
except ModuleNotFoundError as error:
    error.add_note('sim.gym needs the `gym` extra: pip install "sonarbench[gym]"')
    raise

from sim.gym.environment import ScenarioEnv

__all__ = ["ENVIRONMENT_ID", "ScenarioEnv"]

ENVIRONMENT_ID = "sonarbench/Scenario-v0"

gymnasium.register(ENVIRONMENT_ID, entry_point="sim.gym:ScenarioEnv")
