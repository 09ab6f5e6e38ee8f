"""Runs the installer on a board with the system's ssh, so the user's keys, aliases and jump hosts apply."""

import io
import json
import logging
import shutil
import subprocess
import sys
import tarfile
import tempfile
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote

from firmware import install
from hal.errors import BenchError
from hil.deploy.packages import DebianSystem

# tar's -m discards modification times, because a board with no network has the wrong date.
_UNPACK_SCRIPT = 'directory=$(mktemp -d) && tar -xzmf - -C "$directory" && echo && echo "$directory"'
_INSTALL_SCRIPT = """
[ -w {root} ] && sudo= || sudo=sudo
$sudo python3 -I -B {directory}/bundle/home/firmware/install.py install {root} {directory}/bundle
status=$?; rm -r {directory}; exit $status
"""
_SSH_ERROR_STATUS = 255

logger = logging.getLogger(__name__)


@dataclass
class BoardSession:
    """An ssh connection to `target`, on which the directory `root` is used as /."""

    ssh_command: list[str]
    target: str
    root: str

    def inspect_board(self, package_names: Sequence[str]) -> tuple[list[str], DebianSystem | None]:
        """Check the board. Return the packages that it needs, and its system if there are any."""
        script = join(["python3", "-I", "-", "inspect", self.root, *package_names])
        source = Path(install.__file__).read_bytes()
        description = json.loads(self._run_script(script, "checking the board failed", source))
        if not (missing_names := description.pop("missing")):
            return [], None
        return missing_names, DebianSystem(**description | {"keyring": b64decode(description["keyring"])})

    def install_bundle(self, bundle_directory: Path) -> None:
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=6) as tar:
            tar.add(bundle_directory, "bundle")
        print(f"Sending {archive.tell() // 1000} kB to {self.target}", flush=True)
        remote_directory = self._run_script(_UNPACK_SCRIPT, "unpacking the bundle failed", archive.getvalue())
        logger.info("running the installer in %s on %s", remote_directory, self.target)
        script = _INSTALL_SCRIPT.format(directory=quote(remote_directory), root=quote(self.root))
        self._run_script(script, "the installation failed")

    def _run_script(self, script: str, failure_message: str, stdin_content: bytes | None = None) -> str:
        """Return the last line that `script` prints, or without `stdin_content` run it on the terminal."""
        is_interactive = stdin_content is None
        # sudo's password prompt needs a terminal.
        terminal_option = "-T" if not is_interactive else "-t" if sys.stdin.isatty() else "-n"
        command = [*self.ssh_command, terminal_option, "--", self.target, f"sh -c {quote(script)}"]
        logger.info("running %s", join(command))
        process = subprocess.run(
            command, input=stdin_content, stdout=None if is_interactive else subprocess.PIPE, check=False
        )
        logger.debug("ssh exited with status %d", process.returncode)
        if process.returncode == _SSH_ERROR_STATUS:
            failure_message = "ssh couldn't log in, or lost the connection"
        if process.returncode:
            raise BenchError(f"{self.target}: {failure_message}; see the output above")
        # A login script may print before that line.
        return (process.stdout or b"").decode(errors="replace").rstrip().rpartition("\n")[2]


@contextmanager
def open_board_session(target: str, ssh_options: Sequence[str], root: str) -> Iterator[BoardSession]:
    """Yield a session whose commands share one login, so that ssh asks for a password once."""
    if not shutil.which("ssh"):
        raise BenchError("ssh isn't installed; on Debian it is in openssh-client")
    with tempfile.TemporaryDirectory(dir="/tmp") as socket_directory:  # TMPDIR may be too long for a socket
        socket_option = f"-oControlPath={socket_directory}/socket"
        # ssh uses the first value of each option, so `ssh_options` overrides these defaults.
        defaults = "ConnectTimeout=10", "ServerAliveInterval=5", "ControlMaster=auto", "ControlPersist=600"
        ssh_command = ["ssh", socket_option, *(f"-o{setting}" for setting in (*ssh_options, *defaults))]
        try:
            yield BoardSession(ssh_command, target, root)
        finally:
            subprocess.run([*ssh_command, "-Oexit", "--", target], capture_output=True, check=False)
