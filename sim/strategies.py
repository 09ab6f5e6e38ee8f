"""Hypothesis strategies for cars, worlds, faults and whole scenarios. See docs/properties.md.

All except `scenarios` generate builtin types, as parsed from a scenario file. Lengths are multiples of 1 cm.
Examples shrink towards fewer obstacles and faults, and towards the car's straight path.
"""

import math
from collections.abc import Sequence
from typing import Any

import shapely
from hypothesis import note
from hypothesis import strategies as st

from hal import SONARS, Car
from hal.car import MAX_SONARS
from hal.sensors.gyro import SENSITIVITIES
from sim.scenario import Scenario
from sim.scenario.export import format_scenario
from sim.scenario.faults import FAULT_KINDS, get_fault_families
from sim.scenario.scenario_data import ScenarioData, normalize_scenario_data
from sim.scenario.variation import WHEELS, DrawnVariation
from sim.scenario.world import Box, Post, Wall
from sim.world.shapes import compute_unit_vector, get_geometry_and_radius

__all__ = ["boxes", "cars", "faults", "posts", "scenarios", "walls", "worlds"]

Area = tuple[tuple[float, float], tuple[float, float]]  # the south-west and north-east corners
DEFAULT_AREA: Area = ((-1.5, 0.6), (1.5, 3.4))
MATERIALS = ("hard", "rough", "soft")
_MIN_WINDOW_DURATION = 0.2  # the default car pings each sonar every 0.15 s
_MAX_RISE_DELAY_MS = 12
_NEW_SONAR_NAMES = ("rear", "rear_left", "rear_right", "nose")

# The range of each fault parameter, by sensor family or for "any" family.
_FAULT_PARAMETER_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "value": {"sonar": (0.02, 4), "compass": (0, 359), "wheel": (-1, 1), "any": (0, 1)},
    "sigma": {"sonar": (0.01, 0.5), "compass": (1, 45), "wheel": (0.01, 0.3), "any": (0.01, 10)},
    "offset": {"sonar": (-0.5, 0.5), "compass": (-90, 90), "wheel": (-0.2, 0.2), "any": (-10, 10)},
    "rate": {"sonar": (-0.05, 0.05), "compass": (-5, 5), "wheel": (-0.05, 0.05), "any": (-2, 2)},
    "delay": {"any": (0.1, 2)},
    "probability": {"any": (0.05, 1)},
    "field": {"any": (-0.5, 0.5)},
    "gain": {"any": (0, 1.5)},
}


def _build_hundredths_strategy(low: float, high: float) -> st.SearchStrategy[float]:
    return st.integers(round(100 * low), round(100 * high)).map(lambda count: count / 100)


def _build_point_strategy(area: Area) -> st.SearchStrategy[list[float]]:
    coordinates = (_build_hundredths_strategy(low, high) for low, high in zip(*area, strict=True))
    return st.tuples(*coordinates).map(list)


def _build_motion_strategy(
    centre: tuple[float, float], area: Area, max_speed: float
) -> st.SearchStrategy[ScenarioData]:
    points = _build_point_strategy(area).filter(lambda point: math.dist(point, centre) >= 0.01)
    return st.fixed_dictionaries(
        {
            "path": st.lists(points, min_size=1, max_size=3),
            "speed": _build_hundredths_strategy(0.01, max_speed),
            "yields": st.booleans(),
        }
    )


def posts(area: Area = DEFAULT_AREA, materials: Sequence[str] = MATERIALS) -> st.SearchStrategy[ScenarioData]:
    """Generate posts with a radius from 0.02 to 0.3 m.

    Args:
        area: The south-west and north-east corners of the rectangle that contains the centre.
        materials: The materials to sample from.

    Returns:
        A strategy for one item of `world.posts`.
    """
    return st.fixed_dictionaries(
        {
            "at": _build_point_strategy(area),
            "radius": _build_hundredths_strategy(0.02, 0.3),
            "material": st.sampled_from(materials),
        }
    )


def boxes(area: Area = DEFAULT_AREA, materials: Sequence[str] = MATERIALS) -> st.SearchStrategy[ScenarioData]:
    """Generate boxes with sides from 0.1 to 0.8 m, at any heading.

    Args:
        area: The south-west and north-east corners of the rectangle that contains the centre.
        materials: The materials to sample from.

    Returns:
        A strategy for one item of `world.boxes`.
    """
    size = st.lists(_build_hundredths_strategy(0.1, 0.8), min_size=2, max_size=2)
    return st.fixed_dictionaries(
        {
            "at": _build_point_strategy(area),
            "size": size,
            "heading": st.integers(0, 89),
            "material": st.sampled_from(materials),
        }
    )


