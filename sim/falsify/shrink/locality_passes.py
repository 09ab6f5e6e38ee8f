"""Shrink passes that keep only the obstacles near the failure.

Most obstacles only steer the car to the failure, so removing them requires a start pose on its approach.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import shapely

from models.control.loader import seed_generators
from sim.episode import Episode
from sim.falsify.shrink.failure import Failure, ShrinkCandidate
from sim.falsify.shrink.removal_passes import ObstacleEntry, get_obstacles, replace_obstacles
from sim.scenario import Scenario
from sim.scenario.scenario_data import ScenarioData, get_value, replace_values
from sim.scenario.world import Box, Post, Wall
from sim.world.motion import ObstacleMotion
from sim.world.shapes import Point, get_geometry_and_radius
from sonarbench_common.isolation import run_in_subprocess

_LEAD_TIMES = (2, 3, 5, 8, 13)  # seconds before the failure; long enough for a controller to avoid it
_MIN_START_CLEARANCE = 0.03  # at a new start pose
OBSTACLE_TYPES: dict[str, type[Wall | Box | Post]] = {"walls": Wall, "boxes": Box, "posts": Post}

Trajectory = list[tuple[float, float, float, float, float]]  # x, y, heading, clearance and time at each tick


def compute_trajectory(scenario: Scenario) -> Trajectory:
    return run_in_subprocess(partial(_simulate_trajectory, scenario))


def _simulate_trajectory(scenario: Scenario) -> Trajectory:
    seed_generators(scenario.seed)
    with Episode(scenario) as episode:
        return [(*record.pose, record.clearance, record.tick.frame.time) for record in episode]


def _find_nearest_tick(trajectory: Sequence[Sequence[float]], time: float) -> Sequence[float]:
    return min(trajectory, key=lambda row: abs(row[4] - time))


def is_proximity_failure(failure: Failure) -> bool:
    has_timed_expectation = any(get_value(failure.data, ("expect", key)) for key in ("during", "reactions"))
    return (
        failure.is_event
        and failure.check.name in ("collisions", "min_clearance")
        and not has_timed_expectation
    )


def move_start_forward(
    failure: Failure, trajectory: Trajectory, goal_heading: float
) -> Iterator[ShrinkCandidate]:
    obstacles, faults = _sort_obstacles_by_distance(failure, trajectory), failure.data.get("faults", [])
    subsets = [
        (obstacles[:count], kept_faults)
        for count in (1, 2)
        for kept_faults in ([], *([fault] for fault in faults[:6]), faults)
    ]
    for (kept_obstacles, kept_faults), lead_time in product(subsets, _LEAD_TIMES):
        if (
            len(kept_obstacles) + len(kept_faults) == len(obstacles) + len(faults)
            or (time := round(failure.time - lead_time)) <= 0
        ):
            continue
        x, y, heading, clearance, _ = _find_nearest_tick(trajectory, time)
        if clearance < _MIN_START_CLEARANCE:
            continue
        data = replace_obstacles(
            failure.data,
            [(kind, _advance_obstacle(kind, obstacle, time)) for kind, obstacle in kept_obstacles],
        )
        shifted_faults = [
            _shift_fault_window(fault, time) for fault in kept_faults if fault.get("end", time + 1) > time
        ]
        overrides = {
            "car.at": [round(x, 3), round(y, 3)],
            "car.heading": round(heading, 1),
            "faults": shifted_faults,
        }
        # A newly started controller turns to its goal, so also try the current heading as the goal heading.
        goal_headings = [round(goal_heading)]
        if not get_value(data, ("goal", "at")):
            goal_headings.append(round(heading) % 360)
        for new_goal_heading in goal_headings:
            yield ShrinkCandidate(
                (repr(kept_obstacles), repr(kept_faults), lead_time, new_goal_heading),
                replace_values(data, {**overrides, "goal.heading": new_goal_heading}),
            )


def keep_nearest_obstacles(failure: Failure, trajectory: Trajectory) -> Iterator[ShrinkCandidate]:
    obstacles, count = _sort_obstacles_by_distance(failure, trajectory), 1
    while count < len(obstacles):
        yield ShrinkCandidate(count, replace_obstacles(failure.data, obstacles[:count]))
        count *= 2


def _sort_obstacles_by_distance(
    failure: Failure, trajectory: Sequence[Sequence[float]]
) -> list[ObstacleEntry]:
    failure_position = shapely.Point(_find_nearest_tick(trajectory, failure.time)[:2])

    def compute_distance(obstacle: ObstacleEntry) -> float:
        geometry, radius = get_geometry_and_radius(
            OBSTACLE_TYPES[obstacle[0]].model_validate(_advance_obstacle(*obstacle, failure.time))
        )
        return geometry.distance(failure_position) - radius

    return sorted(get_obstacles(failure.data), key=compute_distance)


def _advance_obstacle(kind: str, obstacle: ScenarioData, time: float) -> ScenarioData:
    """Return `obstacle` as it is after moving for `time`. Waits for the car are ignored."""
    model = OBSTACLE_TYPES[kind].model_validate(obstacle)
    if not model.is_moving:
        return obstacle
    motion = ObstacleMotion(model)

    def translate_point(point: Sequence[float], displacement: Point) -> list[float]:
        return [round(coordinate + offset, 3) for coordinate, offset in zip(point, displacement, strict=True)]

    position_keys = (key for key in ("at", "from", "to") if key in obstacle)
    changes: ScenarioData = {
        key: translate_point(obstacle[key], motion.get_displacement(time)) for key in position_keys
    }
    if model.path:
        _, *corners, _ = motion.iterate_route(time, math.inf)
        changes["path"] = [translate_point(model.centre, corner) for corner in corners]
    return obstacle | changes


def _shift_fault_window(fault: ScenarioData, time: float) -> ScenarioData:
    window = {key: round(fault[key] - time, 3) for key in ("start", "end") if fault.get(key, 0) > time}
    return {key: value for key, value in fault.items() if key != "start"} | window
