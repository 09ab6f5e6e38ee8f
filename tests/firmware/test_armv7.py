"""Runs the code that `hil deploy` installs on Debian 12's ARMv7 Python, under qemu."""

import compileall
import json
import os
import subprocess
from pathlib import Path

import pytest

import sim
from hil.deploy import copy_code
from models.control import BUILT_IN
from sim.outputs.log import open_log
from sim.scenario import EXAMPLES_DIRECTORY

REPOSITORY = Path(__file__).parents[2]
ON_BOARD_TESTS = {
    "drivers and commands": ["firmware/onboard"],
    "HAL, protocol and state machines": [
        "hal",
        "firmware/test_wire.py",
        "models/control/test_thesis.py",
        "models/control/test_fsm_properties.py",
    ],
}
# The first two need Pillow and zstd to create their inputs, and the others are too slow under qemu.
EXCLUDED_TESTS = (
    "test_camera_logs_frames_in_order",
    "test_log_rejects_foreign_files_and_newer_format",
    "test_sequence_number_wraps_around",
    "test_perception_measures_distance_in_video",
    "test_perception_stall_silences_camera_without_blocking_ticks",
    "test_calibrate_without_compass_uses_gyro_or_encoders",
    "test_user_sensor_failure_ends_command",
    "test_check_reports_silent_gyro_and_miswired_encoders",
    "test_editor_leaves_aliases_unchanged",
    "test_log_reads_up_to_truncation_at_any_offset",
)
KEYWORD_FILTER = f"not ({' or '.join(EXCLUDED_TESTS)})"
REPLAY_SCRIPT = """
import json, platform, sys
from hal.log import Log
from hal.replay import replay
from models.control import load_controller
from models.control.replay_spec import resolve_replay_spec

log = Log(sys.argv[1])
result = replay(log, load_controller(resolve_replay_spec(log), log.header.setup))
summary = [result.matches, result.tick_count, result.digest, result.first_state_mismatch]
print(json.dumps([platform.machine(), *summary]))
"""
# The board has no PyBullet, so tests that need a world are skipped. The replay tests cover that code.
PYTEST_SCRIPT = """
import sys, types, pytest
from hypothesis import settings, strategies

def init_with_few_examples(self, *parent, original_init=settings.__init__, **options):
    original_init(self, *parent, **options | {"max_examples": 10})

settings.__init__ = init_with_few_examples  # qemu is twenty times slower

class FakeSimulatorModule(types.ModuleType):
    strategies = types.SimpleNamespace(
        **dict.fromkeys(["worlds", "faults", "scenarios"], lambda *_, **__: strategies.none())
    )
    run = Episode = Scenario = property(lambda _: pytest.skip("needs a world"))

sys.modules["sim"] = FakeSimulatorModule("sim")
sys.exit(pytest.main(sys.argv[1:]))
"""
# Non-integer bearings, a calibration and faults, to exercise the trigonometry.
SCENARIO = {
    "seed": 7,
    "duration": 20,
    "world": {
        "walls": [{"from": [-0.7, 1.0], "to": [0.9, 1.3], "material": "rough"}],
        "posts": [{"at": [-0.9, 0.6], "radius": 0.06}, {"at": [1.1, 1.9], "radius": 0.1}],
    },
    "car": {"heading": 23.7},
    "goal": {"heading": 7.3, "distance": 4},
    "faults": [
        {"sensor": "left45", "kind": "uniform", "start": 4, "end": 12},
        {"sensor": "compass", "kind": "noise", "sigma": 2},
    ],
}


@pytest.fixture(scope="module")
def run_armv7_python(debian_armhf, tmp_path_factory):
    install_directory = tmp_path_factory.mktemp("board")
    copy_code(install_directory)
    compileall.compile_dir(install_directory, quiet=1)  # much faster on the host than under qemu

    def run_python(*arguments):
        # The repository is last, and provides only the fake sysfs tree and compass chips.
        environment = {"PATH": os.environ["PATH"], "PYTHONPATH": f"{install_directory}:{REPOSITORY}"}
        command = [debian_armhf / "python", *arguments]
        return subprocess.run(
            command, cwd=install_directory, env=environment, capture_output=True, text=True, timeout=800
        )

    return run_python


@pytest.mark.parametrize(
    ("controller", "car_name"),
    [
        *((name, "thesis") for name in BUILT_IN if name != "parked"),
        ("fsm", "rectangular"),
        ("fsm", "three_sonars"),
    ],
)
def test_armv7_replay_matches_host_log(run_armv7_python, tmp_path, controller, car_name):
    scenario = sim.Scenario.from_dict(SCENARIO | {"controller": controller, "faults": SCENARIO["faults"][:1]})
    scenario = scenario.changed({"car.model": str(EXAMPLES_DIRECTORY / f"cars/{car_name}.yaml")})
    if scenario.car.model.compass:
        scenario = scenario.changed({"faults": SCENARIO["faults"]})
    result = sim.run(scenario, [lambda episode: open_log(tmp_path / "run.mcap", episode)])
    assert result.path_length > 0.5
    process = run_armv7_python("-c", REPLAY_SCRIPT, tmp_path / "run.mcap")
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout) == [
        "armv7l",
        True,
        round(result.sim_seconds / scenario.car.model.tick),
        result.digest,
        None,
    ]


@pytest.mark.parametrize("suite_name", ON_BOARD_TESTS)
def test_armv7_onboard_suite_passes(run_armv7_python, tmp_path, suite_name):
    options = ["-q", "-c", os.devnull, f"--rootdir={REPOSITORY}", f"--basetemp={tmp_path}", "--tb=short"]
    options += ["--import-mode=importlib", "--assert=plain", "-pno:cacheprovider", "-k", KEYWORD_FILTER]
    process = run_armv7_python(
        "-c", PYTEST_SCRIPT, *options, *(REPOSITORY / "tests" / path for path in ON_BOARD_TESTS[suite_name])
    )
    print(process.stdout, process.stderr)
    assert process.returncode == 0
    assert " passed" in process.stdout
