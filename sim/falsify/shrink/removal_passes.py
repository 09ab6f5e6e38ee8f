"""Shrink passes that remove obstacles, faults, and settings that have a default."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

from hal.value_rules import normalize_keyword
from sim.falsify.shrink.failure import Failure, ShrinkCandidate
from sim.scenario.field_types import ensure_list
from sim.scenario.scenario_data import ScenarioData, get_value, iterate_leaves, remove_key, replace_values

OBSTACLE_LIST_KEYS = ("walls", "boxes", "posts")
_MAX_EXHAUSTIVE_COUNT = 6  # up to this many obstacles, every single one and every pair is tried
_REMOVABLE_SETTINGS = (
    "world.map",
    "world.temperature",
    "world.physics_step",
    "sensors",
    "car.camera",
    "car.heading",
    "seed",
)
_OPTIONAL_OBSTACLE_KEYS = (
    "material",
    "height",
    "yields",
    "velocity",
    "speed",
    "path",
    "thickness",
    "heading",
)

ObstacleEntry = tuple[str, ScenarioData]  # the obstacle's list key and its data


def get_obstacles(data: ScenarioData) -> list[ObstacleEntry]:
    return [
        (kind, obstacle) for kind in OBSTACLE_LIST_KEYS for obstacle in get_value(data, ("world", kind)) or ()
    ]


def replace_obstacles(data: ScenarioData, obstacles: Sequence[ObstacleEntry]) -> ScenarioData:
    other_settings = {
        key: value for key, value in data.get("world", {}).items() if key not in OBSTACLE_LIST_KEYS
    }
    obstacle_lists = {
        name: [obstacle for kind, obstacle in obstacles if kind == name] for name in OBSTACLE_LIST_KEYS
    }
    return {
        **data,
        "world": {**other_settings, **{name: entries for name, entries in obstacle_lists.items() if entries}},
    }


def get_reactions(data: ScenarioData) -> list[ScenarioData]:
    return ensure_list(get_value(data, ("expect", "reactions")) or [])


def find_unreferenced_faults(data: ScenarioData) -> list[int]:
    """Return the indices of the faults that `expect.reactions` doesn't name. Only those may change."""
    referenced_indices = {reaction.get("fault", 0) for reaction in get_reactions(data)}
    return [index for index in range(len(data.get("faults", ()))) if index not in referenced_indices]


def remove_obstacles(failure: Failure) -> Iterator[ShrinkCandidate]:
    obstacles = get_obstacles(failure.data)
    indices = range(len(obstacles))
    removal_subsets = list(generate_removal_subsets(indices))
    if len(obstacles) <= _MAX_EXHAUSTIVE_COUNT:
        removal_subsets += (
            set(indices) - set(subset) for size in (1, 2) for subset in combinations(indices, size)
        )
    for removed_indices in filter(None, removal_subsets):
        kept_obstacles = [obstacles[index] for index in indices if index not in removed_indices]
        yield ShrinkCandidate(
            repr([obstacles[index] for index in sorted(removed_indices)]),
            replace_obstacles(failure.data, kept_obstacles),
        )


def remove_faults(failure: Failure) -> Iterator[ShrinkCandidate]:
    data, removable_indices = failure.data, find_unreferenced_faults(failure.data)
    faults = data.get("faults", [])
    all_but_one = (set(removable_indices) - {index} for index in removable_indices[:_MAX_EXHAUSTIVE_COUNT])
    for removed_indices in filter(None, [*generate_removal_subsets(removable_indices), *all_but_one]):
        kept_indices = [index for index in range(len(faults)) if index not in removed_indices]
        overrides: dict[str, Any] = {"faults": [faults[index] for index in kept_indices]}
        if reactions := get_reactions(data):
            overrides["expect.reactions"] = [
                {**reaction, "fault": kept_indices.index(reaction.get("fault", 0))} for reaction in reactions
            ]
        yield ShrinkCandidate(
            repr([faults[index] for index in sorted(removed_indices)]), replace_values(data, overrides)
        )


def remove_fault_sensors(sonars: Sequence[str], failure: Failure) -> Iterator[ShrinkCandidate]:
    for index in find_unreferenced_faults(failure.data):
        target_names = map(normalize_keyword, ensure_list(failure.data["faults"][index]["sensor"]))
        sensors = list(
            dict.fromkeys(
                sensor for name in target_names for sensor in (sonars if name == "sonars" else [name])
            )
        )
        all_but_one = (
            [sensor for sensor in sensors if sensor != removed_sensor]
            for removed_sensor in sensors
            if len(sensors) > 2
        )
        for kept_sensors in (*sensors, *all_but_one) if len(sensors) > 1 else ():
            yield ShrinkCandidate(
                (index, repr(kept_sensors)),
                replace_values(failure.data, {f"faults.{index}.sensor": kept_sensors}),
            )


def remove_settings(failure: Failure) -> Iterator[ShrinkCandidate]:
    keys = [tuple(dotted_key.split(".")) for dotted_key in _REMOVABLE_SETTINGS]
    keys += dict.fromkeys(
        key[:4]
        for key, _ in iterate_leaves(failure.data)
        if key[0] == "world" and set(key[3:4]) & {*_OPTIONAL_OBSTACLE_KEYS}
    )
    keys += (("faults", str(index), "probability") for index in find_unreferenced_faults(failure.data))
    return (
        ShrinkCandidate(key, remove_key(failure.data, key))
        for key in keys
        if get_value(failure.data, key) is not None
    )


def generate_removal_subsets(indices: Sequence[int]) -> Iterator[set[int]]:
    """Yield subsets in delta debugging order: all of `indices`, then halves, quarters and so on."""
    size = len(indices)
    while size:
        yield from (set(indices[start : start + size]) for start in range(0, len(indices), size))
        size = 0 if size == 1 else (size + 1) // 2
