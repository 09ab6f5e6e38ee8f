"""The courses on which the simulator is measured."""

import sim
from sim.world.clutter import expand_clutter


def build_course_scenario(seed: int, controller: str, obstacle_count: int = 20) -> sim.Scenario:
    """Clutter, alternately smooth and rough, with the goal line 7 m away and each obstacle listed."""
    world = {"clutter": {"count": obstacle_count, "material": ("hard", "rough")[seed % 2]}}
    data = {"seed": seed, "duration": 60, "world": world, "goal": {"distance": 7}, "controller": controller}
    scenario = sim.Scenario.from_dict(data)
    world_data = expand_clutter(scenario).model_dump(mode="json", exclude_defaults=True)
    return scenario.changed({"world": world_data})
