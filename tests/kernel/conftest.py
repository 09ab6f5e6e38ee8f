"""`tox -e kernel`: one guest boots, and the tests use it in their order. Nothing here is ever skipped."""

import subprocess
import sys

import pytest

from firmware import overlay
from hal import Car
from hil.transport import connection
from tests.kernel.guest import boot_guest
from tests.kernel.guest_image import ensure_image
from tests.kernel.pru_bridge import PruBridge

# The guest is many times slower than a board, and retransmissions would slow it further.
LINK_TIMEOUTS = {
    "RESPONSE_TIMEOUT": 180,
    "_REQUEST_TIMEOUT": 600,
    "_INITIAL_RETRY_INTERVAL": 10,
    "_MAX_RETRY_INTERVAL": 10,
}


@pytest.fixture(autouse=True)
def extend_link_timeouts(monkeypatch):
    for name, seconds in LINK_TIMEOUTS.items():
        monkeypatch.setattr(connection, name, seconds)


@pytest.fixture(scope="session")
def booted_overlay():
    """The overlay is applied before the only boot. A test checks that `deploy` installs the same bytes."""
    return overlay.compile_overlay(overlay.generate_overlay_source(Car(), is_bench=True, pinctrl_cells=2))


@pytest.fixture(scope="session")
def guest(tmp_path_factory, booted_overlay):
    with boot_guest(tmp_path_factory.mktemp("guest"), ensure_image(), booted_overlay) as guest:
        yield guest


@pytest.fixture(scope="session")
def run_hil():
    """Return a function that runs `hil` with the given link timeouts, and returns its status and output."""

    def run(*arguments, timeouts=LINK_TIMEOUTS):
        source = "import hil.__main__, hil.transport.connection as module\n"
        source += f"vars(module).update({timeouts}); hil.__main__.main()"
        command = [sys.executable, "-c", source, *map(str, arguments)]
        process = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )
        return process.returncode, process.stdout

    return run


@pytest.fixture(scope="session")
def deploy(guest, run_hil):
    def run(*arguments):
        status, output = run_hil(
            "deploy", "debian@127.0.0.1", *arguments, *(f"-o{setting}" for setting in guest.ssh_settings)
        )
        assert status == 0, output
        return output

    return run


@pytest.fixture(scope="session")
def bench(guest, deploy):
    """Return the guest after a bench deployment, with its `deploy_output`."""
    guest.deploy_output = deploy()
    guest.wait_for_open_file("python3", "/dev/ttyGS0")
    return guest


@pytest.fixture(scope="session")
def pru_bridge(guest, tmp_path_factory):
    return PruBridge(guest, tmp_path_factory.mktemp("emulator"))


@pytest.fixture
def port(bench, pru_bridge):
    """Yield the bench's USB port, while its PRUs execute."""
    with pru_bridge.run_in_background(), bench.open_usb_port() as path:
        yield path
