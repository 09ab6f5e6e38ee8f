"""A link fault either leaves the digest unchanged or is reported with its cause. It never hangs a run."""

import os
import shutil
import signal
import time
from functools import partial
from pathlib import Path
from random import Random
from select import select

import pytest

import sim
from firmware.agent.code_hashes import ROOT
from firmware.pru import SONAR_ELF
from hal.errors import BenchError
from hal.log import Log
from hil.link import Link
from hil.serial_board import SerialBoard
from hil.transport import connection
from hil.transport.port import LinkLostError
from hil.virtual import virtual_board

BOOT_MESSAGES = b"U-Boot 2022.04\r\n[    0.000000] Booting Linux on physical CPU 0x0\r\n" * 20


def make_byte_corrupter(corrupt_byte, seed):
    """Return a filter that applies `corrupt_byte` to each byte with probability 0.001."""
    random = Random(seed)
    return lambda data: [
        b"".join(corrupt_byte(byte, random) if random.random() < 0.001 else bytes([byte]) for byte in data)
    ]


CORRUPTION_FILTERS = {
    "flipped": partial(make_byte_corrupter, lambda byte, random: bytes([byte ^ 1 << random.randrange(8)])),
    "dropped": partial(make_byte_corrupter, lambda byte, random: b""),
    "doubled": partial(make_byte_corrupter, lambda byte, random: bytes([byte, byte])),
    "repeated chunk": lambda seed: lambda data: [data, data],
    "split": lambda seed: lambda data: [data[offset : offset + 3] for offset in range(0, len(data), 3)],
    "kernel messages": partial(make_byte_corrupter, lambda byte, random: bytes([byte]) + BOOT_MESSAGES[:90]),
}


@pytest.mark.parametrize("corruption", CORRUPTION_FILTERS)
def test_digest_is_unchanged_by_corruption(make_proxy, make_scenario, corruption):
    proxy, scenario = (
        make_proxy(CORRUPTION_FILTERS[corruption](1), CORRUPTION_FILTERS[corruption](2)),
        make_scenario(),
    )
    result = sim.run(scenario, board=partial(SerialBoard, proxy.url))
    assert result.passed
    assert result.digest == sim.run(scenario).digest
    assert ("noise" in result.details) == (corruption not in ("split", "repeated chunk"))


def test_send_files_recovers_from_bit_errors(make_proxy):
    proxy = make_proxy(CORRUPTION_FILTERS["flipped"](1), CORRUPTION_FILTERS["flipped"](2))
    with Link(proxy.url) as link:
        hashes = link.send_files({"weights": Random(0).randbytes(6000)})
        assert link.call_agent("missing", hashes) == []
        assert link.health()["board_damaged"] > 0


def test_link_ignores_boot_messages_and_stale_bytes(make_proxy, make_scenario):
    recorded_chunks = []
    proxy = make_proxy(to_host=lambda data: recorded_chunks.append(data) or [data])
    first_result = sim.run(make_scenario(1), board=partial(SerialBoard, proxy.url))
    stale_chunks = [BOOT_MESSAGES + b"".join(recorded_chunks)[:-7]]
    proxy.to_host = lambda data: [stale_chunks.pop() + data if stale_chunks else data]
    second_result = sim.run(make_scenario(1), board=partial(SerialBoard, proxy.url))
    assert (second_result.passed, second_result.digest, stale_chunks) == (True, first_result.digest, [])


@pytest.mark.parametrize(
    ("response", "expected_message"),
    [
        (b"", "the agent isn't running"),
        (b"\r\nbeaglebone login: ", "a login prompt is on the port"),
        (
            b"$GPGGA,123519,4807.038,N,01131.000,E*47\r\n",
            r"another device or program is on this port, and sent .*\$GPGGA",
        ),
        (bytes(range(128, 256)), "another baud rate"),
    ],
)
def test_link_timeout_diagnoses_peer(make_proxy, monkeypatch, response, expected_message):
    monkeypatch.setattr(connection, "RESPONSE_TIMEOUT", 0.1)
    monkeypatch.setattr(connection, "_MAX_RETRY_INTERVAL", 0.02)
    with pytest.raises(LinkLostError, match=expected_message):
        Link(make_proxy(to_host=lambda data: [response]).url)


def test_link_rejects_unusable_ports(board, tmp_path):
    (tmp_path / "notes.txt").write_text("kept")
    with Link(board.url):
        for url, expected_message in [
            ("loop://", "it echoes"),
            (tmp_path / "ttyACM0", "no such port"),
            (tmp_path / "notes.txt", "isn't a serial port"),
            (board.url, "another run or program is using"),
        ]:
            with pytest.raises(LinkLostError, match=expected_message):
                Link(str(url))
    assert (tmp_path / "notes.txt").read_text() == "kept"


