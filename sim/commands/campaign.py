"""Reading the scenario for a command that runs many cases of it."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sim.scenario import Scenario


def read_scenario(
    path: Path, seed: int | None, settings: list[str] | None, controller: str | None = None
) -> "Scenario":
    """Load the scenario and apply the options. A key that an option sets is removed from `vary`."""
    from sim.scenario import load
    from sim.scenario.overrides import parse_settings
    from sim.scenario.scenario_data import split_dotted_key

    scenario, overrides = load(path), parse_settings(settings or [])
    fixed_keys = [split_dotted_key(key) for key in overrides] + (
        [("controller", "use")] if controller else []
    )
    vary = {
        key: spec
        for key, spec in scenario.vary.items()
        if not any(split_dotted_key(key)[: len(fixed_key)] == fixed_key for fixed_key in fixed_keys)
        and not (controller and split_dotted_key(key) == ("controller",))
    }
    overrides = ({} if len(vary) == len(scenario.vary) else {"vary": vary}) | overrides
    scenario = scenario.driven_by(controller) if controller else scenario
    return scenario.changed(overrides | ({} if seed is None else {"seed": seed}))
