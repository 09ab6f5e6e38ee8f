"""Cars other than the default on the virtual bench."""

from functools import partial
from pathlib import Path

import pytest
from hypothesis import given, settings

import sim
from hal.errors import BadInput, BenchError
from hil.bench import Bench
from hil.link import Link
from hil.serial_board import SerialBoard
from sim import strategies
from sim.scenario import EXAMPLES_DIRECTORY

OLD_FIRMWARE = Path(__file__).parent / "release_0_1_0/sonar.elf"
SIX_SONARS = {"sonars": {"rear": {"bearing": 180}}}
# It accepts any car, and its command depends on every sensor.
CONTROLLER_SOURCE = """
class Mixer:
    def __init__(self, setup):
        self.names = setup.car.sensor_names

    def step(self, frame):
        distance = frame.sonars[frame.fresh].range or 0
        total = sum(value or 0 for value in frame.sensors.values()) + (frame.heading or 0)
        self.trust = {self.names[-1]: distance}
        self.telemetry = {"total": total / 3, "distance": distance}
        return 1 - total % 0.3, 1 - distance % 0.5
"""


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    (path := tmp_path_factory.mktemp("controller") / "mixer.py").write_text(CONTROLLER_SOURCE)
    return f"{path}:Mixer"


def assert_parity(url, scenario, **options):
    result = sim.run(scenario, board=partial(SerialBoard, url, **options))
    checks = {check.name: check for check in result.checks}
    for name in ("same_as_simulation", "firmware", "triggers"):
        assert checks[name].passed, checks[name].message
    assert result.digest == sim.run(scenario).digest


@settings(max_examples=max(15, settings.default.max_examples // 8))
@given(scenario=strategies.scenarios(car_model=strategies.cars(max_sonars=6), duration=1.5))
def test_generated_car_matches_simulation(board, controller, scenario):
    assert_parity(board.url, scenario.changed({"controller": controller}))


def test_user_sensor_matches_simulation(board, controller, make_scenario):
    car = {"model": str(EXAMPLES_DIRECTORY / "cars/tof.yaml")}
    faults = [{"sensor": "tof", "kind": "intermittent"}]
    assert_parity(board.url, make_scenario(1, car=car, faults=faults, controller=controller))


def test_realtime_run_matches_simulation_with_repeated_sonar(board, make_scenario):
    order = ["front", "front", "left", "front", "left45", "right45", "right", "rear"]
    scenario = make_scenario(1.2, car={"model": SIX_SONARS | {"tick": 0.04, "ping_order": order}})
    assert_parity(board.url, scenario, realtime=True)


def test_bench_keeps_its_channels_after_another_cars_scenario(board, make_scenario):
    with Link(board.url) as link:
        bench = Bench(link)
        model = {"sonars": {"left": "absent", "rear": {"bearing": 180}}}
        assert bench.run(make_scenario(0.3, car={"model": model}, faults=[])).board == "virtual"
        bench.play("left", 1234)
        assert bench.ping("left").ping.width_us == 1234


def test_seven_sonars_simulate_but_are_refused_on_bench(board, make_scenario):
    sonars = {"rear_left": {"bearing": -150}, "rear_right": {"bearing": 150}}
    scenario = make_scenario(0.3, car={"model": {"sonars": sonars}})
    assert sim.run(scenario).sim_seconds == pytest.approx(0.3)
    with pytest.raises(BadInput, match=r"car\.model: 7 sonars need 14 pins"):
        sim.run(scenario, board=partial(SerialBoard, board.url))


def test_firmware_from_first_release_runs_only_default_schedule(board, make_scenario):
    assert_parity(board.url, make_scenario(1), firmware=OLD_FIRMWARE)
    for model in (SIX_SONARS, {"tick": 0.05}):
        with pytest.raises(BenchError, match=r"has no schedule.*build --copy"):
            sim.run(make_scenario(car={"model": model}), board=partial(SerialBoard, board.url, OLD_FIRMWARE))
