"""The rows of the controllers' benchmark. Each maps a seed to a scenario's data. See docs/controllers.md."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.worlds import faults
from benchmarks.worlds.course import build_clutter_data
from benchmarks.worlds.movers import build_mover_data
from benchmarks.worlds.rooms import build_room_data
from benchmarks.worlds.traps import build_point_trap_data, build_trap_data
from hal import SONARS
from sim.scenario import EXAMPLES_DIRECTORY
from sim.scenario.scenario_data import ScenarioData, replace_values

ScenarioDataFactory = Callable[[int], ScenarioData]
ROOMS_ROW = "rooms"  # it also needs maps


def _make_clutter_factory(overrides: ScenarioData) -> ScenarioDataFactory:
    return lambda seed: replace_values(build_clutter_data(seed), overrides)


FACTORY_BY_ROW: dict[str, ScenarioDataFactory] = {
    "clutter": build_clutter_data,
    "traps": build_trap_data,
    "harsh": _make_clutter_factory({"variation": "harsh", "duration": 150}),
    "mild": faults.build_mild_fault_data,
    "one_sonar": partial(faults.build_sonar_fault_data, 1, SONARS, faults.ALL_KINDS),
    "point_trap": partial(build_point_trap_data, True),
    "movers": build_mover_data,
    "plausible": partial(faults.build_sonar_fault_data, 1, SONARS, (*faults.PLAUSIBLE_KINDS, "ghost")),
    "two_sonars": partial(faults.build_sonar_fault_data, 2, faults.FORWARD_SONARS, faults.PLAUSIBLE_KINDS),
    "clone_200ms": _make_clutter_factory({"sensors.sonar.no_echo_pulse": 0.2, "duration": 150}),
    "clone_500ms": _make_clutter_factory({"sensors.sonar.no_echo_pulse": 0.5, "duration": 150}),
    "point_trap_no_encoders": partial(build_point_trap_data, False),
    "compass": faults.build_compass_fault_data,
    "wheel": faults.build_weak_wheel_data,
    "larger": _make_clutter_factory(
        {"world.clutter": {"scale": 1.5}, "car.model": {"radius": 0.15, "speed": 0.3}}
    ),
    **{
        f"{name}_car": _make_clutter_factory({"car.model": str(EXAMPLES_DIRECTORY / "cars" / f"{name}.yaml")})
        for name in ("thesis", "rectangular", "three_sonars")
    },
}
ROWS = (*FACTORY_BY_ROW, ROOMS_ROW)


def build_scenario_data(
    row: str, seed: int, controller: str = "fsm", map_paths: Sequence[Path] = ()
) -> ScenarioData:
    data = build_room_data(map_paths, seed) if row == ROOMS_ROW else FACTORY_BY_ROW[row](seed)
    return {"seed": seed, "variation": "typical", "controller": controller, **data}
