"""The values of the requirements' variables in a block of records."""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import nan
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import shapely

from hal import Car
from sim.evaluation.goal import GoalData, compute_goal_distance, serialize_goal
from sim.evaluation.requirements.robustness import convert_to_robustness
from sim.evaluation.result import MIN_MARGIN, Record
from sim.scenario import Scenario
from sim.scenario.expression import TELEMETRY_PREFIX, ZONE_PREFIX, Variables, build_variables
from sim.world.shapes import Point

_NUMBER_GETTERS: dict[str, Callable[[Record], float]] = {
    "time": attrgetter("tick.frame.time"),
    "x": lambda record: record.pose[0],
    "y": lambda record: record.pose[1],
    "heading": lambda record: record.pose[2],
    "speed": attrgetter("speed"),
    "turn_rate": attrgetter("turn_rate"),
    "clearance": attrgetter("clearance"),
    "left_wheel": attrgetter("tick.wheels.left"),
    "right_wheel": attrgetter("tick.wheels.right"),
}


class RunContext(NamedTuple):
    """What the variables need besides the records. A scenario and a log both provide it."""

    car: Car
    zones: Mapping[str, Sequence[Point]]
    goal: GoalData | None
    fault_targets: Sequence[Collection[str]]  # by fault index

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> "RunContext":
        car = scenario.car.model
        fault_targets = [fault.get_targets(car) for fault in scenario.faults]
        return cls(car, scenario.world.zones, serialize_goal(scenario), fault_targets)

    @property
    def variables(self) -> Variables:
        return build_variables(self.car, self.zones, self.goal is not None)


class RecordBlock(dict[str, np.ndarray]):
    """The `Columns` of `records`. Each is computed on first access."""

    def __init__(self, records: Sequence[Record], context: RunContext) -> None:
        self._records, self._context = records, context

    def __missing__(self, name: str) -> np.ndarray:
        self[name] = self._compute_column(name)
        return self[name]

    def _compute_column(self, name: str) -> np.ndarray:
        records, car = self._records, self._context.car
        if name in _NUMBER_GETTERS:
            return np.array(list(map(_NUMBER_GETTERS[name], records)), float)
        if name == "state":
            return np.array([record.tick.state for record in records], object)
        if name == "stopped":
            return (np.array([record.stopped for record in records], float) - 0.5) * np.inf
        if name == "contact":
            return self._build_truth_column([record.contact is not None for record in records])
        if name == "goal_distance":
            assert self._context.goal
            return np.maximum(compute_goal_distance(self._context.goal, self["x"], self["y"]), 0)
        sensor, _, attribute = name.partition(".")
        if name.startswith(ZONE_PREFIX) and attribute in self._context.zones:
            return _compute_signed_distances(self._context.zones[attribute], self["x"], self["y"])
        if name.startswith(TELEMETRY_PREFIX):
            return np.array([(record.tick.telemetry or {}).get(attribute, nan) for record in records], float)
        if attribute == "fault":
            targets = self._context.fault_targets
            indices = {index for index, fault_targets in enumerate(targets) if sensor in fault_targets}
            return self._build_truth_column([not indices.isdisjoint(record.faults) for record in records])
        if attribute == "trust":
            index = car.sensor_names.index(sensor)
            return np.array(
                [trust[index] if (trust := record.tick.trust) else nan for record in records], float
            )
        index = car.sonar_names.index(sensor)
        if attribute == "range":
            return np.array([record.tick.frame.sonars[index].range for record in records], float)
        return np.array([record.tick.frame.sonars[index].status for record in records], object)

    def _build_truth_column(self, flags: Sequence[bool]) -> np.ndarray:
        """A real car's log has no ground truth, so neither a position nor these flags."""
        return np.where(np.isnan(self["x"]), nan, convert_to_robustness(flags))


def _compute_signed_distances(corners: Sequence[Point], x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return each point's distance to the polygon's boundary: positive inside or on it, negative outside."""
    starts = np.array([complex(*corner) for corner in corners])[:, None]
    edges, offsets = np.roll(starts, -1) - starts, x + 1j * y - starts
    fractions = (offsets * edges.conj()).real / np.maximum(abs(edges) ** 2, MIN_MARGIN**2)
    distances = np.maximum(abs(offsets - fractions.clip(0, 1) * edges).min(axis=0), MIN_MARGIN)
    return np.where(shapely.intersects_xy(shapely.Polygon(corners), x, y), distances, -distances)
