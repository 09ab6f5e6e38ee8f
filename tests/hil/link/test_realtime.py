"""Real-time runs. A loaded machine may miss any deadline, so these tests check only the reporting."""

import time
from functools import partial

import sim
from hal import TICK
from hil.serial_board import SerialBoard


def test_realtime_run_follows_wall_clock_and_reports_latency(board, run_json_command, tmp_path):
    (tmp_path / "a.yaml").write_text("{duration: 1.5, faults: [{sensor: front, kind: stuck_high, end: 0.7}]}")
    status, (result,), _ = run_json_command(
        "hil", "run", "a.yaml", "--port", board.url, "--realtime", "--allowance", 100
    )
    latency, checks = result["details"]["latency_ms"], {check["name"]: check for check in result["checks"]}
    assert status == (not checks["deadlines"]["passed"])
    assert checks["deadlines"]["expected"] == {"max": 50}
    assert result["digest"] == sim.run(tmp_path / "a.yaml").digest
    assert result["wall_seconds"] >= 49 * TICK
    assert 0 < latency["p50"] <= latency["p95"] <= latency["p99"] <= latency["max"]


def test_host_stall_fails_deadlines_check(board, make_scenario):
    with sim.Episode(make_scenario(1), SerialBoard(board.url, realtime=True)) as episode:
        for record in episode:
            if record.tick.number in (10, 20):
                time.sleep(12 * TICK if record.tick.number == 10 else 4 * TICK)
        result = episode.result()
    (check,) = result.failures
    assert (check.name, check.expected) == ("deadlines", {"max": 0})
    assert check.actual >= 12
    assert result.digest == sim.run(make_scenario(1)).digest


def test_latency_includes_controller_time(board, make_scenario, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import time\nclass Slow:\n def __init__(self, setup): pass\n"
        " def step(self, frame): time.sleep(0.04); return 0, 0"
    )
    scenario = make_scenario(0.6, tmp_path / "a.yaml", controller="slow.py:Slow")
    result = sim.run(scenario, board=partial(SerialBoard, board.url, realtime=True))
    assert [check.name for check in result.failures] == ["deadlines"]
    assert result.details["latency_ms"]["p50"] >= 40
    assert result.details["missed_deadlines"] >= 20
