import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import sim
from hal.log import Log
from sonarbench_common import isolation
from sonarbench_common.car_file import load_car
from sonarbench_common.user_sensor import UserSensor

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "scenarios" / "cars"
SENSOR_SOURCE = """\
import os, time
class Probe:
    def __init__(self, Gain=1):
        self.gain = Gain
    def simulate_signal(self, world):
        if world.time > 0.2:
            {statement}
        return bytes([round(100 * world.time)])
    def decode_signal(self, signal):
        return {reading}
"""


@pytest.fixture
def write_probe(write_file):
    """Write a scenario whose car's file, in another directory, has the sensor `probe`."""

    def write_probe(
        statement="pass", reading="signal[0] * self.gain", section="{use: probe.py:Probe}", extra=""
    ):
        write_file("robot/probe.py", SENSOR_SOURCE.format(statement=statement, reading=reading))
        write_file("robot/car.yaml", f"sensors:\n  probe: {section}")
        return write_file(
            "scenario.yaml", f"duration: 0.6\ncontroller: parked\ncar: {{model: robot/car.yaml}}\n{extra}"
        )

    return write_probe


def get_readings(log_path):
    return [tick.frame.sensors["probe"] for tick, _, _ in Log(log_path)]


def test_example_measures_from_its_pose(run_scenario):
    run = run_scenario(
        car={"model": str(EXAMPLE_DIRECTORY / "tof.yaml"), "at": [1, 0], "heading": 90},
        world={"walls": [{"from": [7, -1], "to": [7, 1], "thickness": 0.02}]},
        duration=1,
    )
    assert [record.tick.frame.sensors["tof"] for record in run.records] == pytest.approx(
        [5.89] * 34, abs=0.045
    )


def test_example_driver_reads_registers():
    def read_registers(address, register, count):
        if not responses:
            raise OSError
        assert (address, register, count) == (0x10, 0, 4)
        return responses.pop(0)

    responses, car = (
        [bytes([0x2C, 1, 200, 0]), bytes([0x2C, 1, 99, 0])],
        load_car(EXAMPLE_DIRECTORY / "tof.yaml"),
    )
    sensor = UserSensor("tof", car.sensors["tof"], car.directory)
    machine = SimpleNamespace(i2c=SimpleNamespace(read=read_registers))
    assert [sensor.read_signal(machine) for _ in range(3)] == [b"3.0", None, None]


def test_log_replays_and_reports_without_sensor_file(write_probe, run_sim):
    scenario = write_probe(
        reading="[signal[0] / 3, True, None]", extra="faults: [{sensor: probe, kind: zero, start: 0.3}]"
    )
    (run,) = run_sim("run", scenario, "--log", "run.mcap", "--plot", "run.png", "--json").runs
    Path("robot/probe.py").write_text("open('executed', 'w')")
    assert get_readings("run.mcap")[9:11] == [(9.0, True, None), (0.0, False, 0.0)]
    (replay,) = run_sim("replay", "run.mcap", "--json").runs
    assert (replay["digest"], replay["matches"]) == (run["digest"], True)
    assert run_sim("report", "run.mcap", "--out", "report.html").status == 0
    assert not Path("executed").exists()


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("1 / 0", "probe: ZeroDivisionError"),
        ("raise SystemExit(0)", "probe: SystemExit"),
        ("time.sleep(60)", "timed out"),
        ("sum(range(10**12))", "probe: timed out"),
        ("os.abort()", "probe: its process"),
    ],
)
def test_sensor_failure_fails_run_with_traceback(write_probe, run_sim, monkeypatch, statement, message):
    monkeypatch.setattr(isolation, "STEP_TIMEOUT", 1.0)
    command = run_sim("run", write_probe(statement), "--json", "--log", "run.mcap")
    (run,) = command.runs
    (check,) = run["checks"]
    assert (command.status, check["name"], check["passed"]) == (1, "sensor", False)
    assert message in check["message"]
    assert 'probe.py", line 7' in run["traceback"]
    assert get_readings("run.mcap")[:6] == [0, 3, 6, 9, 12, 15]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"statement": "return 5"}, "simulate_signal returned 5, where bytes or None"),
        ({"statement": "world.cast_ray(max_range=1e9)"}, "cast_ray needs"),
        ({"statement": "syntax error"}, "SyntaxError"),
        ({"reading": "float('nan')"}, "not nan"),
        ({"reading": "'near'"}, "not 'near'"),
        ({"reading": "[0] * 33"}, "1 to 32 numbers"),
    ],
)
def test_invalid_sensor_value_fails_run(write_probe, source, message):
    (check,) = sim.run(write_probe(**source)).checks
    assert (check.name, check.passed) == ("sensor", False)
    assert message in check.message


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("{use: absent.py:Probe}", "absent.py: this file is missing"),
        ("{use: probe.py:Prob}", "did you mean 'Probe'?"),
        ("{use: probe.py:Probe, params: {gian: 2}}", "did you mean 'Gain'?"),
    ],
)
def test_invalid_sensor_reference_is_bad_input(write_probe, run_sim, section, message):
    status, _, stderr = run_sim("run", write_probe(section=section))
    assert status == 2
    assert "robot/car.yaml:2" in stderr and message in stderr


def test_output_cannot_replace_sensor_file(write_probe, run_sim):
    assert run_sim("run", write_probe(), "--trace", "robot/probe.py").status == 2
    assert "class Probe" in Path("robot/probe.py").read_text()


def test_sweep_varies_inline_params_and_detects_edit(write_probe, write_file, run_sim):
    write_probe()
    text = "duration: 0.3\ncontroller: parked\ncar: {model: {sensors: {probe: robot/probe.py:Probe}}}\n"
    write_file("inline.yaml", text + "vary: {car.model.sensors.probe.params.Gain: [1, 2]}")
    arguments = ("sweep", "inline.yaml", "--grid", "--out", "results", "--jobs", "1")
    assert run_sim(*arguments).status == 0
    rows = [json.loads(line) for line in Path("results/results.jsonl").read_text().splitlines()]
    assert [row["outcome"] for row in rows] == ["passed", "passed"]
    write_probe(reading="0")
    status, _, stderr = run_sim(*arguments)
    assert status == 2 and "sensor robot/probe.py" in stderr


@pytest.mark.parametrize(
    "model", ["robot/car.yaml", {"sensors": {"probe": {"use": "shared/probe.py:Probe"}}}]
)
def test_input_bundle_runs_without_client_files(write_probe, write_file, model):
    from sim.campaign.input_bundle import InputBundle
    from sim.campaign.inputs import CampaignInputs

    scenario = sim.load(write_probe(section="{use: ../shared/probe.py:Probe}")).changed({"car.model": model})
    write_file("shared/probe_scale.py", "SCALE = 2")
    write_file(
        "shared/probe.py",
        SENSOR_SOURCE.format(statement="pass", reading="SCALE") + "from probe_scale import SCALE",
    )
    expected_result, data = sim.run(scenario), scenario.source.data
    bundle = InputBundle(scenario.source, CampaignInputs(scenario.source, [data]).files)
    for directory in ("robot", "shared"):
        shutil.rmtree(directory)
    result, _ = bundle.run_case(sim.run, data)
    assert result.passed and result.digest == expected_result.digest
