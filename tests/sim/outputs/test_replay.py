import json
import math
import struct
from base64 import b64decode
from pathlib import Path

import pytest
from mcap.reader import make_reader

from hal.log import Log

WALL_SCENARIO = """
duration: 9
controller: {use: thesis}
world:
  walls: [{from: [-1, 1], to: [1, 1], material: rough, thickness: 0.02}]
  posts: [{at: [-2, 0], velocity: [0, 0.5]}]
faults: [{sensor: left45, kind: uniform, start: 1, end: 2}]
"""


def read_messages(path, topic):
    with Path(path).open("rb") as file:
        records = make_reader(file).iter_messages(topics=[topic])
        return [(schema.name, json.loads(message.data)) for schema, _, message in records]


@pytest.mark.parametrize("controller", ["thesis", "fsm"])
def test_replay_reproduces_run_digest(run_sim, write_file, controller):
    original = run_sim(
        "run", write_file("wall.yaml", WALL_SCENARIO), "--controller", controller, "--log", "a.mcap", "--json"
    )
    Path("wall.yaml").unlink()
    replayed = run_sim("replay", "a.mcap", "--json")
    (summary,) = replayed.runs
    assert (replayed.status, summary["matches"], summary["ticks"], summary["cut"]) == (0, True, 300, False)
    assert (summary["digest"], summary["board"]) == (original.runs[0]["digest"], "simulation")
    assert run_sim("replay", "a.mcap", "--controller", "parked").status == 1


def test_log_contains_ground_truth_and_3d_scene(run_sim, write_file):
    original = run_sim(
        "run", write_file("wall.yaml", WALL_SCENARIO), "--log", "a.mcap", "--seed", 4, "--json"
    )
    log = Log("a.mcap")
    entries = list(log)
    assert (log.result, log.header.scenario["seed"]) == (original.runs[0], 4)
    assert [entry.tick.number for entry in entries if entry.truth.faults] == list(range(34, 67))
    assert entries[2].truth.echo == pytest.approx(0.91, abs=0.01)
    ((schema, world),) = read_messages("a.mcap", "/world")
    ((wall,),) = (entity["cubes"] for entity in world["entities"] if entity["frame_id"] == "world")
    assert schema == "foxglove.SceneUpdate"
    assert wall["pose"]["position"] == pytest.approx({"x": 0, "y": 1, "z": 0.125})
    assert wall["size"] == pytest.approx({"x": 2, "y": 0.02, "z": 0.25})
    last_transforms = {
        transform["child_frame_id"]: transform for _, transform in read_messages("a.mcap", "/tf")
    }
    x, y, heading = entries[290].truth.pose
    assert last_transforms["car"]["translation"] == {"x": x, "y": y, "z": 0}
    yaw = 2 * math.atan2(last_transforms["car"]["rotation"]["z"], last_transforms["car"]["rotation"]["w"])
    assert (90 - math.degrees(yaw)) % 360 == pytest.approx(heading, abs=0.02)
    assert last_transforms["obstacle1"]["translation"]["y"] == pytest.approx(4.35)
    points = struct.iter_unpack("<fff", b64decode(read_messages("a.mcap", "/echoes")[1][1]["data"]))
    assert pytest.approx((0.96, 0, 0), abs=0.03) in list(points)


def test_replay_and_report_do_not_execute_logged_controller(run_sim, write_custom_scenario, write_file):
    run_sim("run", write_custom_scenario(), "--log", "a.mcap")
    write_file("custom.py", "open('ran', 'w').close()")
    completed = run_sim("replay", "a.mcap")
    assert completed.status == 2 and "--controller" in completed.stderr
    assert run_sim("report", "a.mcap", "--out", "a.html").status == 0
    assert not Path("ran").exists()


def test_replay_reports_first_mismatching_tick(run_sim, write_custom_scenario):
    run_sim("run", write_custom_scenario("speed: 0.5"), "--log", "a.mcap")
    arguments = ("replay", "a.mcap", "--controller", "custom.py:Custom")
    assert run_sim(*arguments).status == 0  # with the logged parameters
    changed = run_sim(*arguments, "--param", "speed=0.4", "--json")
    first_difference = changed.runs[0]["first_difference"]
    assert (changed.status, first_difference["tick"], first_difference["time"]) == (1, 50, 1.5)
    assert (first_difference["logged"]["left_wheel"], first_difference["replayed"]["left_wheel"]) == (
        0.5,
        0.4,
    )
    assert (
        "50 of 100 commands differ, the first at tick 50" in run_sim(*arguments, "--param", "speed=0").stdout
    )


@pytest.mark.parametrize("failure", ["raise", "kill"])
def test_replay_exits_1_on_controller_failure(run_sim, write_custom_scenario, failure):
    run_sim("run", write_custom_scenario(), "--log", "a.mcap")
    completed = run_sim(
        "replay", "a.mcap", "--controller", "custom.py:Custom", "--param", f"failure={failure}"
    )
    assert completed.status == 1 and "the controller failed" in completed.stdout


def test_replay_matches_with_random_controller(run_sim, write_custom_scenario, write_file):
    source = Path("custom.py").read_text().replace("else 1, 1", "else 1, __import__('random').random()")
    write_file("custom.py", source)
    run_sim("run", write_custom_scenario(), "--log", "a.mcap", "--seed", 7)
    assert len({entry.tick.wheels for entry in Log("a.mcap")}) > 50
    assert run_sim("replay", "a.mcap", "--controller", "custom.py:Custom").status == 0


def test_replay_reproduces_logged_exception(run_sim, write_custom_scenario):
    run_sim("run", write_custom_scenario("failure: raise"), "--log", "a.mcap")
    replayed = run_sim("replay", "a.mcap", "--controller", "custom.py:Custom")
    assert "at tick 50 (1.50 s), where the logged run failed too" in replayed.stdout
    assert 'custom.py", line 13' in replayed.stderr


def test_replay_reports_truncated_log(run_sim, write_custom_scenario, write_file):
    run_sim("run", write_custom_scenario(), "--log", "a.mcap")
    data = Path("a.mcap").read_bytes()
    write_file("a.mcap", data[: data.index(b'{"number":89,')])
    replayed = run_sim("replay", "a.mcap", "--controller", "custom.py:Custom")
    assert replayed.status == 0 and "is truncated" in replayed.stdout
    assert 89 - 33 <= len(list(Log("a.mcap"))) <= 89


def test_replay_repeats_logged_crash(run_sim, write_custom_scenario):
    run_sim("run", write_custom_scenario("failure: kill, failure_tick: 89"), "--log", "a.mcap")
    replayed = run_sim("replay", "a.mcap", "--controller", "custom.py:Custom")
    assert "all 89 commands are the logged ones" in replayed.stdout
    assert "at tick 89 (2.67 s), where the logged run failed too" in replayed.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none.mcap"], "can't be read"),
        (["run.yaml"], "not an MCAP log"),
        (["empty.mcap", "--controller", "parked"], "no tick"),
        (["empty.mcap", "--controller", "thesus"], "did you mean 'thesis'"),
        (["empty.mcap", "--controller", "parked", "--param", "kp"], "NAME=VALUE"),
    ],
)
def test_replay_rejects_bad_input(run_sim, write_custom_scenario, arguments, message):
    run_sim("run", write_custom_scenario("failure: raise, failure_tick: 0"), "--log", "empty.mcap")
    completed = run_sim("replay", *arguments)
    assert (completed.status, completed.stdout) == (2, "")
    assert message in completed.stderr and "Traceback" not in completed.stderr
