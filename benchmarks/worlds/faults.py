"""Clutter with faulty sonars, wheels or a faulty compass."""

from collections.abc import Sequence
from random import Random

from benchmarks.worlds.course import build_clutter_data
from sim.scenario.scenario_data import ScenarioData

FORWARD_SONARS = ("left45", "front", "right45")
# Their readings could be true ones. `noisy_stuck` is `stuck` followed by 2 mm of `noise`.
PLAUSIBLE_KINDS = ("noisy_stuck", "bias", "drift", "delayed")
GROSS_KINDS = ("off", "stuck", "zero", "uniform", "gaussian", "blind")
_OTHER_KINDS = ("stuck_high", "noise", "intermittent", "crosstalk", "glitch", "late_rise")
ALL_KINDS = (*PLAUSIBLE_KINDS, "ghost", *GROSS_KINDS, *_OTHER_KINDS)
_WHEELS = ("left_wheel", "right_wheel")


def build_mild_fault_data(seed: int) -> ScenarioData:
    random = Random(f"{seed}/mild")
    faults = [
        *({"sensor": wheel, "kind": "weak", "gain": _draw_value(random, 0.75, 1)} for wheel in _WHEELS),
        {"sensor": list(_WHEELS), "kind": "delayed", "delay": random.choice((0.03, 0.06, 0.09))},
        {"sensor": "compass", "kind": "noise", "sigma": _draw_value(random, 2, 4)},
        {"sensor": "sonars", "kind": "intermittent", "probability": _draw_value(random, 0, 0.1)},
    ]
    return _build_fault_data(seed, faults)


def build_sonar_fault_data(
    count: int, sonars: Sequence[str], kinds: Sequence[str], seed: int
) -> ScenarioData:
    """`count` of `sonars` fail, each from the start or, equally often, from a time in the first 20 s."""
    random, faults = Random(f"{seed}/sonar faults"), []
    for index, sonar in enumerate(random.sample(sonars, count)):
        kind = random.choice(kinds) if index else kinds[seed % len(kinds)]
        window = {"start": _draw_value(random, 1, 20)} if random.random() < 0.5 else {}
        faults += [{"sensor": sonar, **fault, **window} for fault in _generate_sonar_faults(kind, random)]
    return _build_fault_data(seed, faults)


def build_compass_fault_data(seed: int) -> ScenarioData:
    kinds = ("off", "stuck", "uniform", "noise", "bias", "delayed", "interference", "saturated")
    start = _draw_value(Random(f"{seed}/start"), 1, 15)
    return _build_fault_data(seed, [{"sensor": "compass", "kind": kinds[seed % len(kinds)], "start": start}])


def build_weak_wheel_data(seed: int) -> ScenarioData:
    random = Random(f"{seed}/wheel")
    parameters = {"gain": _draw_value(random, 0.5, 0.9), "start": _draw_value(random, 0, 15)}
    return _build_fault_data(seed, [{"sensor": _WHEELS[seed % 2], "kind": "weak", **parameters}])


def _build_fault_data(seed: int, faults: list[ScenarioData]) -> ScenarioData:
    return build_clutter_data(seed) | {"duration": 150, "faults": faults}


def _generate_sonar_faults(kind: str, random: Random) -> list[ScenarioData]:
    if kind == "noisy_stuck":
        stuck = {"kind": "stuck", "value": _draw_value(random, 0.2, 2)}
        return [stuck, {"kind": "noise", "sigma": 0.002}]
    sign = random.choice((-1, 1))
    parameters_by_kind = {
        "bias": {"offset": sign * _draw_value(random, 0.15, 0.5)},
        "drift": {"rate": sign * _draw_value(random, 0.005, 0.03)},
        "delayed": {"delay": _draw_value(random, 0.8, 2)},
        "ghost": {"value": _draw_value(random, 0.15, 0.8), "probability": random.choice((0.3, 0.7, 1, 1))},
        "noise": {"sigma": _draw_value(random, 0.02, 0.15)},
        "intermittent": {"probability": _draw_value(random, 0.2, 0.8)},
        "crosstalk": {"probability": _draw_value(random, 0.2, 0.8)},
        "late_rise": {"delay": _draw_value(random, 0.001, 0.01)},
    }
    return [{"kind": kind, **parameters_by_kind.get(kind, {})}]


def _draw_value(random: Random, low: float, high: float) -> float:
    return round(random.uniform(low, high), 3)