@st.composite
def walls(draw: st.DrawFn, area: Area = DEFAULT_AREA, materials: Sequence[str] = MATERIALS) -> ScenarioData:
    """Generate walls from 0.3 to 2 m long, at any heading.

    Args:
        area: The south-west and north-east corners of the rectangle that contains the centre.
        materials: The materials to sample from.

    Returns:
        A strategy for one item of `world.walls`.
    """
    (x, y), half_length = draw(_build_point_strategy(area)), draw(_build_hundredths_strategy(0.15, 1))
    east, north = compute_unit_vector(90 + draw(st.integers(-89, 90)))
    start, end = (
        [round(x + sign * half_length * east, 2), round(y + sign * half_length * north, 2)]
        for sign in (-1, 1)
    )
    return {"from": start, "to": end, "material": draw(st.sampled_from(materials))}


@st.composite
def worlds(
    draw: st.DrawFn,
    max_obstacles: int = 6,
    gap: float = 0.5,
    area: Area = DEFAULT_AREA,
    materials: Sequence[str] = MATERIALS,
    shapes: Sequence[str] = ("post", "box", "wall"),
    start: tuple[float, float] = (0, 0),
    car_radius: float = 0.1,
    heights: Sequence[float] = (),
    max_speed: float = 0,
) -> ScenarioData:
    """Generate worlds whose obstacles are at least `gap` apart and 0.2 m from the car.

    Args:
        max_obstacles: The maximum number of obstacles.
        gap: The minimum distance between obstacles, so a narrower car has a path. 0 allows overlaps.
        area: The south-west and north-east corners of the rectangle that contains the centres.
        materials: The materials to sample from.
        shapes: The shapes to sample from: "post", "box" or "wall".
        start: The car's start position.
        car_radius: The car's radius.
        heights: The heights to sample from, for some of the obstacles.
        max_speed: If at least 0.01, some obstacles follow a `path` in `area` at up to this speed.

    Returns:
        A strategy for a `world` section.
    """
    shape_specs: dict[str, tuple[str, Any, Any]] = {
        "post": ("posts", posts, Post),
        "box": ("boxes", boxes, Box),
        "wall": ("walls", walls, Wall),
    }
    obstacle_strategy = st.one_of(
        [st.tuples(st.just(shape), shape_specs[shape][1](area, materials)) for shape in shapes]
    )
    world: ScenarioData = {}
    exclusion_zones = [(shapely.Point(start), round(car_radius + 0.2, 6))]
    for shape, obstacle in draw(st.lists(obstacle_strategy, max_size=max_obstacles)):
        section_key, _, model = shape_specs[shape]
        geometry, radius = get_geometry_and_radius(parsed_obstacle := model.model_validate(obstacle))
        if all(geometry.distance(other) - radius >= min_distance for other, min_distance in exclusion_zones):
            if len(heights) > 0 and draw(st.booleans()):
                obstacle = {**obstacle, "height": draw(st.sampled_from(heights))}
            if max_speed >= 0.01 and draw(st.booleans()):
                obstacle = {
                    **obstacle,
                    **draw(_build_motion_strategy(parsed_obstacle.centre, area, max_speed)),
                }
            world.setdefault(section_key, []).append(obstacle)
            exclusion_zones += [(geometry, radius + gap)] if gap else []
    return world


@st.composite
def cars(draw: st.DrawFn, max_sonars: int = MAX_SONARS, min_tick: float = 0.025) -> ScenarioData:
    """Generate round and rectangular cars with any built-in sensors. The sonars needn't cover the front.

    Args:
        max_sonars: The maximum number of sonars. A board has pins for six.
        min_tick: The shortest tick; the longest is 0.1 s.

    Returns:
        A strategy for `car.model`.
    """
    sides = st.lists(_build_hundredths_strategy(0.1, 0.4), min_size=2, max_size=2)
    body = draw(
        st.fixed_dictionaries({"radius": _build_hundredths_strategy(0.05, 0.25)})
        | st.fixed_dictionaries({"size": sides})
    )
    name_strategy = st.sampled_from(
        ("front", *(name for name in SONARS if name != "front"), *_NEW_SONAR_NAMES)
    )
    names = draw(st.lists(name_strategy, min_size=1, max_size=max_sonars, unique=True))
    sonars = dict.fromkeys(SONARS, "absent") | {
        name: {"bearing": draw(st.integers(-179, 180))} for name in names
    }
    repeated_names = st.lists(st.sampled_from(names), max_size=3)
    optional_keys: dict[str, st.SearchStrategy[Any]] = {
        "mass": _build_hundredths_strategy(0.3, 5),
        "tick": st.integers(math.ceil(1000 * min_tick), 100).map(lambda milliseconds: milliseconds / 1000),
        "ping_order": repeated_names.flatmap(lambda repeats: st.permutations([*names, *repeats])),
        "compass": st.just("absent"),
        "encoders": st.fixed_dictionaries(
            {"counts_per_revolution": st.integers(4, 4096)},
            optional={"left_reversed": st.booleans(), "right_reversed": st.booleans()},
        ),
        "gyro": st.fixed_dictionaries(
            {"range": st.sampled_from(list(SENSITIVITIES)), "upside_down": st.booleans()}
        ),
        "bumper": st.just(True),
    }
    return {**body, "sonars": sonars, **draw(st.fixed_dictionaries({}, optional=optional_keys))}


