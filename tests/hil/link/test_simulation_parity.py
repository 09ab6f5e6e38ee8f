"""For the same signals, the firmware on the virtual bench produces the simulation's frames and commands."""

import json
import struct
from functools import partial
from random import Random

import pytest

import sim
from firmware.pru import SONAR_ELF
from hal import SONARS
from hal.log import Log
from hil.link import Link
from hil.serial_board import SerialBoard
from sim.scenario import EXAMPLES_DIRECTORY, find_scenarios
from sim.scenario.faults import FAULT_KINDS, SENSOR_FAMILIES

BENCH_SENSOR_FAMILIES = {name: family for name, family in SENSOR_FAMILIES.items() if family != "camera"}
BENCH_FAULT_KINDS = [
    name for name, kind in FAULT_KINDS.items() if set(kind.families) & set(BENCH_SENSOR_FAMILIES.values())
]
COMPARED_FIELDS = ("scenario", "digest", "passed", "states", "sim_seconds", "path_length")


def test_example_scenarios_match_simulation(run_json_command):
    expected_status, expected_results, _ = run_json_command("sim", "run", EXAMPLES_DIRECTORY)
    status, results, stderr = run_json_command("hil", "run", EXAMPLES_DIRECTORY, "--jobs", 2)
    assert status == expected_status, stderr
    assert len(results) == len(find_scenarios(EXAMPLES_DIRECTORY))
    for expected, actual in zip(expected_results, results, strict=True):
        assert [actual[key] for key in COMPARED_FIELDS] == [expected[key] for key in COMPARED_FIELDS]
        assert actual["board"] == "virtual"


def make_random_scenario(seed, duration):
    random = Random(seed)
    faults = []
    for kind in random.sample(BENCH_FAULT_KINDS, random.randint(1, 4)):
        sensor = random.choice(
            [name for name, family in BENCH_SENSOR_FAMILIES.items() if family in FAULT_KINDS[kind].families]
        )
        start = random.uniform(0, duration / 2)
        faults.append(
            {"sensor": sensor, "kind": kind, "start": start, "end": start + random.uniform(0.3, duration)}
        )
    heading = random.uniform(0, 360)
    return sim.Scenario.from_dict(
        {
            "seed": seed,
            "duration": duration,
            "world": {"clutter": {"count": random.randint(4, 14)}, "temperature": random.uniform(0, 35)},
            "car": {"heading": (heading + random.uniform(-40, 40)) % 360},
            "goal": {"heading": heading, "distance": 6},
            "controller": random.choice(["fsm", "fsm", "thesis"]),
            "faults": faults,
        }
    )


def test_random_scenarios_match_simulation(board):
    covered_kinds = set()
    with Link(board.url) as link:
        for seed in range(100):
            scenario = make_random_scenario(seed, duration=4)
            covered_kinds |= {fault.kind for fault in scenario.faults}
            result = sim.run(scenario, board=partial(SerialBoard, link))
            assert result.digest == sim.run(scenario).digest, seed
    assert covered_kinds == set(BENCH_FAULT_KINDS)


def test_compass_faults_pass_through_driver_and_match_simulation(run_json_command, tmp_path):
    kinds = [name for name, kind in FAULT_KINDS.items() if "compass" in kind.families]
    faults = [
        {"sensor": "compass", "kind": kind, "start": 0.4 * index, "end": 0.4 * index + 0.3}
        for index, kind in enumerate(kinds)
    ]
    car = {"model": {"compass": {"offset": [40, -90]}}}
    (tmp_path / "a.yaml").write_text(json.dumps({"duration": 0.4 * len(kinds), "car": car, "faults": faults}))
    status, (result,), stderr = run_json_command("hil", "run", "a.yaml", "-v")
    assert (status, result["digest"]) == (0, sim.run(tmp_path / "a.yaml").digest)
    assert "reading the HMC5883L failed" in stderr  # during `off`


def test_custom_car_matches_simulation(board, make_scenario):
    model = {"sonars": {"right45": "absent"}, "compass": {"bearing": 30, "offset": [40, -90]}}
    scenario = make_scenario(car={"model": model})
    result = sim.run(scenario, board=partial(SerialBoard, board.url))
    assert result.passed
    assert result.digest == sim.run(scenario).digest


