"""Several hosts reach one board through a real ser2net on loopback."""

import signal
import socket
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest

import sim
from firmware.wire import BoardBusyError, MessageKind, Requester, Responder, encode_notification
from firmware.wire.lease import LEASE_DURATION, Host
from hil.link import Link
from hil.serial_board import SerialBoard
from hil.transport.port import LinkLostError, PortInUseError

ACCEPTERS = {"socket": "tcp", "rfc2217": "telnet(rfc2217,mode=server),tcp"}


@pytest.fixture
def start_ser2net(require_program, board, tmp_path):
    """Start ser2net in front of `device`, by default the board, and return its URL."""
    processes = []

    def start_ser2net(scheme, max_connections, device=None):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        (config_path := tmp_path / f"ser2net-{port}.yaml").write_text(
            f"connection: &board\n  accepter: {ACCEPTERS[scheme]},127.0.0.1,{port}\n"
            f"  connector: serialdev(nouucplock=true),{device or board.url},115200n81,local\n"
            f"  options:\n    max-connections: {max_connections}\n    chardelay: false\n"
        )
        processes.append(subprocess.Popen([require_program("ser2net"), "-n", "-c", config_path]))
        while f":{port:04X} 00000000:0000 0A" not in read_tcp_table():  # a connection would take a slot
            assert processes[-1].poll() is None
            time.sleep(0.02)
        return f"{scheme}://127.0.0.1:{port}"

    yield start_ser2net
    for process in processes:
        with process:
            process.kill()


def read_tcp_table():
    return Path("/proc/net/tcp").read_text()


@pytest.mark.parametrize("scheme", ACCEPTERS)
@pytest.mark.parametrize(
    ("max_connections", "expected_message"),
    [(10, r"another run is using this board: process \d+ on "), (1, "another run or program is using")],
)
def test_second_host_is_refused_during_run(
    start_ser2net, make_scenario, scheme, max_connections, expected_message
):
    url, scenario = start_ser2net(scheme, max_connections), make_scenario(2)
    with Link(url) as link, sim.Episode(scenario, SerialBoard(link)) as episode:
        episode.step()
        with pytest.raises(PortInUseError, match=expected_message):
            Link(url)
        result = episode.result()
    assert (result.passed, result.digest) == (True, sim.run(scenario).digest)
    with Link(url) as link:
        assert link.health()["board_refusals"] == 0


@pytest.mark.parametrize(("scheme", "max_connections"), [("socket", 1), ("rfc2217", 10), ("rfc2217", 1)])
def test_regress_does_not_reset_board_in_use(start_ser2net, start_python, tmp_path, scheme, max_connections):
    url = start_ser2net(scheme, max_connections)
    with Link(url) as link:
        options = "--no-scenarios", "-k", "command_timeout", "--reset-command", "touch was-reset"
        process = start_python("-m", "hil", "regress", "--port", url, *options)
        stdout, stderr = process.communicate(timeout=200)
        assert link.health()["board_errors"] == 0
    assert (process.returncode, (tmp_path / "was-reset").exists()) == (3, False)
    assert "another run" in stdout
    assert "Traceback" not in stderr


@pytest.mark.parametrize("scheme", ACCEPTERS)
def test_missing_device_is_not_reported_as_in_use(start_ser2net, tmp_path, scheme):
    with pytest.raises(LinkLostError, match="the server can't open the board's port") as error:
        Link(start_ser2net(scheme, 10, tmp_path / "ttyACM0"))
    assert not isinstance(error.value, PortInUseError)


def test_custom_controller_runs_over_rfc2217(start_ser2net, make_scenario, tmp_path):
    (tmp_path / "forward.py").write_text(
        "class Forward:\n    def __init__(self, setup): pass\n    def step(self, frame): return 0.2, 0.2\n"
    )
    scenario = make_scenario(1, controller=f"{tmp_path}/forward.py:Forward")
    with Link(start_ser2net("rfc2217", 10)) as link:
        result = sim.run(scenario, board=partial(SerialBoard, link))
    assert (result.passed, result.digest) == (True, sim.run(scenario).digest)


def test_idle_host_keeps_lease_until_it_is_stopped(start_ser2net, start_python):
    url = start_ser2net("socket", 10)
    program = f"from hil.link import Link\nlink = Link({url!r})\nprint(flush=True)\ninput()\nlink.health()"
    holder = start_python("-c", program, stdin=subprocess.PIPE)
    holder.stdout.readline()
    time.sleep(LEASE_DURATION + 0.5)
    with pytest.raises(PortInUseError, match=f"process {holder.pid} on"):
        Link(url)
    holder.send_signal(signal.SIGSTOP)
    try:
        link = Link(url)
    finally:
        holder.send_signal(signal.SIGCONT)
    with link:
        assert "another host has taken the expired lease" in holder.communicate("\n", timeout=60)[1]
        assert link.health()["board_errors"] == 0


def send_hello(responder, requester, host, now):
    if not requester.pending_count:
        requester.build_request(MessageKind.HELLO, host.pack())
    requester.feed_bytes(responder.feed_bytes(requester.build_retransmission(), now))


def test_lease_follows_renewal_expiry_and_release():
    responder, waiting_requester = Responder(), Requester(3)
    first_host, second_host = Host(b"1" * 8, "first\x1b[2J"), Host(b"2" * 8, "second")
    send_hello(responder, Requester(1), first_host, 0)
    send_hello(responder, Requester(2), first_host, 1)
    assert responder.session == 2
    for now in (2, 3):
        send_hello(responder, waiting_requester, second_host, now)
    responder.feed_bytes(encode_notification(MessageKind.RENEW, 2), 5)
    with pytest.raises(BoardBusyError, match=r"board: first\[2J$"):
        send_hello(responder, waiting_requester, second_host, 4.9 + LEASE_DURATION)
    responder.feed_bytes(encode_notification(MessageKind.BYE, 3), 4.9 + LEASE_DURATION)
    assert responder.session == 2
    send_hello(responder, Requester(4), second_host, 5 + LEASE_DURATION)
    assert responder.session == 4
    responder.feed_bytes(encode_notification(MessageKind.BYE, 4), 5 + LEASE_DURATION)
    send_hello(responder, Requester(5), first_host, 5 + LEASE_DURATION)
    assert responder.session == 5