@st.composite
def faults(
    draw: st.DrawFn,
    sensors: Sequence[str] | None = None,
    kinds: Sequence[str] = tuple(FAULT_KINDS),
    latest_start: float = 10,
    car: Car | None = None,
) -> ScenarioData:
    """Generate faults whose kind applies to their sensor, and whose window covers at least one sample.

    Args:
        sensors: The fault targets to sample from. Defaults to each sensor and wheel of `car`.
        kinds: The fault kinds to sample from.
        latest_start: The maximum start time, in seconds.
        car: The car that has the targets. Defaults to the thesis's.

    Returns:
        A strategy for one item of `faults`.
    """
    car = car or Car()
    families, min_duration = get_fault_families(car), _get_min_window_duration(car)
    if sensors is None:
        sensors = [name for name in families if name not in ("sonars", "camera")]
    pairs = [
        (sensor, kind)
        for sensor in sensors
        for kind in kinds
        if families[sensor] in FAULT_KINDS[kind].families
    ]
    sensor, kind = draw(st.sampled_from(pairs))
    fault: ScenarioData = {"sensor": sensor, "kind": kind}
    for key in FAULT_KINDS[kind].parameter_names:
        ranges_by_family = _FAULT_PARAMETER_RANGES.get(key, {})
        if (kind, key) == ("late_rise", "delay"):
            fault[key] = draw(st.integers(1, _MAX_RISE_DELAY_MS)) / 1000
        elif (value_range := ranges_by_family.get(families[sensor]) or ranges_by_family.get("any")) and (
            key not in ("value", "probability") or draw(st.booleans())
        ):
            fault[key] = draw(_build_hundredths_strategy(*value_range))
    if start := draw(_build_hundredths_strategy(0, latest_start)):
        fault["start"] = start
    if duration := draw(st.none() | _build_hundredths_strategy(min_duration, 20)):
        fault["end"] = round(start + duration, 2)
    return fault


@st.composite
def scenarios(
    draw: st.DrawFn,
    world: st.SearchStrategy[ScenarioData] | None = None,
    fault: st.SearchStrategy[ScenarioData] | None = None,
    max_faults: int = 2,
    car_model: st.SearchStrategy[ScenarioData] | None = None,
    **fixed: Any,
) -> Scenario:
    """Generate scenarios, by default with a goal 4 m to the north and a duration of 60 s.

    Hypothesis prints a failing example as a scenario file.

    Args:
        world: The strategy for `world`. Defaults to `worlds` for the car's start and radius.
        fault: The strategy for each fault. Defaults to `faults` that start before the run can end.
        max_faults: The maximum number of faults.
        car_model: The strategy for `car.model`, such as `cars()`. Defaults to the fixed or the thesis's car.
        **fixed: A fixed value for any top-level key, such as `controller` or `variation`.

    Returns:
        A strategy for a `Scenario`.

    Raises:
        BadInput: When drawing, if `fixed` or a drawn section is invalid.
    """
    fixed_data = {"duration": 60, "goal": {"heading": 0, "distance": 4}, **fixed}
    if car_model is not None:
        fixed_data["car"] = {**fixed_data.get("car", {}), "model": draw(car_model)}
    base = Scenario.from_dict(
        {key: fixed_data[key] for key in ("duration", "car", "goal", "variation") if key in fixed_data}
    )
    latest_start = max(
        min(10, _get_shortest_duration(base) - 2 * _get_min_window_duration(base.car.model)), 0
    )
    drawn_data = {
        "world": draw(
            worlds(start=base.car.at, car_radius=base.car.model.radius) if world is None else world
        ),
        "faults": draw(
            st.lists(
                faults(latest_start=latest_start, car=base.car.model) if fault is None else fault,
                max_size=max_faults,
            )
        ),
        "seed": draw(st.integers(0, 9999)),
    }
    note(format_scenario(normalize_scenario_data({**drawn_data, **fixed_data})))
    return Scenario.from_dict({**drawn_data, **fixed_data})


def _get_min_window_duration(car: Car) -> float:
    """Return a duration that includes a ping of every sonar."""
    return max(_MIN_WINDOW_DURATION, round((len(car.ping_order) + 1) * car.tick, 2))


def _get_shortest_duration(scenario: Scenario) -> float:
    """Return the time in which the car could end the run, by driving straight to the goal at full speed."""
    goal, car = scenario.goal, scenario.car
    distance = math.dist(car.at, goal.at) - goal.within if goal.at else goal.distance or math.inf
    maxima = DrawnVariation(
        {name: high for name, (_, high) in scenario.variation.get_intervals(car.model).items()}
    )
    wheel_factor = max(
        (1 + maxima[f"wheel_gain.{wheel}"]) * (1 + maxima[f"wheel_radius.{wheel}"]) for wheel in WHEELS
    )
    return min(scenario.duration, distance / (car.model.speed * maxima["battery"] * wheel_factor))