@pytest.fixture
def patch_firmware(tmp_path):
    """Write a copy of the built-in firmware with one 16-bit `ldi` constant replaced, and return its path."""

    def patch_firmware(old_value, new_value):
        elf = bytearray(SONAR_ELF.read_bytes())
        (instruction_offset,) = [
            offset
            for offset in range(0, len(elf), 4)
            if elf[offset + 1 : offset + 4] == struct.pack("<HB", old_value, 0x24)
        ]
        elf[instruction_offset + 1 : instruction_offset + 3] = struct.pack("<H", new_value)
        (tmp_path / "changed.elf").write_bytes(elf)
        return tmp_path / "changed.elf"

    return patch_firmware


def test_parity_failure_reports_first_differing_frame(board, make_scenario, patch_firmware):
    short_trigger_elf = patch_firmware(12_000, 5000)  # nanoseconds
    result = sim.run(make_scenario(1, faults=[]), board=partial(SerialBoard, board.url, short_trigger_elf))
    failures = {check.name: check.message for check in result.failures}
    assert failures["same_as_simulation"] == (
        "first at tick 0 (0.00 s): the left sonar is no_response on the board, and no_echo in the simulation"
    )
    assert all(f"{name} had" in failures["triggers"] for name in SONARS)


def test_run_rejects_missing_invalid_or_stale_firmware(board, run_json_command, tmp_path):
    (tmp_path / "a.yaml").write_text("duration: 1")
    elf = SONAR_ELF.read_bytes()
    (tmp_path / "text.elf").write_text("halt")
    (tmp_path / "stale.elf").write_bytes(elf)
    (tmp_path / "stale.S").write_text(SONAR_ELF.with_suffix(".S").read_text() + "nop\n")
    for name, expected_status, expected_message in [
        ("absent.elf", 2, "No such file"),
        ("text.elf", 2, "isn't an ELF file"),
        ("stale.elf", 3, "wasn't built from stale.S"),
    ]:
        status, results, stderr = run_json_command(
            "hil", "run", "a.yaml", "--port", board.url, "--firmware", name
        )
        assert (status, results) == (expected_status, [])
        assert expected_message in stderr


def test_outputs_record_board_kind(board, run_json_command, tmp_path):
    (tmp_path / "a.yaml").write_text("duration: 1")
    outputs = ["--junit", "a.xml", "--log", "a.mcap", "--report", "a.html", "--trace", "a.csv"]
    status, (result,), _ = run_json_command("hil", "run", "a.yaml", "--port", board.url, *outputs)
    assert (status, result["board"], Log(tmp_path / "a.mcap").header.board) == (0, "virtual", "virtual")
    assert "virtual" in (tmp_path / "a.xml").read_text()
    assert "virtual board" in (tmp_path / "a.html").read_text()
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 35
    assert run_json_command("sim", "replay", "a.mcap")[0] == 0


def test_route_movers_and_probabilistic_faults_match_simulation(board, tmp_path):
    (tmp_path / "route.py").write_text(
        "class Route:\n"
        "    def __init__(self, setup):\n"
        "        self.wheels = setup.waypoints[1][0] * setup.stop_at_goal, setup.waypoint_radius\n"
        "    def step(self, frame):\n"
        "        return self.wheels\n"
    )
    faults = [
        {"sensor": sensor, "kind": kind, "probability": 0.1}
        for kind in BENCH_FAULT_KINDS
        for sensor in ("front", "compass", "left_wheel")
        if SENSOR_FAMILIES[sensor] in FAULT_KINDS[kind].families
    ]
    data = {
        "duration": 6,
        "controller": "route.py:Route",
        "goal": {"via": [[1, 1]], "at": [0.7, 3], "within": 0.6, "stop": True},
        "world": {
            "posts": [{"at": [-1, 0.4], "path": [[1, 0.4]], "yields": True}],
            "boxes": [{"at": [0, 0.9], "height": 0.03}],
        },
        "faults": faults,
    }
    scenario = sim.Scenario.from_dict(data, tmp_path / "route.yaml")
    with Link(board.url) as link:
        result = sim.run(scenario, board=partial(SerialBoard, link))
    assert (result.digest, result.sim_seconds) == (sim.run(scenario).digest, 6)
