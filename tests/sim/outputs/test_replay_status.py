"""Each exit status and JSON field of `sim replay` and `sim report`, for damaged logs and mismatches."""

import re
from pathlib import Path

import pytest

from hal import Ping
from hal.log import Log, LogWriter

REPLAY_ARGUMENTS = ("replay", "a.mcap", "--controller", "custom.py:Custom", "--json")


def damage_last_chunk(path):
    """Change the opcode of the chunk that holds the result, so that a reader could skip it."""
    data = bytearray(Path(path).read_bytes())
    *_, chunk_header = re.finditer(rb"\x06(.{2})\0{6}.{16}(.{2})\0{6}.{4}\0{4}\2\0{6}", data, re.DOTALL)
    data[chunk_header.start()] = 0x86
    Path(path).write_bytes(data)


def test_replay_rejects_damaged_last_chunk(run_sim, write_custom_scenario):
    run_sim("run", write_custom_scenario(), "--log", "a.mcap")
    damage_last_chunk("a.mcap")
    for arguments in (REPLAY_ARGUMENTS, ("replay", "a.mcap", "--controller", "parked")):
        completed = run_sim(*arguments)
        assert (completed.status, completed.stdout) == (2, "")
        assert "a.mcap: this log is damaged" in completed.stderr


@pytest.mark.parametrize("failure", ["raise", "kill"])
def test_replay_compares_ticks_before_controller_failure(run_sim, write_custom_scenario, failure):
    run_sim("run", write_custom_scenario(), "--log", "a.mcap")
    completed = run_sim(*REPLAY_ARGUMENTS, "--param", f"failure={failure}")
    (result,) = completed.runs
    assert (completed.status, result["matches"], result["differing"]) == (1, False, 50)
    assert (result["first_difference"]["tick"], result["first_difference"]["replayed"]) == (50, None)
    assert result["failure"]


def test_replay_fails_if_controller_does_not_load(run_sim, write_custom_scenario, write_file):
    run_sim("run", write_custom_scenario(), "--log", "a.mcap")
    write_file("custom.py", "raise ImportError('missing module')")
    completed = run_sim(*REPLAY_ARGUMENTS)
    assert (completed.status, completed.runs[0]["differing"]) == (1, 100)
    assert "missing module" in completed.runs[0]["failure"]


def test_replay_passes_logged_params_to_renamed_class(run_sim, write_custom_scenario, write_file):
    run_sim("run", write_custom_scenario("speed: 0.5"), "--log", "a.mcap")
    write_file("second.py", Path("custom.py").read_text().replace("class Custom", "class Second"))
    arguments = ("replay", "a.mcap", "--controller", "second.py:Second")
    assert run_sim(*arguments).status == 0
    assert run_sim(*arguments, "--param", "speed=").status == 1
    assert run_sim(*arguments, "--param", "sped=").status == 2
    assert run_sim(*arguments, "--param", "sped=1").status == 2


def test_replay_reports_first_different_state(run_sim, write_custom_scenario):
    run_sim("run", write_custom_scenario(), "--log", "a.mcap")
    (result,) = run_sim(*REPLAY_ARGUMENTS, "--param", "state=other").runs
    assert (result["first_other_state"], result["first_other_frame"], result["differing"]) == (0, None, 0)


def test_replay_reports_first_different_frame(run_sim, write_custom_scenario):
    run_sim("run", write_custom_scenario(), "--log", "original.mcap")
    original = Log("original.mcap")
    with LogWriter(Path("a.mcap"), original.header) as writer:
        for tick, signals, _ in original:
            writer.write_tick(
                tick, signals._replace(ping=Ping(False, 450, 5000)) if tick.number == 7 else signals
            )
    (result,) = run_sim(*REPLAY_ARGUMENTS).runs
    assert (result["first_other_frame"], result["cut"]) == (7, True)
    assert result["digest"] != original.result["digest"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("damaged.mcap", "is damaged"),
        ("missing.mcap", "can't be read"),
        ("run.yaml", "not an MCAP log"),
        ("empty.mcap", "no tick"),
        ("empty", "no .mcap file"),
    ],
)
def test_report_exits_2_for_invalid_log_among_valid_logs(
    run_sim, write_custom_scenario, write_file, path, message
):
    run_sim("run", write_custom_scenario(), "--log", "a.mcap")
    damage_last_chunk(write_file("damaged.mcap", Path("a.mcap").read_bytes()))
    write_file("empty.mcap", "")
    Path("empty").mkdir()
    completed = run_sim("report", "a.mcap", path, "--out", "a.html")
    assert completed.status == 2 and f"{path}: " in completed.stderr and message in completed.stderr
    assert "from 1 log." in completed.stdout and path in Path("a.html").read_text()


@pytest.mark.parametrize("tick_number", [0, 50])
def test_report_exits_0_for_failed_run(run_sim, write_custom_scenario, tick_number):
    assert (
        run_sim(
            "run", write_custom_scenario(f"failure: raise, failure_tick: {tick_number}"), "--log", "a.mcap"
        ).status
        == 1
    )
    assert run_sim("report", "a.mcap", "--out", "a.html").status == 0
    assert "ValueError" in Path("a.html").read_text()