def test_run_with_missing_port_has_no_virtual_fallback(run_json_command, tmp_path):
    (tmp_path / "a.yaml").write_text("duration: 1")
    assert run_json_command("hil", "run", "a.yaml", "--port", "ttyACM0", "--junit", "a.xml")[:2] == (3, [])
    assert "no such port" in (tmp_path / "a.xml").read_text()
    assert run_json_command("hil", "run", "a.yaml", "--port", "")[:2] == (2, [])


def start_long_run(start_python, tmp_path, *options, **process_options):
    """Start `hil run` on three one-hour scenarios, and return its process once the first has logged ticks."""
    for name in "abc":
        (tmp_path / f"{name}.yaml").write_text("{duration: 3600, controller: parked}")
    process = start_python(
        "-m", "hil", "run", "a.yaml", "b.yaml", "c.yaml", "--log", "logs", *options, **process_options
    )
    log = tmp_path / "logs/a.mcap"
    while not (log.exists() and log.stat().st_size > 20_000):
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    return process


def assert_not_evaluated(process, tmp_path, expected_message):
    stdout, stderr = process.communicate(timeout=60)
    assert process.returncode == 3
    assert expected_message in stderr
    assert "PASS" not in stdout
    assert "Traceback" not in stderr
    log = Log(tmp_path / "logs/a.mcap")
    tick_numbers = [entry.tick.number for entry in log]
    assert tick_numbers == list(range(len(tick_numbers)))
    assert tick_numbers and log.is_truncated
    return stderr


def test_run_is_not_evaluated_after_disconnect(make_proxy, start_python, tmp_path):
    process = start_long_run(start_python, tmp_path, "--port", (proxy := make_proxy()).url)
    proxy.disconnect()
    assert_not_evaluated(process, tmp_path, "the cable was unplugged")


def test_link_timeout_fails_remaining_runs_immediately(make_proxy, start_python, tmp_path):
    process = start_long_run(start_python, tmp_path, "--port", (proxy := make_proxy()).url)
    proxy.to_board = lambda data: []
    assert "not run, since the link was lost" in assert_not_evaluated(
        process, tmp_path, "no response from the agent"
    )


def test_run_is_not_evaluated_after_agent_kill(start_python, tmp_path):
    with virtual_board() as board:
        process = start_long_run(start_python, tmp_path, "--port", board.url)
        board.process.kill()
        assert_not_evaluated(process, tmp_path, "the agent exited")


@pytest.mark.parametrize("jobs", [1, 2])
def test_sigint_keeps_log_and_terminates_boards(start_python, tmp_path, jobs):
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(temporary_directory)}
    process = start_long_run(start_python, tmp_path, "--jobs", jobs, start_new_session=True, env=environment)
    child_pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    os.killpg(process.pid, signal.SIGINT)
    assert_not_evaluated(process, tmp_path, "interrupted")
    assert child_pids
    assert not [pid for pid in child_pids if Path(f"/proc/{pid}").exists()]
    assert not list(temporary_directory.iterdir())


def test_host_kill_terminates_boards(start_python, tmp_path):
    process = start_long_run(start_python, tmp_path, "--jobs", 2)
    child_pids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    pidfds = [os.pidfd_open(int(pid)) for pid in child_pids]
    process.kill()
    assert len(pidfds) == 4
    for pidfd in pidfds:
        assert select([pidfd], [], [], 60)[0]
        os.close(pidfd)


def test_hello_of_another_host_does_not_end_run(board, make_scenario):
    with Link(board.url) as link, sim.Episode(make_scenario(1), SerialBoard(link)) as episode:
        episode.step()
        other_requester = connection.Requester(1)
        with open(board.url, "wb", opener=lambda path, flags: os.open(path, flags | os.O_NOCTTY)) as port:
            port.write(other_requester.build_request(connection.MessageKind.HELLO))
        assert episode.result().passed
        assert link.health()["board_refusals"] == 1


def test_wheels_stop_after_command_timeout(board):
    with Link(board.url) as link:
        link.load_firmware(SONAR_ELF.read_bytes())
        assert link.call_probe("drive", 1, 1) == [1_700_000, 1_300_000]
        for _ in range(20):
            time.sleep(0.3)
            if (pulses := link.call_probe("pulses")) != [1_700_000, 1_300_000]:
                break
        assert pulses == [1_500_000, 1_500_000]


def test_serial_board_rejects_code_and_weights_mismatch(start_python, tmp_path, make_scenario):
    for package in ("firmware", "hal", "hil", "models", "sim", "sonarbench_common"):
        shutil.copytree(
            ROOT / package, tmp_path / package, ignore=shutil.ignore_patterns("pru" * (package == "hil"))
        )
    (tmp_path / "hil/pru").symlink_to(ROOT / "hil/pru")
    with (tmp_path / "models/control/parked.py").open("a") as source:
        source.write("# outdated\n")
    (tmp_path / "models/control/other.safetensors").write_bytes(b"\0")
    url = start_python("-m", "hil", "board").stdout.readline().strip()
    with pytest.raises(BenchError, match="differs in models/control, the built-in weights: restart it"):
        sim.run(make_scenario(1), board=partial(SerialBoard, url))
