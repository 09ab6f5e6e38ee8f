import hashlib
import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from firmware.agent.request_handler import BoardConfig
from firmware.agent.server import Agent
from hil.virtual.beaglebone.emulated import EmulatedMachine
from hil.virtual.transports import PtyTcpTransport


class StopAgent(BaseException):
    pass


class ThreadedBoard(PtyTcpTransport):
    """An agent in a thread, so that a test can modify its machine and simulate a hang."""

    def __init__(self, root):
        super().__init__()
        self.port, self.machine = self.urls[0], EmulatedMachine(root)
        self.machine.sleep(0.001)
        self.hung_flag = root / "hung"  # while this file exists, input is discarded
        self.noise_flag = root / "noise"  # its content is prepended to the next input, once
        self.is_running = True
        self.agent = Agent(BoardConfig(self.machine, randomize_state=self.machine.randomize_state), self)
        self.thread = threading.Thread(target=self._serve)
        self.thread.start()

    def read(self, timeout):
        if not self.is_running:
            raise StopAgent
        data = super().read(min(timeout, 0.02))
        if data and self.noise_flag.exists():
            data = self.noise_flag.read_bytes() + data
            self.noise_flag.unlink()
        return b"" if self.hung_flag.exists() else data

    def _serve(self):
        with suppress(StopAgent):
            self.agent.serve_forever()


@pytest.fixture
def board(tmp_path):
    board = ThreadedBoard(tmp_path / "board")
    yield board
    board.is_running = False
    board.thread.join()


@pytest.fixture
def run_module(tmp_path):
    """Run a module in a project directory, and return its exit status and combined stdout and stderr."""
    (project_directory := tmp_path / "project").mkdir()

    def run(*arguments):
        process = subprocess.run(
            [sys.executable, "-m", *map(str, arguments)],
            cwd=project_directory,
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        return process.returncode, process.stdout

    run.directory = project_directory
    return run


@pytest.fixture(scope="session")
def run_gpg(tmp_path_factory, require_program):
    """Yield a function that runs gpg with a new signing key, and returns its output."""
    require_program("gpg")
    home_option = f"--homedir={tmp_path_factory.mktemp('gpg')}"

    def run(*arguments, stdin=None):
        return subprocess.run(
            ["gpg", home_option, "--batch", *arguments], input=stdin, capture_output=True, check=True
        ).stdout

    run("--passphrase=", "--quick-generate-key", "test archive", "ed25519")
    yield run
    subprocess.run(["gpgconf", home_option, "--kill", "gpg-agent"], check=True)


@pytest.fixture
def debian_mirror(tmp_path, run_gpg, require_program, monkeypatch):
    """Yield a signed archive of two releases on loopback. It is the host's only source, for the older one."""
    require_program("apt-get")
    directory, host_root = tmp_path / "mirror", tmp_path / "host"
    for codename, version in (("bookworm", 1), ("trixie", 2)):
        (index_directory := directory / f"dists/{codename}/main/binary-armhf").mkdir(parents=True)
        index = ""
        for name, dependency in (("python3-numpy", "libblas3"), ("libblas3", ""), ("ffmpeg", "")):
            (directory / f"{name}_{version}.deb").write_bytes(content := f"{name} of {codename}".encode())
            index += (
                f"Package: {name}\nVersion: {version}\nArchitecture: armhf\nDepends: {dependency}\n"
                f"Filename: {name}_{version}.deb\nSize: {len(content)}\n"
                f"SHA256: {hashlib.sha256(content).hexdigest()}\n\n"
            )
        (index_directory / "Packages").write_text(index)
        release = (
            f"Origin: Debian\nCodename: {codename}\nDate: Sat, 09 Aug 2025 00:00:00 UTC\nSHA256:\n"
            f" {hashlib.sha256(index.encode()).hexdigest()} {len(index)} main/binary-armhf/Packages\n"
        )
        (directory / f"dists/{codename}/InRelease").write_bytes(
            run_gpg("--clearsign", stdin=release.encode())
        )
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        uri = f"http://127.0.0.1:{server.server_port}/"
        for name in ("etc/apt/apt.conf.d", "var/lib/apt/lists/partial", "var/cache/apt/archives/partial"):
            (host_root / name).mkdir(parents=True)
        (sources_path := host_root / "etc/apt/sources.list").write_text(
            f"deb [trusted=yes arch=armhf] {uri} bookworm main"
        )
        (host_root / "apt.conf").write_text(f'Dir "{host_root}"; Acquire::http::Proxy "DIRECT";')
        monkeypatch.setenv("APT_CONFIG", str(host_root / "apt.conf"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        subprocess.run(["apt-get", "update"], capture_output=True, check=True)
        yield SimpleNamespace(
            uri=uri, directory=directory, keyring=run_gpg("--export"), host_sources_path=sources_path
        )
        server.shutdown()
