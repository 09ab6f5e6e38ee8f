"""The simulator. `run` evaluates a scenario, and an `Episode` steps through one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sim.board import LocalBoard
    from sim.episode import Episode
    from sim.evaluation.result import Check, Record, Result
    from sim.execution.runner import run
    from sim.scenario import Scenario, load

__all__ = ["Check", "Episode", "LocalBoard", "Record", "Result", "Scenario", "load", "run"]

_MODULES_BY_NAME = {
    "Episode": "episode",
    "LocalBoard": "board",
    "run": "execution.runner",
    "Scenario": "scenario",
    "load": "scenario",
}


def __getattr__(name: str) -> Any:
    # Import on first access, so that --help doesn't load PyBullet and pydantic.
    if name not in __all__:
        raise AttributeError(f"module 'sim' has no attribute '{name}'")
    return getattr(import_module(f"sim.{_MODULES_BY_NAME.get(name, 'evaluation.result')}"), name)
